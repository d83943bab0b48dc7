"""What the current turn has changed, and whether that rests on something that the model read."""

import os
import time

from pycoded.workspace.history.report import ChangeReport, data_paths, name_some, net_changes, report_of
from pycoded.workspace.history.steps import Change, Step, Turn
from pycoded.workspace.ledger import Ledger


class TurnRecord:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.begin_turn("")

    def begin_turn(self, label: str) -> str:
        """Return the turn's id. A turn that changes nothing is never stored."""
        self.turn = Turn(os.urandom(8).hex(), label, time.time())
        self.steps: list[Step] = []
        self._informed: list[Change] = []  # those of its changes that started from content the model had seen
        return self.turn.id

    def add(self, step: Step) -> None:
        self.steps.append(step)
        # File tools refuse to edit what was not seen.
        self._informed += (change for change in step.changes if step.source == "tool" or self._was_read(change))

    def report(self) -> ChangeReport:
        return report_of(self.steps)

    def completion_problem(self) -> str | None:
        """What is missing, if this turn has not made a change that rests on a read."""
        ledger, changes = self._ledger, [change for step in self.steps for change in step.changes]
        informed = {change.path for change in net_changes(self._informed) if _alters_content(change)}
        by_products = data_paths(changes) - informed
        changed = [each for each in net_changes(changes) if _alters_content(each) and each.path not in by_products]
        if not changed:
            problem = "No file's content has changed." if ledger.has_read else "No file has been read or changed."
            return f"{problem} Read the relevant files and make the change on disk."
        created = [change for change in changed if change.before is None]
        edited = [change.path for change in changed if change.before]
        if ledger.has_read and (informed.intersection(edited) or any(map(self._is_result_read, created))):
            return None
        problems = ["No change rests on a read."]
        if created:
            problems.append(f"Read what was created, to check it: {name_some([change.path for change in created])}.")
        if edited:
            problems.append(
                f"These were changed without being read first, so they are unverified: {name_some(edited)}."
            )
        return " ".join(problems)

    def _was_read(self, change: Change) -> bool:
        return bool(change.before and change.before.sha256 and self._ledger.was_read(change.path, change.before.sha256))

    def _is_result_read(self, change: Change) -> bool:
        return bool(change.after and change.after.sha256 and self._ledger.was_read(change.path, change.after.sha256))


def _alters_content(change: Change) -> bool:
    return not (change.before and change.after) or change.before.sha256 != change.after.sha256
