"""One command's stay in the sandbox: its plan, its ports, and the facts on what it was refused."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pycoded.file_io import locked, remove_tree
from pycoded.wording import name_some
from pycoded.workspace.disk import is_within
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.inventory import Inventory
from pycoded.workspace.process.output import BoundedOutput
from pycoded.workspace.process.shell import Process, Shell
from pycoded.workspace.sandbox.ladder import find_rung
from pycoded.workspace.sandbox.network.network import Destination, Network
from pycoded.workspace.sandbox.plan import Access, Confined, NoSandbox, Plan, Rung
from pycoded.workspace.sandbox.planning.explanations import ABSENT
from pycoded.workspace.sandbox.planning.planner import ONLY_READS, SECRET, Planner
from pycoded.workspace.secrets import Secrets

if TYPE_CHECKING:
    from pycoded.workspace.sandbox.pause import Pause
    from pycoded.workspace.sandbox.sandbox import SandboxSettings

MAX_FACTS = 8  # of each kind
_PREFIX = "pycoded-sandbox-"
_STARTING_SECONDS = 60  # a folder that is younger may not be locked yet
# Programs fill these by themselves, and make them again when they are gone.
_NOT_MISSED = {".cache", ".npm", ".python_history", ".lesshst", ".wget-hsts", ".pki"}
_WORD = re.compile(r"""[^\s/'"`;|&<>()=]+""")
_NO_NETWORK = re.compile(
    r"is unreachable|ENETUNREACH|ECONN|EAI_AGAIN|Connection refused|resolve host|name resolution|to connect"
)
_PORT = re.compile(r"(?:(?:localhost|127\.0\.0\.1|::1)\W{1,4}|\bport\W{1,3}|\.s\.PGSQL\.)(\d{2,5})\b", re.IGNORECASE)


class Machinery(NamedTuple):
    rung: Rung
    planner: Planner
    network: Network
    folder: Path  # this run's own
    dropped: set[str]  # told of already, since a test runner drops the same folder each time
    unanswered: list[Destination]  # the user is being asked about them
    rule_against: Callable[[Destination], str]
    writers: set["Confinement"]  # the running ones that can change the project


@contextmanager
def started(
    wanted: str, shell: Shell, inventory: Inventory, secrets: Secrets, settings: "SandboxSettings"
) -> Iterator[Machinery]:
    def on_published(port: int) -> None:
        settings.tell(f"A job's server is at http://127.0.0.1:{port}.")

    def on_taken(port: int) -> None:
        settings.tell(f"A job listens on port {port}, which is in use outside the sandbox, so only commands reach it.")

    def may_reach(destination: Destination) -> bool:
        unanswered.append(destination)
        try:
            return settings.may_reach(destination)
        finally:
            unanswered.remove(destination)

    unanswered: list[Destination] = []
    with ExitStack() as held:
        try:
            folder = held.enter_context(_own_folder())
        except OSError as error:
            raise NoSandbox(f"Its temporary folder could not be made: {error}.") from error
        bounds = inventory.bounds
        planner = Planner(bounds.root, bounds.added, inventory, secrets, folder, settings.passed)
        held.callback(planner.close)
        network = held.enter_context(closing(Network(os.environ, may_reach, on_published, on_taken)))
        rung = held.enter_context(closing(find_rung(wanted, network, folder, shell.find)))
        yield Machinery(rung, planner, network, folder, set(), unanswered, settings.rule_against, set())


@contextmanager
def _own_folder() -> Iterator[Path]:
    """It is locked while it is in use, so that those of runs that were killed can be told and removed."""
    for left in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            status = left.lstat()
            if status.st_uid == os.getuid() and status.st_mtime < time.time() - _STARTING_SECONDS:
                with locked(left, os.O_RDONLY | os.O_NOFOLLOW, waits=False):
                    remove_tree(left)
    # Not a TemporaryDirectory: before Python 3.11.8, removing one can change the mode of what a link in it leads to.
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    try:
        with locked(folder):
            yield folder
    finally:
        remove_tree(folder)


class Confinement:
    def __init__(
        self, machinery: Machinery, access: Access, tree: Tree | None, *, is_job: bool, is_attended: bool
    ) -> None:
        self._machinery = machinery
        self._access = access
        self._tree = tree
        self._is_job = is_job
        self._is_attended = is_attended
        self._held = ExitStack()
        self._began = time.monotonic()
        self._started: tuple[Plan, Confined, str] | None = None
        self._settled: list[str] = []
        self._told: set[str] = set()

    def launch(
        self, arguments: Sequence[str], env: Mapping[str, str], merged: bool, stdin: int | None = None
    ) -> Process:
        rung, planner, network, *_ = self._machinery
        plan = planned = planner.plan(self._access, env, self._tree)
        if not plan.is_offline:
            plan = plan._replace(env={**plan.env, **network.variables})
            self._held.callback(network.forward(self._access.ports))
        self._held.callback(lambda: self._settled.extend(planner.settle(planned)))  # which goes by identity
        process = rung.start(plan, arguments, merged=merged, stdin=stdin)
        self._started, self._tree = (plan, process, arguments[-1]), None
        if not self._access.only_reads:
            self._machinery.writers.add(self)
            self._held.callback(self._machinery.writers.discard, self)
        if self._is_job:
            self._held.callback(network.publish(process))
        return process

    def pause(self) -> "Pause":
        """Only once it has been launched."""
        from pycoded.workspace.sandbox.pause import Pause

        assert self._started
        return Pause(self._started[1].pid)

    def clock(self) -> float:
        """It stands still while the user is asked about a host."""
        return time.monotonic() - self._machinery.network.seconds_held

    def close(self) -> None:
        """Call this once the command has ended."""
        self._held.close()

    def note(self, outputs: Sequence[BoundedOutput], *, has_failed: bool) -> str:
        """What the sandbox kept from the command, each fact once, and how to get it."""
        if not self._started:
            return ""
        plan, process, command = self._started
        output = "\n".join(each.ends() for each in outputs) if has_failed else ""
        found = [*self._settled, *self._hosts(output), *self._places(plan, command, output), *self._ports(output)]
        new = set(process.dropped) - self._machinery.dropped
        if dropped := sorted(path for path in new if os.path.basename(path) not in _NOT_MISSED):
            self._machinery.dropped.update(dropped)
            found.append(f"What was written to {name_some(dropped)} was dropped, as it is after each command.")
        fresh = tuple(fact for fact in found if fact not in self._told)
        self._told.update(fresh)
        return "".join(f"\n[Sandbox: {fact}]" for fact in fresh)

    def _hosts(self, output: str) -> Iterator[str]:
        if self._access.is_offline:
            if _NO_NETWORK.search(output):
                yield "A command that may only read has no network."
            return
        for host in map(_host_of, self._machinery.unanswered[:MAX_FACTS] if self._is_attended else ()):
            yield f"The user has yet to answer on {host}, so the connection was still waiting."
        for destination in self._machinery.network.refusals_since(self._began)[:MAX_FACTS]:
            host = _host_of(destination)
            if rule := self._machinery.rule_against(destination):
                yield f"The user's rule {rule} forbids the connection to {host}."
            elif self._is_attended:
                yield f"The user did not allow the connection to {host}."
            else:
                yield f"The connection to {host} was refused. The user can pass --allow-host {host}."

    def _places(self, plan: Plan, command: str, output: str) -> Iterator[str]:
        """A command that reads a hidden file succeeds, so its own words count too."""
        explain = self._machinery.planner.explain
        words = set(_WORD.findall(command))  # by name alone, since the command may have changed its folder
        named = (place for place in plan.places if place.kind == "hidden" and os.path.basename(place.path) in words)
        explained = explain(plan, f"{command}\n{output}") if output else ()
        for place in list(dict.fromkeys([*named, *explained]))[:MAX_FACTS]:
            path = os.path.relpath(place.path, plan.folder) if is_within(place.path, plan.folder) else place.path
            advice = ""
            if not self._is_attended and place.why != ONLY_READS:  # no flag of the sandbox's changes the mode
                is_secret = place.why == SECRET and not os.path.isabs(path)
                other = "--add-dir or --no-sandbox" if place.why == ABSENT else "--no-sandbox"
                advice = f" The user can pass {'--allow-secrets' if is_secret else other}."
            yield f"{path}: {place.why or 'it is read-only'}.{advice}"

    def _ports(self, output: str) -> Iterator[str]:
        reachable = {*self._access.ports, *self._machinery.network.published}
        if not (named := {int(port) for port in _PORT.findall(output)} - reachable):
            return
        import psutil

        with suppress(psutil.Error):
            sockets = psutil.net_connections("tcp")
            served = {it.laddr.port for it in sockets if it.laddr and it.status == "LISTEN"}
            for port in sorted(named & served)[:MAX_FACTS]:
                advice = "" if self._is_attended else f" The user can pass --allow-host localhost:{port}."
                yield f"The service on port {port} is outside the sandbox, which has a loopback of its own.{advice}"


def _host_of(destination: Destination) -> str:
    return str(destination).removesuffix(":443").removesuffix(":80")
