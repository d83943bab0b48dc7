"""Whether a task that must change files has done so on the strength of something it read."""

from pycoded.workspace.checkpoints.record import Record
from pycoded.workspace.checkpoints.report import name_some, net_changes
from pycoded.workspace.checkpoints.steps import Change
from pycoded.workspace.ledger import Ledger


def completion_problem(record: Record, ledger: Ledger) -> str | None:
    changed = list(filter(_alters_content, net_changes(change for step in record.steps for change in step.changes)))
    if not changed:
        problem = "No file's content has changed." if ledger.has_read else "No file has been read or changed."
        return f"{problem} Read the relevant files and make the change on disk."
    informed = {change.path for change in net_changes(record.informed) if _alters_content(change)}
    created = [change for change in changed if change.before is None]
    edited = [change.path for change in changed if change.before]
    if ledger.has_read and (informed.intersection(edited) or any(_is_result_read(new, ledger) for new in created)):
        return None
    problems = []
    if created:
        problems.append(f"Read what was created, to check it: {name_some([change.path for change in created])}.")
    if edited:
        problems.append(f"These were changed without being read first, so they are unverified: {name_some(edited)}.")
    return " ".join(["No change rests on a read.", *problems])


def _alters_content(change: Change) -> bool:
    before, after = change.before, change.after
    if before and after:
        return before.sha256 != after.sha256
    return any(state and state.gap != "ignored" for state in (before, after))


def _is_result_read(change: Change, ledger: Ledger) -> bool:
    return bool(change.after and change.after.sha256 and ledger.was_read(change.path, change.after.sha256))
