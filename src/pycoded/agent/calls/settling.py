"""The review of what sandboxed commands have changed: the question, and what both sides are told of the answer."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from typing import Literal, TypeVar

from msgspec.structs import replace

from pycoded.agent.calls.after import ON_DISK
from pycoded.agent.calls.awaiting import Awaiting, Watched
from pycoded.agent.calls.results import OpenCall, PutBackReport, reason_of, remarks_of
from pycoded.agent.events import Listener, Notice
from pycoded.agent.permissions.approval import Approval, Decision
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.verdict import Verdict
from pycoded.agent.workers import in_worker
from pycoded.wording import name_some
from pycoded.workspace.disk import Stamp
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.edit.selection import without
from pycoded.workspace.history.reviewing.glance import starters_in
from pycoded.workspace.history.reviewing.pending import Pending, pending_under, remove_unused
from pycoded.workspace.history.steps import RecordedStep, Settled
from pycoded.workspace.workspace import Workspace

T = TypeVar("T")
Need = Literal["none", "waived", "later", "now"]  # of a question
MAX_SHOWN_BYTES = 16 * 1024 * 1024  # of the files that are compared for one review
MAX_WAIVED_BYTES = 1024 * 1024  # the same for the transcript, when nothing is asked
_DENIED = "a deny rule covers it"
_UNATTENDED = "it can start programs and nobody is here to approve it"
_RECOVER = "`pycoded recover` lists what was replaced."
_AFTER_A_STOP = "pycoded stopped before you had reviewed this."
_AFTER_A_KILL = "pycoded stopped during this command, so some of these changes may be your own, made since."
_DURING_A_JOB = "This changed while a background job ran, so some of it may be your own work."
_BESIDE_ANOTHER = "A background job or another pycoded ran meanwhile, and may have made some of these changes."


class Settler:
    def __init__(
        self,
        policy: ExecutionPolicy,
        workspace: Workspace,
        awaiting: Awaiting,
        emit: Listener,
        cancelled: threading.Event,
        add_note: Callable[[str], None],
    ) -> None:
        self._policy = policy
        self._workspace = workspace
        self._awaiting = awaiting
        self._emit = emit
        self._cancelled = cancelled
        self._add_note = add_note

    async def examine(self, watched: Watched) -> Need:
        """For a command that has just ended. What is denied goes back, and what starts programs is set aside."""
        for pending in await self._pending([watched]):
            if pending.found.denied:
                claude = self._policy.rules.claude
                origins = " and ".join(claude.against_changing(pending.found.denied)) if claude else ""
                why = f"{_DENIED} ({origins})" if origins else _DENIED
                await self._refuse(pending, pending.found.denied, why, [watched])
            if self._policy.has_reviewer and pending.found.powerful - pending.put_back:
                return "now"
            if pending.found.notable(self._asking([watched])) - pending.put_back:
                return "later"
            return "waived" if pending.found.changed.keys() - pending.put_back else "none"
        return "none"

    async def starters(self) -> dict[str, Stamp | None]:
        def glance() -> dict[str, Stamp | None]:
            with self._workspace.project.recorder.journal() as journal:
                return starters_in(self._workspace.root, journal.tree())

        return await self._in_worker(glance)

    async def set_aside(self, jobs: Sequence[Watched], *, looks_again: bool) -> bool:
        """Return whether they have changed anything that starts programs."""
        return any(pending.found.powerful for pending in await self._pending(jobs, looks_again=looks_again))

    async def settle(self, watched: Sequence[Watched]) -> list[Decision]:
        """They are all commands of this reply, or else all jobs. Each turn's changes are one question."""
        decisions, done = [], set[str]()
        # An answer changes the disk, so what is left is found again after each.
        while found := await self._pending(watched, looks_again=not (watched[0].call or done), skipped=done):
            pending = found[-1]
            decisions.append(await self._settle(pending, [w for w in watched if w.mark.name in pending.marks]))
            await self._in_worker(pending.close)
            done.add(pending.turn)
        await self._in_worker(partial(remove_unused, self._workspace, [each.mark for each in watched]))
        return decisions

    async def _settle(self, pending: Pending, watched: Sequence[Watched]) -> Decision:
        found, guarded = pending.found, pending.found.powerful | pending.found.denied
        if not self._policy.has_reviewer:
            await self._refuse(pending, found.powerful, _UNATTENDED, watched)
            guarded = set()
        asking = self._asking(watched)
        paths = found.completed(found.notable(asking) | guarded, found.touched_under(asking))
        changes = accepted = await self._in_worker(partial(found.change_set, paths, MAX_SHOWN_BYTES))
        approval, verdict = self._question(pending, watched, changes, guarded)
        decision = Decision(approved=True)
        if is_asked := bool(changes) and self._policy.will_ask(approval, verdict):
            warning = " ".join(filter(None, [approval.warning, *_cautions(pending, watched, paths)]))
            decision = await self._ask(replace(approval, warning=warning), verdict)
            accepted = without(changes, decision.rejected) if decision.approved else ChangeSet()
            await self._carry_out(pending, changes, accepted, decision, watched)
        unasked = found.notable({each.mark.name for each in watched if not each.was_approved}) - pending.put_back
        self._policy.unreviewed.add(unasked - paths if is_asked else unasked)
        if self._policy.has_reviewer and watched[0].call and (waived := found.notable(pending.marks) - paths):
            accepted = ChangeSet(
                (*accepted, *await self._in_worker(partial(found.change_set, waived, MAX_WAIVED_BYTES)))
            )
        for call, marks in _by_call(watched).items():
            touched = found.touched_under(marks)
            call.changed |= dict.fromkeys(sorted(found.notable(marks) - pending.put_back))
            call.written += (change for change in accepted if change.path in touched)
            call.was_approved = decision.approved if is_asked and call.id in approval.call_ids else call.was_approved
        return decision

    def _question(
        self, pending: Pending, watched: Sequence[Watched], changes: ChangeSet, guarded: Set[str]
    ) -> tuple[Approval, Verdict]:
        """With a warning only for what is asked in every mode."""
        paths = {change.path for change in changes}
        authors = [each for each in watched if not paths.isdisjoint(pending.found.touched_under({each.mark.name}))]
        approval = replace(
            ON_DISK,
            call_ids=tuple(call.id for call in _by_call(authors)),
            name=", ".join(dict.fromkeys(each.name for each in authors)),
            arguments={"command": _commands_of(pending, authors)},
            changes=changes,
            warning=" ".join(_warnings(pending)) if guarded else "",
        )
        offers = [each.offer for each in authors if not each.is_allowed]
        offer = tuple(dict.fromkeys(rule for rules in offers for rule in rules)) if all(offers) else ()
        return approval, Verdict(
            is_allowed=not guarded and self._policy.judge_changes(changes, self._workspace).is_allowed, offer=offer
        )

    async def _ask(self, approval: Approval, verdict: Verdict) -> Decision:
        while self._awaiting.may_ask:
            try:
                return await self._policy.review(replace(approval), verdict)  # a copy, so that it is a new question
            except asyncio.CancelledError:
                self._cancelled.set()
        raise asyncio.CancelledError

    async def _carry_out(
        self, pending: Pending, changes: ChangeSet, accepted: ChangeSet, decision: Decision, watched: Sequence[Watched]
    ) -> None:
        found, calls = pending.found, _by_call(watched)
        settled = await self._in_worker(partial(pending.carry_out, changes, accepted))
        report = PutBackReport(changes, accepted, decision.rejected, settled, found.withheld(changes))
        rejected = f"The user rejected {'some of ' if decision.approved else ''}the changes"
        for call, marks in calls.items():
            paths = found.files_among(found.touched_under(marks))
            if not report.unmet.isdisjoint(paths):
                call.is_rejected = True
                call.comments.append(f"{rejected}.{reason_of(decision)}")
            call.comments += filter(None, [report.describe(paths)])
        every_path = found.files_among(change.path for change in changes)
        if calls and settled.undone:
            self._workspace.record.add(RecordedStep("command", "", "done", settled.undone))
        elif not calls and report.unmet:
            heading = f"{rejected} made during `{_commands_of(pending, watched)}`.{reason_of(decision)}"
            self._add_note(f"{heading}\n{report.describe(every_path)}")
        if calls:
            list(calls)[-1].hear(decision)
        elif decision.said:  # there is no row to show it under
            self._emit(Notice("\n".join(["You said:", *decision.said])))
            for remarks in remarks_of(decision):
                self._add_note(remarks)
        if sentences := report.summarise(every_path, "Put back"):
            advice = "" if decision.approved or decision.is_explained or not calls else " Say what to do instead."
            self._emit(
                Notice(f"{sentences}{_places(settled)} {_RECOVER}{advice}", "warning" if settled.left else "info")
            )

    async def _refuse(self, pending: Pending, paths: Set[str], why: str, watched: Iterable[Watched]) -> None:
        if not paths:
            return
        changes = await self._in_worker(partial(pending.found.change_set, pending.found.completed(paths), 0))
        settled = await self._in_worker(partial(pending.carry_out, changes, ChangeSet()))
        report = PutBackReport(changes, ChangeSet(), frozenset(), settled, paths)
        sentences = report.summarise(pending.found.files_among(each.path for each in changes), f"Put back, since {why}")
        for call in _by_call(watched):
            call.comments.append(f"{sentences} Do not try another way to do the same.")
        sentences += _places(settled)
        self._workspace.record.add(RecordedStep("command", "", "done", settled.undone, (sentences,)))
        self._emit(Notice(f"{sentences} {_RECOVER}", "warning"))

    def _asking(self, watched: Iterable[Watched]) -> set[str]:
        """The marks of those whose ordinary changes would be asked about now."""
        return {w.mark.name for w in watched if self._policy.will_ask(ON_DISK, Verdict(is_allowed=w.is_allowed))}

    async def _pending(
        self, watched: Sequence[Watched], *, looks_again: bool = False, skipped: Set[str] = frozenset()
    ) -> list[Pending]:
        marks, has_waited = {each.mark.name for each in watched}, not watched[0].call
        find = partial(pending_under, self._workspace, marks, skipped, looks_again=looks_again, has_waited=has_waited)
        return await self._in_worker(find)

    async def _in_worker(self, work: Callable[[], T]) -> T:
        return await in_worker(work, self._cancelled)


def _by_call(watched: Iterable[Watched]) -> dict[OpenCall, set[str]]:
    """Each call's marks. A program has one for each of its commands."""
    marks: dict[OpenCall, set[str]] = {}
    for each in watched:
        if each.call:
            marks.setdefault(each.call, set()).add(each.mark.name)
    return marks


def _commands_of(pending: Pending, watched: Iterable[Watched]) -> str:
    labels = {mark: each.step.label for each in pending.found.steps for mark in each.marks}
    return "\n".join(dict.fromkeys(each.command or labels[each.mark.name] for each in watched))


def _places(settled: Settled) -> str:
    """For the user alone."""
    places = [f"{path} is kept in {place}" for path, place in sorted(settled.kept_at.items())]
    return f" {name_some(places)}." if places else ""


def _warnings(pending: Pending) -> Iterable[str]:
    if powerful := sorted(pending.found.powerful):
        yield f"{name_some(powerful)} can start programs outside the sandbox."
    if aside := sorted(pending.aside.tops):
        yield f"Set aside until you keep it: {name_some(aside)}."
    if denied := pending.found.files_among(pending.found.denied):
        yield f"A deny rule covers {name_some(denied)}."


def _cautions(pending: Pending, watched: Sequence[Watched], paths: Set[str]) -> Iterable[str]:
    """What the user must know to answer, though it is no reason to ask."""
    steps = [each.step for each in pending.found.steps]
    if unwatched := {step.source for step in steps if step.outcome == "interrupted"}:
        yield _DURING_A_JOB if unwatched == {"job"} and all(each.command for each in watched) else _AFTER_A_KILL
    elif any(change.is_shared and change.path in paths for step in steps for change in step.changes):
        yield _BESIDE_ANOTHER
    elif not any(each.call or each.command for each in watched):
        yield _AFTER_A_STOP
    if unkept := sorted(pending.found.unkept(paths) - pending.aside.tops):
        yield f"No copy was kept of {name_some(unkept)}, so that cannot be put back."
