"""What long tasks would cost, by the providers' cache rules and prices as the scripted server has them."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from timing import print_table

from pycoded.agent.requests.compaction import Compactor

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.chat import Chat
from support.long_tasks import CACHED_ROUTES, LookingBack, work_through_changes
from support.server import ScriptedServer

STEPS = 300
LONG_ROUTES = ("anthropic", "gemini")  # OpenAI's model has the prices of Anthropic's
LOOKING_BACK = (0.1, 0.3)


class BillingServer(ScriptedServer):
    """Neither checks nor keeps a request, since a long task sends hundreds of megabytes."""

    def _admit(self, protocol, request):
        request.body = json.loads(request.raw)
        return self._steps.popleft()


@contextmanager
def assistant(route: str) -> Iterator[tuple[Chat, ScriptedServer, Path]]:
    with TemporaryDirectory() as home, BillingServer() as server, ExitStack() as stack:
        root = Path(home, "project").resolve()
        root.mkdir()
        environment = {"HOME": home, "PATH": os.environ["PATH"], "PYCODED_SANDBOX": "off"}
        stack.enter_context(patch.dict(os.environ, environment, clear=True))
        os.environ.update(server.env(route))
        chat = Chat(root, CACHED_ROUTES[route] or server.model(route))
        stack.callback(chat.session.close)
        yield chat, server, root
        assert not server.violations, server.violations


def short_task(route: str) -> list[str]:
    with assistant(route) as opened:
        caches = work_through_changes(*opened)
    tokens = sum(bill.counts.prompt for bill in caches.bills)
    return [route, f"{tokens:,}", f"{caches.share_read:.1%}", f"${caches.cost:.2f}"]


def long_task(route: str, share: float) -> str:
    with assistant(route) as (chat, server, root):
        model = LookingBack(server, STEPS, share)
        caches = model.work(chat, root)
    return f"${caches.cost:.2f} ({model.read_again}, {model.summaries})"


def with_and_without_stubs(route: str, share: float) -> list[str]:
    with patch.object(Compactor, "stub", return_value=None):
        without = long_task(route, share)
    return [route, f"{share:.0%}", without, long_task(route, share)]


def main() -> None:
    print("60 requests, with two changes of mode and an MCP server that connects late:\n")
    print_table(["Route", "Prompt tokens", "Cache reads, of those sent before", "Cost"], map(short_task, CACHED_ROUTES))
    print(f"{STEPS} steps: the cost (files read again, summaries)\n")
    rows = (with_and_without_stubs(route, share) for route in LONG_ROUTES for share in LOOKING_BACK)
    print_table(["Route", "Steps that need an earlier file", "Without stubs", "With stubs"], rows)


if __name__ == "__main__":
    main()
