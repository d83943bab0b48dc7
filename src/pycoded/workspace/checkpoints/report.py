"""What a turn's steps add up to, for files and links."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pycoded.masking import encodable
from pycoded.workspace.checkpoints.steps import MAX_FILE_BYTES, Change, Gap, State, Step, runs_of

MAX_NAMED_PATHS = 5
_GAPS: dict[Gap, str] = {
    "ignored": "they are ignored",
    "oversized": f"they are over {MAX_FILE_BYTES >> 20} MiB",
    "unreadable": "they could not be read",
    "late": "the checkpoint ran out of time",
    "full": "the project is too large to keep whole",
}


@dataclass(frozen=True)
class ReportedChange:
    path: str
    status: Literal["created", "modified", "deleted"]


@dataclass(frozen=True)
class ChangeReport:
    changes: tuple[ReportedChange, ...] = ()
    limits: tuple[str, ...] = ()


def report_of(steps: Sequence[Step]) -> ChangeReport:
    changes = [change for step in steps for change in step.changes]
    net = net_changes(changes)
    lost: dict[Gap, list[str]] = {}
    for change in net:
        if change.before and change.before.gap:
            lost.setdefault(change.before.gap, []).append(change.path)
    for folder in _removed_ignored_folders(changes):
        lost.setdefault("ignored", []).append(f"{folder}/")
    limits = [
        *dict.fromkeys(limit for step in steps for limit in step.limits),
        *(f"A command touched {name_some(lost[gap])}: no original was kept, as {_GAPS[gap]}." for gap in lost),
    ]
    if unsure := [change.path for change in net if not _is_certain(change) and not _is_ignored(change)]:
        limits.append(f"Whether the content of {name_some(unsure)} differs is not known.")
    listed = (change for change in net if _is_certain(change) and not _is_ignored(change))
    return ChangeReport(tuple(map(_reported, listed)), tuple(limits))


def net_changes(changes: Iterable[Change]) -> list[Change]:
    """One change per path, sorted. A step that starts from something else than the last one left follows an edit
    by the user, so the runs of steps on either side of it are judged apart."""
    by_path: dict[str, list[Change]] = {}
    for change in changes:
        before, after = _unless_directory(change.before), _unless_directory(change.after)
        by_path.setdefault(change.path, []).append(Change(change.path, before, after))
    chains = (runs_of(by_path[path]) for path in sorted(by_path))
    return [_joined(chain) for chain in chains if chain and chain[0].before != chain[-1].after]


def name_some(paths: Sequence[str]) -> str:
    rest = len(paths) - MAX_NAMED_PATHS
    return encodable(", ".join(paths[:MAX_NAMED_PATHS])) + (f" and {rest:,} more" if rest > 0 else "")


def _joined(chain: Sequence[Change]) -> Change:
    return Change(chain[0].path, chain[0].before, chain[-1].after)


def _unless_directory(state: State | None) -> State | None:
    return None if state and state.kind == "directory" else state


def _removed_ignored_folders(changes: Iterable[Change]) -> list[str]:
    originals: dict[str, State | None] = {}
    removed = set()
    for change in changes:
        original = originals.setdefault(change.path, change.before)
        if original and original.kind == "directory" and original.gap and change.after is None:
            removed.add(change.path)
    return sorted(removed)


def _is_ignored(change: Change) -> bool:
    return all(state.gap == "ignored" for state in (change.before, change.after) if state)


def _is_certain(change: Change) -> bool:
    before, after = change.before, change.after
    if before and after and (before.gap or after.gap):
        return (before.kind, before.mode, before.size) != (after.kind, after.mode, after.size)
    return True


def _reported(change: Change) -> ReportedChange:
    return ReportedChange(change.path, "created" if not change.before else "modified" if change.after else "deleted")
