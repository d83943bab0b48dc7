"""A project's sandbox. Its launcher, planner and network are loaded and started when the first command needs them."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING

from msgspec import Struct

from pycoded.errors import PycodedError
from pycoded.patterns import regex
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.inventory import Inventory
from pycoded.workspace.process.output import BoundedOutput
from pycoded.workspace.process.shell import CommandResult, Shell, Show, Sieve
from pycoded.workspace.sandbox.plan import Access, NoSandbox, Plan
from pycoded.workspace.secrets import Secrets

if TYPE_CHECKING:
    from pycoded.workspace.sandbox.confinement import Confinement, Machinery
    from pycoded.workspace.sandbox.network.addresses import Destination

CHOICE_VARIABLE = "PYCODED_SANDBOX"
_IN_TMP = regex(r"(?<![\w./-])/tmp/([\w.@+/-]+)")
_CHOICES = ("on", "off", "namespaces", "bubblewrap", "seatbelt")


def sandbox_choice(*, is_wanted: bool) -> str:
    """Off, on for the best rung, or a rung's name."""
    choice = os.environ.get(CHOICE_VARIABLE, "").strip().lower() or "on"
    if choice not in _CHOICES:
        raise PycodedError(f"{CHOICE_VARIABLE} takes one of {', '.join(_CHOICES)}, not {choice!r}.")
    return choice if is_wanted else "off"


class SandboxSettings(Struct, frozen=True):
    """The callbacks may be called from any thread."""

    choice: str = "off"
    passed: Collection[str] = ()  # the variables that the user passed on purpose
    is_attended: bool = False  # the model can ask for more, so a refusal need not name a flag
    may_reach: Callable[["Destination"], bool] = lambda destination: False  # may block while the user answers
    rule_against: Callable[["Destination"], str] = lambda destination: ""  # quotes the deny rule that covers it
    tell: Callable[[str], None] = lambda text: None
    on_missing: Callable[[str], None] = lambda problem: None  # one was wanted, and this is why there is none


class Sandbox:
    def __init__(self, shell: Shell, inventory: Inventory, secrets: Secrets, settings: SandboxSettings) -> None:
        self.rung: str | None = "" if settings.choice == "off" else None  # its name, "" for none, None until known
        self.problem = ""  # why there is none, if one was wanted
        self._shell = shell
        self._inventory = inventory
        self._secrets = secrets
        self._settings = settings
        self._lock = Lock()
        self._held = ExitStack()
        self._machinery: Machinery | None = None

    def open(self) -> bool:
        """Return whether there is a sandbox. The first call starts it, and blocks."""
        with self._lock:
            if self.rung is None and not self._shell.is_closed:
                self._start()
        return bool(self.rung)

    @property
    def temporary_folder(self) -> Path | None:
        """What commands see as /tmp, once one has run."""
        return self._machinery and self._machinery.folder / "tmp"

    def secret_files(self) -> Sequence[str]:
        """The untracked ones, which commands see empty unless they are granted."""
        return self._machinery.planner.secret_files() if self._machinery else ()

    def plan(self, access: Access) -> Plan | None:
        """What a command would get now."""
        if not self._machinery:
            return None
        plan = self._machinery.planner.plan(access, self._shell.env, None)
        self._machinery.planner.settle(plan)  # nothing runs under it
        return plan

    def withhold(self, names: Collection[str]) -> None:
        """From all later commands, inside or outside, except the variables that the user passed."""
        hidden = set(names).difference(self._settings.passed)
        self._shell.env = {name: value for name, value in self._shell.env.items() if name not in hidden}

    def variables_outside(self) -> dict[str, str]:
        """For a command that leaves the sandbox."""
        return {"PATH": self._shell.outside_path()} if self.rung else {}

    def confine(self, access: Access, tree: Tree | None, *, is_job: bool = False) -> "Confinement | None":
        """None if the command runs outside. `tree` is the checkpoint just taken, unless the command only reads."""
        if access.is_outside or not self.open() or not self._machinery:
            return None
        from pycoded.workspace.sandbox.confinement import Confinement

        return Confinement(self._machinery, access, tree, is_job=is_job, is_attended=self._settings.is_attended)

    def run(
        self,
        access: Access,
        tree: Tree | None,
        arguments: Sequence[str],
        timeout: float,
        cancelled: Event,
        show: Show | None = None,
        *,
        env: Mapping[str, str] | None = None,
        merged: bool = False,
        sieve: Sieve | None = None,
        into: BoundedOutput | None = None,
    ) -> CommandResult:
        """As `Shell.run`. The time limit pauses while the user is asked about a host."""
        run = partial(self._shell.run, arguments, timeout, cancelled, show, merged=merged, sieve=sieve, into=into)
        if not (confinement := self.confine(access, tree)):
            result = run(env={**(env or {}), **self.variables_outside()})
            note = self._left_inside(arguments[-1]) if result.exit_code else ""
            return CommandResult(result.stdout, result.stderr, result.exit_code, result.ending, note)
        with closing(confinement):
            result = run(env=env, launch=confinement.launch, clock=confinement.clock)
        note = confinement.note([result.stdout, result.stderr], has_failed=result.exit_code != 0)
        return CommandResult(result.stdout, result.stderr, result.exit_code, result.ending, note)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Meanwhile no job can swap a folder for a link. This is for git and SQLite, which open files by name."""
        with ExitStack() as pauses:
            for confinement in self._machinery.writers.copy() if self._machinery else ():
                pauses.callback(confinement.pause().resume)
            yield

    def close(self) -> None:
        """Call this once the commands have ended."""
        with self._lock:
            self._held.close()

    def _left_inside(self, command: str) -> str:
        """Where the file is that a command outside sought in /tmp, if an earlier one wrote it to the sandbox's own."""
        for name in _IN_TMP.findall(command) if (folder := self.temporary_folder) else ():
            inside = f"{folder}/{name}"
            if os.path.exists(inside) and os.path.realpath(inside) == inside and not os.path.lexists(f"/tmp/{name}"):
                return f"\n[Sandbox: it has a /tmp of its own. Outside it, /tmp/{name} is {inside}.]"
        return ""

    def _start(self) -> None:
        from pycoded.workspace.sandbox.confinement import started

        wanted = "" if self._settings.choice == "on" else self._settings.choice
        try:
            starting = started(wanted, self._shell, self._inventory, self._secrets, self._settings)
            self._machinery = self._held.enter_context(starting)
            self.rung = self._machinery.rung.name
        except NoSandbox as error:
            self.rung, self.problem = "", str(error)
            self._settings.on_missing(self.problem)
