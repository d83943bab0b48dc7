"""What a turn's steps add up to, for files and links."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from pycoded.masking import encodable
from pycoded.workspace.history.steps import WHY_NOT_KEPT, Change, Gap, State, Step, runs_of

MAX_NAMED_PATHS = 5


@dataclass(frozen=True)
class ReportedChange:
    path: str
    status: Literal["created", "modified", "deleted"]


@dataclass(frozen=True)
class ChangeReport:
    changes: tuple[ReportedChange, ...] = ()  # to source
    limits: tuple[str, ...] = ()


def report_of(steps: Sequence[Step]) -> ChangeReport:
    changes = [change for step in steps for change in step.changes]
    net, data = net_changes(changes), data_paths(changes)
    travelled = {change.after for change in changes if change.after and change.after.gap}
    lost: dict[Gap, dict[str, None]] = {}
    for change in [*net, *(each for each in changes if each.before and each.before.kind == "directory")]:
        if change.before and change.before.gap and change.before not in travelled:
            lost.setdefault(change.before.gap, {})[change.path] = None
    limits = list(dict.fromkeys(limit for step in steps for limit in step.limits))
    limits += (f"No original was kept of {name_some(list(lost[gap]))} ({WHY_NOT_KEPT[gap]})." for gap in lost)
    if changed_data := [change.path for change in net if change.path in data]:
        limits.append(f"Ignored files changed too: {name_some(changed_data)}.")
    source = [change for change in net if change.path not in data]
    if unsure := [change.path for change in source if not _is_certain(change)]:
        limits.append(f"Whether the content of {name_some(unsure)} differs is not known.")
    return ChangeReport(tuple(map(_reported, filter(_is_certain, source))), tuple(limits))


def net_changes(changes: Iterable[Change]) -> list[Change]:
    """One change per path, sorted. A step that starts from something else than the last one left follows an edit
    by the user, so the runs of steps on either side of it are judged apart."""
    by_path: dict[str, list[Change]] = {}
    for change in changes:
        before, after = _unless_directory(change.before), _unless_directory(change.after)
        by_path.setdefault(change.path, []).append(Change(change.path, before, after))
    chains = (runs_of(by_path[path]) for path in sorted(by_path))
    return [_joined(chain) for chain in chains if chain and chain[0].before != chain[-1].after]


def data_paths(changes: Sequence[Change]) -> set[str]:
    """A file that a file tool changed is never among them, since the model meant to change it."""
    return {each.path for each in changes if each.is_data} - {each.path for each in changes if not each.is_data}


def name_some(paths: Sequence[str]) -> str:
    rest = len(paths) - MAX_NAMED_PATHS
    return encodable(", ".join(paths[:MAX_NAMED_PATHS])) + (f" and {rest:,} more" if rest > 0 else "")


def _joined(chain: Sequence[Change]) -> Change:
    return Change(chain[0].path, chain[0].before, chain[-1].after)


def _unless_directory(state: State | None) -> State | None:
    return None if state and state.kind == "directory" else state


def _is_certain(change: Change) -> bool:
    before, after = change.before, change.after
    if before and after and (before.gap or after.gap):
        return (before.kind, before.mode, before.size) != (after.kind, after.mode, after.size)
    return True


def _reported(change: Change) -> ReportedChange:
    return ReportedChange(change.path, "created" if not change.before else "modified" if change.after else "deleted")
