"""One server's life: its start in the sandbox, its restarts, and its end."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

from pycoded.errors import PycodedError
from pycoded.text.terminal_text import printable
from pycoded.workspace.diagnostics.servers.client import Client
from pycoded.workspace.diagnostics.servers.connection import ServerEndedError
from pycoded.workspace.diagnostics.servers.following import Disk
from pycoded.workspace.diagnostics.servers.frames import ServerError
from pycoded.workspace.diagnostics.servers.judging import Judge
from pycoded.workspace.diagnostics.servers.table import Kind, environment_for
from pycoded.workspace.process.shell import Session
from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.plan import Access

if TYPE_CHECKING:
    from pycoded.workspace.sandbox.confinement import Confinement
    from pycoded.workspace.sandbox.pause import Pause

_ENDED_BY_SANDBOX = "[The sandbox ended the command"  # as when the user saves a hidden file
_MAX_SAID = 300


class Server:
    """Its process is one of the shell's, so it ends as commands do: with the project, or when pycoded is killed.

    Make one only if there is a sandbox, or the user has agreed to do without.
    """

    def __init__(self, project: Project, kind: Kind, program: str, warn: Callable[[str], None]) -> None:
        self.kind = kind
        self.program = program
        self._project = project
        self._warn = warn
        self._disk = Disk(project, kind)
        self._lock = Lock()
        self._held = ExitStack()
        self._running: tuple[Client, Judge, object] | None = None  # with the set-up that it started in
        self._end: Callable[[], None] = lambda: None
        self._confinement: Confinement | None = None
        self._pause: Pause | None = None
        self._is_given_up = False

    def use(self, work: Callable[[Judge], None]) -> None:
        """One at a time. A failure is told once, and from then on nothing is done."""
        with self._lock:
            if self._is_given_up:
                return
            try:
                try:
                    work(self._ready())
                except ServerEndedError as error:
                    if _ENDED_BY_SANDBOX not in error.log or self._is_given_up:
                        raise
                    self._stop()
                    work(self._ready())
                self._rest()
            except (PycodedError, OSError) as error:
                if not (self._is_given_up or self._project.shell.is_closed):
                    self._warn(self._about(error))
                self._is_given_up = True
            finally:
                if self._is_given_up:
                    self._stop()

    def close(self) -> None:
        self._is_given_up = True
        self._kill_if_resting()
        self._end()  # which wakes whoever waits for it
        if self._lock.acquire(blocking=False):
            self._stop()
            self._lock.release()

    def _ready(self) -> Judge:
        changes = self._disk.look()
        if self._running and self._running[2] == self._disk.set_up:
            if self._pause:
                self._pause.resume()
            self._running[0].note_disk(changes)
        else:
            self._stop()
            client = self._start()
            self._running = client, Judge(self.kind, client, self._disk), self._disk.set_up
        return self._running[1]

    def _rest(self) -> None:
        """It is woken only once the disk has shown no new secret. While it loads, it may hold cargo's lock."""
        if self._confinement and self._running and not self._running[0].is_loading:
            self._pause = self._confinement.pause()

    def _kill_if_resting(self) -> None:
        if self._pause:
            self._pause.kill()

    def _start(self) -> Client:
        project, held = self._project, self._held
        env = {**environment_for(project.root, project.shell.env), **self.kind.env}
        access = Access(only_reads=True, is_offline=True, has_caches=self.kind.needs_caches)
        if confinement := project.sandbox.confine(access, None):
            self._confinement = held.enter_context(closing(confinement))
        elif project.sandbox.rung != "":  # it is closing
            raise ServerError("was not started")
        theirs, ours = os.pipe()
        held.callback(os.close, ours)
        try:
            launch = partial(confinement.launch if confinement else partial(Session, project.root), stdin=theirs)
            process = project.shell.start([self.program, *self.kind.command[1:]], env, merged=False, launch=launch)
        finally:
            os.close(theirs)
        for pipe in filter(None, (process.stdout, process.stderr)):
            held.callback(pipe.close)
        self._end = partial(project.shell.end, process)
        held.callback(process.poll)
        held.callback(self._end)
        client = Client(self.kind, project.root, process, ours)
        client.initialize()
        return client

    def _stop(self) -> None:
        self._kill_if_resting()
        self._running, self._confinement, self._end = None, None, lambda: None
        self._held.close()

    def _about(self, error: Exception) -> str:
        what = str(error) if isinstance(error, ServerError) else f"failed: {error}"
        if isinstance(error, ServerEndedError) and (lines := error.log.strip().splitlines()):
            what += f": {next((line for line in reversed(lines) if 'error' in line.lower()), lines[-1])}"
        said = " ".join(self._project.outputs.mask(printable(what)).split())[:_MAX_SAID].rstrip(".")
        return f"The language server {self.kind.name} {said}. It is left alone until pycoded starts again."
