"""Long scripted tasks, on which the cache's share and the cost are measured."""

import random
from pathlib import Path

from pycoded.agent.permissions.approval import RuntimeMode
from support.external import MCP, REPLY, write_tools
from support.server import Call, Reply
from support.server.caching import PromptCaches

# Each route that has a cache, with a model if the route's own has other rules.
CACHED_ROUTES = {
    "anthropic": None,
    "openai-responses": None,
    "codex": None,
    "gemini": None,
    "openrouter": "openrouter/anthropic/claude-sonnet-5.5",
}
FILE_LINES = (15, 40, 80, 150, 300, 500)  # of 45 bytes
STEPS_IN_A_TURN = 50
SAYING = "I have seen how this part fits with the others, so now I will take the next step. " * 8
SUMMARY = "A fact about the task that is still needed. " * 150


def write_sources(root, count):
    sizes = random.Random(0)
    for number in range(count):
        lines = (
            f"value_{number:03}_{line:03} = compute({line:03}, scale=2.500)\n"
            for line in range(sizes.choice(FILE_LINES))
        )
        (root / f"m{number}.py").write_text("".join(lines))


def read(number):
    return Call("read_file", {"path": f"m{number}.py"})


def work_through_changes(chat, server, root):
    """Sixty requests in six turns, with two changes of mode, one in mid-turn, and an MCP server that connects late."""
    server.caches = PromptCaches()
    write_sources(root, 70)
    files = iter(range(70))

    def reading(count=1):
        return Reply(calls=[read(next(files)) for _ in range(count)], reasoning="The next file, then.")

    def leave_plan_mode(request):
        chat.session.set_mode(RuntimeMode.AUTO)
        return reading()

    def turn(*last):
        server.script(*(reading() for _ in range(9 - len(last))), *last, Reply("That part is done."))
        chat.say("Take the next part.")

    turn()
    chat.session.set_mode(RuntimeMode.PLAN)
    turn(reading(12))  # more blocks than Anthropic looks back
    turn(leave_plan_mode, Reply(calls=[Call("write_file", {"path": "new.py", "content": "x = 1\n"})]))
    write_tools(Path.home() / ".ruby_coded/tools.yaml", {"demo": MCP | {"safe": True}})
    chat.run("/tools reload")
    turn(Reply(calls=[Call("execute_code", {"code": f"codemode.call_tool('demo.reply', **{REPLY})"})]))
    turn()
    turn()
    return server.caches


class LookingBack:
    """A model that reads a new file at each step, or works on an earlier one, which it reads again if it has gone."""

    def __init__(self, server, steps, share):
        """`share` of the steps need an earlier file, and any of them is as likely as the latest."""
        self.read_again = self.summaries = 0
        self._server = server
        self._choices = random.Random(1)
        self._share = share
        self._steps, self._done, self._files = steps, 0, 0
        self._needed = None

    def work(self, chat, root):
        self._server.caches = PromptCaches()
        write_sources(root, self._steps)
        self._server.script(self._answer)
        while self._done < self._steps:
            chat.say("Take the next part.")
        return self._server.caches

    def _answer(self, request):
        self._server.script(self._answer)
        if b"Summarize this record" in request.raw:
            self.summaries += 1
            return Reply(f"<summary>{SUMMARY}</summary>")
        if self._needed is None and self._files and self._choices.random() < self._share:
            self._needed = self._choices.randrange(self._files)
        if self._needed is not None and f"value_{self._needed:03}_010".encode() not in request.raw:
            self.read_again += 1
            return Reply(calls=[read(self._needed)])
        needed, self._needed = self._needed, None
        self._done += 1
        if self._done % STEPS_IN_A_TURN == 0 or self._done == self._steps:
            return Reply(SAYING)
        if needed is not None:
            return Reply(SAYING, [Call("grep", {"pattern": f"value_{needed:03}_001", "path": f"m{needed}.py"})])
        self._files += 1
        return Reply(SAYING, [read(self._files - 1)])
