"""Runs a hook's program with the rights of the mode, and with its input."""

import asyncio
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple

from pycoded.agent.lifecycle import Scene
from pycoded.agent.permissions.access import standing_access
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import ToolError
from pycoded.workspace import nofollow
from pycoded.workspace.git.commands import Run
from pycoded.workspace.paths.skill_folders import SkillFolder
from pycoded.workspace.process.shell import CommandResult, Show
from pycoded.workspace.sandbox.plan import Access

MAX_PRINTED_CHARACTERS = 16 << 20
_WITH_INPUT = ("/bin/sh", "-c", 'exec <"$1" && shift && exec "$@"', "hook")  # `Shell.run` gives a program no input


class HookProgram(NamedTuple):
    """`Scene.run` says what the fields mean."""

    scene: Scene
    arguments: Sequence[str]
    label: str
    stdin: bytes
    timeout: float
    env: Mapping[str, str]
    readable: Sequence[str]
    scripts: Sequence[SkillFolder]
    is_outside: bool

    async def run(self) -> CommandResult:
        cancelled, room = Event(), MAX_PRINTED_CHARACTERS

        def count(printed: str) -> None:
            nonlocal room
            if (room := room - len(printed)) < 0:
                cancelled.set()

        try:
            return await in_worker(partial(self._run, cancelled, count), cancelled)
        except OSError as error:
            raise ToolError(f"Cannot start {self.label}: {error}") from error
        finally:
            if room >= 0 or ((task := asyncio.current_task()) and task.cancelling()):
                stop_if_cancelled(cancelled)

    def _run(self, cancelled: Event, show: Show) -> CommandResult:
        with tempfile.NamedTemporaryFile(prefix="pycoded-hook-") as file:
            file.write(self.stdin)
            file.flush()
            path = os.path.realpath(file.name)

            def work(run: Run) -> CommandResult:
                return run([*_WITH_INPUT, path, *self.arguments], self.timeout, cancelled, show, env=self.env)

            scene, access = self.scene, self._access(path)
            workspace = scene.workspace
            run_hook = partial(workspace.run_hook, self.label, access, work, cancelled, mark=scene.open_review)
            try:
                if scene.is_awaited or access.only_reads or not scene.joins_turn:
                    return run_hook(joins_turn=scene.joins_turn)
                with workspace.project.recorder.watching_hook(workspace.record.turn, self.label, cancelled):
                    return run_hook(joins_turn=False)  # a step of its own would hold up the turn's
            finally:
                for each in (path, *self.readable):
                    self._remove_mount_point(Path(each))

    def _remove_mount_point(self, path: Path) -> None:
        """The sandbox's own /tmp outlasts a command, and would keep an empty file from each run."""
        if (folder := self.scene.workspace.project.sandbox.temporary_folder) and path.is_relative_to("/tmp"):
            with suppress(OSError):
                nofollow.unlink(folder / path.relative_to("/tmp"))

    def _access(self, input_path: str) -> Access:
        project = self.scene.workspace.project
        if self.is_outside or not project.sandbox.open():
            return Access(is_outside=True)
        access = standing_access(self.scene.rules, project.bounds)
        access = access._replace(readable=(*access.readable, *self.readable, input_path), skills=tuple(self.scripts))
        if self.scene.mode.may_change_files:
            return access
        return access._replace(only_reads=True, is_offline=True, ports=(), writable=(), writes_git=False)
