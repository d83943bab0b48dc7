"""Tells an event to the hooks that match it, and gathers their answers."""

import asyncio
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.agent.events import Notice, SlowHook
from pycoded.agent.lifecycle import Scene
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.extensions.hooks.answers import Answer
from pycoded.extensions.hooks.claude_calls import agent_type
from pycoded.extensions.hooks.declarations import TOOL_EVENTS, Handler
from pycoded.extensions.hooks.launching import launch
from pycoded.extensions.hooks.roster import Roster
from pycoded.extensions.hooks.transcript import transcript_of
from pycoded.messages import Json
from pycoded.text.masking import Gate, each_text

MAX_AT_ONCE = 8  # of those that are waited for, and of async ones
SLOW_SECONDS = 0.3  # after which the activity line names a hook
_WAIT_FOR_NO_ANSWER = ("Notification", "SessionEnd")
_MODES = {RuntimeMode.AGENT: "default", RuntimeMode.AUTO: "acceptEdits"}  # the others change no files

Facts = Callable[[Handler], Sequence[Json]]  # what a hook is told beyond the usual, once for each time that it runs


class Heard(NamedTuple):
    handler: Handler
    told: Json  # masked
    answer: Answer


class Dispatcher:
    def __init__(self, roster: Roster, gate: Gate) -> None:
        self._roster = roster
        self._gate = gate
        self._one_in_turn = asyncio.Lock()  # each is a step of the turn, and two formatters must not share a file
        self._room = {is_async: asyncio.Semaphore(MAX_AT_ONCE) for is_async in (False, True)}
        self._background: set[asyncio.Task[None]] = set()
        self._late: list[str] = []
        self._awaited: list[str] = []

    async def tell(self, scene: Scene, event: str, facts: Facts) -> list[Heard]:
        if event not in _WAIT_FOR_NO_ANSWER and any(map(facts, self._roster.undecided(event))):
            with self._shown(scene, "waiting for you: hooks"):
                await self._roster.settled()
        runs = [(handler, told) for handler in self._roster.allowed(event) for told in facts(handler)]
        for handler, told in runs:
            if handler.is_async:
                task = asyncio.create_task(self._run_unawaited(replace(scene, is_awaited=False), handler, told))
                self._background.add(task)
                task.add_done_callback(self._background.discard)
        tasks = [asyncio.create_task(self._run(scene, *run)) for run in runs if not run[0].is_async]
        # After a cancel, this still waits until each has ended its processes and recorded its changes.
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    def take_late_context(self) -> list[str]:
        """What async hooks have said since the last time."""
        late, self._late = self._late, []
        return late

    @property
    def has_late_context(self) -> bool:
        return bool(self._late)

    @property
    def is_busy(self) -> bool:
        return bool(self._background)

    async def wait_for_background(self, seconds: float) -> None:
        if self._background:
            await asyncio.wait(self._background, timeout=seconds)

    async def _run_unawaited(self, scene: Scene, handler: Handler, facts: Json) -> None:
        if context := (await self._run(scene, handler, facts)).answer.context:
            self._late.append(context)

    async def _run(self, scene: Scene, handler: Handler, facts: Json) -> Heard:
        async with self._one_in_turn if scene.joins_turn and scene.is_awaited else self._room[handler.is_async]:
            with nullcontext() if handler.is_async else self._shown(scene, self._activity_of(handler)):
                told = each_text(facts, self._gate.mask)
                answer = await self._launch(scene, handler, told)
        if answer.failure:
            self._roster.note_failure(handler, answer.failure)
        if answer.message:
            scene.emit(Notice(f"{handler.event} hook: {answer.message}"))
        return Heard(handler, told, answer)

    async def _launch(self, scene: Scene, handler: Handler, told: Json) -> Answer:
        with ExitStack() as held:
            readable = []
            if handler.event not in TOOL_EVENTS:  # those are too many to pay for it
                try:
                    file = held.enter_context(tempfile.NamedTemporaryFile(prefix="pycoded-hook-", suffix=".jsonl"))
                    file.write(transcript_of(scene.messages, self._gate.mask).encode())
                    file.flush()
                except OSError as error:
                    return Answer(failure=f"could not run: {error}")
                readable.append(os.path.realpath(file.name))
            event = {
                "session_id": scene.conversation_id,
                "transcript_path": readable[0] if readable else os.devnull,
                "cwd": str(scene.workspace.root),
                "permission_mode": _MODES.get(scene.mode, "plan"),
                "hook_event_name": handler.event,
            } | ({"agent_type": agent_type(scene.subagent)} if scene.subagent else {})
            text = json.dumps(event | told, ensure_ascii=False, separators=(",", ":"))  # as scripts grep it
            return await launch(handler, scene, f"{text}\n".encode(errors="replace"), readable)

    def _activity_of(self, handler: Handler) -> str:
        """Without folders, as the status bar has little room."""
        return "hook: " + " ".join(map(os.path.basename, self._gate.mask(handler.line).split()))

    @contextmanager
    def _shown(self, scene: Scene, activity: str) -> Iterator[None]:
        is_shown = False

        def show() -> None:
            nonlocal is_shown
            is_shown = True
            self._awaited.append(activity)
            scene.emit(SlowHook(activity))

        timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, show)
        try:
            yield
        finally:
            timer.cancel()
            if is_shown:
                self._awaited.remove(activity)
                scene.emit(SlowHook(next(reversed(self._awaited), "")))
