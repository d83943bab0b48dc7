"""The first rung: namespaces of our own, held by a keeper."""

import contextlib
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock, RLock
from typing import Any, NamedTuple

from pycoded.workspace.sandbox.linux.inside.channel import Channel
from pycoded.workspace.sandbox.linux.layout import Layout, lay_out, needs_file_rights, setup_for, with_caches
from pycoded.workspace.sandbox.linux.remote import PATIENCE_SECONDS, PYTHON_ENV, Command, Remote, python_calling
from pycoded.workspace.sandbox.linux.stores import plain_cache, prepare_layers
from pycoded.workspace.sandbox.plan import Attach, Confined, Plan

MAX_PREPARED_STEPS = 300  # a larger root is not worth building on the chance that it is wanted


class Namespaces:
    name = "namespaces"

    def __init__(self, attach: Attach) -> None:
        self._attach = attach
        self._lock = Lock()
        self._keeper: _Keeper | None = _Keeper(attach)

    def start(self, plan: Plan, arguments: Sequence[str], *, merged: bool) -> Confined:
        with self._lock:
            if not self._keeper:
                raise OSError("the sandbox is closed")
            if self._keeper.has_died:
                self._keeper.close()
                self._keeper = _Keeper(self._attach)
            keeper = self._keeper
        return keeper.start(plan, arguments, merged=merged)

    def close(self) -> None:
        with self._lock:
            keeper, self._keeper = self._keeper, None
        if keeper:
            keeper.close()


class _Spare(NamedTuple):
    """A first process whose root is built, waiting for a command."""

    control: Channel
    made_for: object


class _Keeper:
    def __init__(self, attach: Attach) -> None:
        self._attach = attach
        self._detach: Callable[[], None] | None = None
        self._lock = RLock()
        self._spare: _Spare | None = None
        self._running: set[Command] = set()
        self._cache_users = 0
        self._known_stores: set[str] = set()
        self._is_closed = False
        channel, theirs = Channel.open()
        self._remote = Remote(channel)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(channel.close)
            try:
                self._process = subprocess.Popen(
                    [*python_calling("keeper", "main"), str(theirs)],
                    env=PYTHON_ENV,
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs],
                    start_new_session=True,
                )
            finally:
                os.close(theirs)
            on_failure.callback(self._process.wait)
            on_failure.callback(self._process.kill)
            _expect_success(channel)
            self._knows_all_users = _map_users(self._process.pid)
            channel.send(None)
            _expect_success(channel)
            on_failure.pop_all()

    @property
    def has_died(self) -> bool:
        return self._process.poll() is not None

    def start(self, plan: Plan, arguments: Sequence[str], *, merged: bool) -> Command:
        layout = lay_out(tuple(plan.places))
        keeps_file_rights = needs_file_rights(plan, layout)
        if keeps_file_rights and not self._knows_all_users and not os.access(plan.folder, os.W_OK):
            raise OSError(f"{plan.folder} belongs to another user, whom root cannot act for in a sandbox here")
        setup = setup_for(plan, layout) | {"is_offline": plan.is_offline, "keeps_file_rights": keeps_file_rights}
        caches = {step.source: step.path for step in layout.steps if step.kind == "overlaid"}
        if plan.is_offline and not caches and len(layout.steps) <= MAX_PREPARED_STEPS:
            return self._start_prepared(plan, arguments, merged, layout, setup)
        with self._lock:
            if not plan.is_offline and not self._detach:
                self._detach = self._attach(self._remote)
            steps = with_caches(layout.steps, self._mount(caches))
            control = self._fork(setup, steps, uses_caches=bool(caches))
            self._cache_users += bool(caches)
        return self._run(control, plan, arguments, merged, uses_caches=bool(caches))

    def close(self) -> None:
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            if self._spare:
                self._spare.control.close()
                self._spare = None
            running = list(self._running)
        for command in running:
            command.end()
        if self._detach:
            self._detach()
        self._remote.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE_SECONDS)

    def _start_prepared(
        self, plan: Plan, arguments: Sequence[str], merged: bool, layout: Layout, setup: dict[str, Any]
    ) -> Command:
        """Commands that only read come in runs with one plan, so the next one's root is built while this one runs."""
        wanted = (layout, setup, [_identity(step.source) for step in layout.steps])
        with self._lock:
            spare, self._spare = self._spare, None
        command = None
        if spare and spare.made_for == wanted:
            with contextlib.suppress(OSError):  # nothing has run, and a new root may do better
                command = self._run(spare.control, plan, arguments, merged)
        elif spare:
            spare.control.close()
        command = command or self._run(self._fork(setup, layout.steps), plan, arguments, merged)
        with self._lock, contextlib.suppress(OSError):
            if not self._spare and not self._is_closed:
                self._spare = _Spare(self._fork(setup, layout.steps), wanted)
        return command

    def _mount(self, caches: dict[str, str]) -> dict[str, str]:
        """For each store, the folder to show in place of its cache."""
        if not caches:
            return {}
        for store in caches:
            prepare_layers(store, is_first_use=store not in self._known_stores)
            self._known_stores.add(store)
        mounted, _ = self._remote.ask("overlay", (caches, not self._cache_users))
        return {store: f"{store}/merged" if store in mounted else plain_cache(store) for store in caches}

    def _fork(self, setup: dict[str, Any], steps: Sequence[tuple[Any, ...]], *, uses_caches: bool = False) -> Channel:
        control, theirs = Channel.open()
        try:
            self._remote.tell("fork", uses_caches, [theirs])
        except OSError:
            control.close()
            raise
        finally:
            os.close(theirs)
        with contextlib.suppress(ConnectionError):  # the reason is read with the command's answer
            control.send(setup | {"steps": [tuple(step) for step in steps]})
        return control

    def _run(
        self, control: Channel, plan: Plan, arguments: Sequence[str], merged: bool, *, uses_caches: bool = False
    ) -> Command:
        command = None

        def forget() -> None:
            with self._lock:
                self._cache_users -= uses_caches
                self._running.discard(command)

        command = Command(control, self._remote, plan, arguments, merged=merged, on_end=forget)
        with self._lock:
            self._running.add(command)
        return command


def _expect_success(channel: Channel) -> None:
    if error := channel.receive()[0]:
        raise OSError(*error)


def _map_users(pid: int) -> bool:
    """Everybody keeps their number. Return whether others than this user exist inside, which only root can arrange."""
    process = Path(f"/proc/{pid}")
    (process / "setgroups").write_text("deny")
    knows_all = os.getuid() == 0
    for name, own in (("uid_map", os.getuid()), ("gid_map", os.getgid())):
        if knows_all:
            ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
            try:
                (process / name).write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))
                continue
            except PermissionError:
                knows_all = False
        (process / name).write_text(f"{own} {own} 1")
    return knows_all


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino
