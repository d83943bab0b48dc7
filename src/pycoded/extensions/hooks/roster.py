"""Which of the declared hooks may run: their consent, and what `/hooks` and the doctor say of them."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from pycoded.agent.events import Level
from pycoded.extensions.hook_loader import AskConsent
from pycoded.extensions.hooks.consent import consent_text, consent_to, described, record_of
from pycoded.extensions.hooks.declarations import Handler, HookFile, read_hook_files
from pycoded.settings.config import UserConfig
from pycoded.settings.consent import keep_answer
from pycoded.workspace.project import Project

MAX_NAMED_PROBLEMS = 10  # of one file
_GUARDING = ("PreToolUse", "UserPromptSubmit")
_STATES = {True: "allowed", False: "refused", None: "not allowed yet"}


class Roster:
    """The files as they were at the last `load`. It belongs to the agent's loop. With nobody to ask, `ask` is None."""

    def __init__(
        self, project: Project, config: UserConfig, notify: Callable[[str, Level], None], ask: AskConsent | None
    ) -> None:
        self.ask = ask
        self._project = project
        self._config = config
        self._notify = notify
        self._files: list[HookFile] = []
        self._answers: dict[Path, bool | None] = {}  # a file has none while it is being settled
        self._failures: dict[Handler, tuple[int, str]] = {}
        self._settling: asyncio.Task[None] | None = None

    def load(self, *, is_reload: bool) -> None:
        """Returns before anything is asked. A reload asks again about files that were refused."""
        if self._settling:
            self._settling.cancel()
        self._files, self._failures = read_hook_files(self._project.root), {}
        self._answers = {
            file.found.path: bool(file.handlers) and not file.disabled_by
            for file in self._files
            if file.disabled_by or not (file.needs_consent and file.handlers)
        }
        if not is_reload and (problems := [line for file in self._files for line in problems_of(file)]):
            self._notify("\n".join(problems), "warning")
        self._settling = asyncio.create_task(self._settle(is_reload))

    @property
    def is_settled(self) -> bool:
        return not self._settling or self._settling.done()

    async def settled(self) -> None:
        while self._settling and not self.is_settled:
            await asyncio.wait([self._settling])

    def allowed(self, event: str) -> list[Handler]:
        files = (file for file in self._files if self._answers.get(file.found.path))
        return list(dict.fromkeys(each for file in files for each in file.handlers if each.event == event))

    def undecided(self, event: str) -> list[Handler]:
        files = (file for file in self._files if file.found.path not in self._answers)
        return [each for file in files for each in file.handlers if each.event == event]

    def note_failure(self, handler: Handler, failure: str) -> None:
        """Only its first is told, unless it is a guard: each failure of that lets something through."""
        count, _ = self._failures.get(handler, (0, ""))
        self._failures[handler] = count + 1, failure
        if not count or (handler.event in _GUARDING and not handler.is_async):
            self._notify(f"The {handler.name_and_file} {failure}", "warning")

    def report(self) -> str:
        return "\n".join(line for file in self._files for line in self._describe(file))

    def _describe(self, file: HookFile) -> Iterator[str]:
        answer = self._answers.get(file.found.path)
        way_in = "; /hooks reload asks" if file.handlers and not (answer or file.disabled_by) else ""
        yield f"{file.found.label}: {state_of(file, answer)}{way_in}"
        for each in file.handlers:
            yield f"  {described(each)}{' · outside' if each.is_outside or self._project.sandbox.rung == '' else ''}"
            if failed := self._failures.get(each):
                times = "once" if failed[0] == 1 else f"{failed[0]:,} times"
                yield f"    Went wrong {times}. Last, it {failed[1].splitlines()[0]}"
        yield from (f"  {line}" for line in (*problems_of(file, is_named=False), skipped_in(file)) if line)

    async def _settle(self, is_reload: bool) -> None:
        for file in self._files:
            if file.unsupported and not (is_reload or file.disabled_by):
                await self._tell_skipped(file)
            if file.found.path not in self._answers:
                self._answers[file.found.path] = await self._answer_on(file, is_reload)

    async def _tell_skipped(self, file: HookFile) -> None:
        told = record_of(self._config, self._project.root, file, "skipped hooks", file.unsupported)
        if told.answer is None:
            self._notify(f"{file.found.label}: {skipped_in(file)}", "info")
            if self.ask:
                await keep_answer(partial(told.save, True), self._notify)

    async def _answer_on(self, file: HookFile, is_reload: bool) -> bool | None:
        has_sandbox, label = await asyncio.to_thread(self._project.sandbox.open), file.found.label
        consent = consent_to(self._config, self._project.root, file, has_sandbox=has_sandbox)
        if (answer := consent.answer) or (answer is False and not is_reload):
            return answer
        if not self.ask:
            where = "" if has_sandbox else " to run with no sandbox"
            self._notify(
                f"The hooks in {label} are left out: they need consent{where}. Start pycoded to be asked.", "warning"
            )
            return None
        answer = await self.ask(f"Allow the hooks in {label}?", consent_text(file, has_sandbox=has_sandbox))
        if answer is not None:
            await keep_answer(partial(consent.save, answer), self._notify)
        if not answer:
            self._notify(f"The hooks in {label} do not run. /hooks reload asks again.", "info")
        return answer


def state_of(file: HookFile, answer: bool | None) -> str:
    if file.disabled_by:
        return f"turned off by disableAllHooks in {file.disabled_by}"
    return "no hooks to run" if not file.handlers else _STATES[answer] if file.needs_consent else "yours"


def problems_of(file: HookFile, *, is_named: bool = True) -> list[str]:
    rest = len(file.problems) - MAX_NAMED_PROBLEMS
    lines = [*file.problems[:MAX_NAMED_PROBLEMS], *[f"and {rest:,} more problems"] * (rest > 0)]
    return [f"{file.found.label}: {line}." if is_named else f"Problem: {line}." for line in lines]


def skipped_in(file: HookFile) -> str:
    names = ", ".join(file.unsupported[: 4 * MAX_NAMED_PROBLEMS])
    return names and f"Not supported, so skipped: {names}."
