"""What one path becomes when its recorded changes are taken back from what is there now."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pycoded.workspace.changes import Node
from pycoded.workspace.checkpoints.steps import MAX_FILE_BYTES, Change, Gap, State, runs_of
from pycoded.workspace.undo.merge import merge

Load = Callable[[str], bytes]
_GAPS: dict[Gap, str] = {
    "ignored": "ignored",
    "oversized": f"over {MAX_FILE_BYTES >> 20} MiB",
    "unreadable": "unreadable",
    "late": "not reached in time",
    "full": "beyond the checkpoint's size limit",
}


class Obstacle(Exception):
    """Why a change cannot be taken back."""


def reverted(current: Node | None, changes: Sequence[Change], load: Load) -> tuple[Node | None, str]:
    """Go back as far as is safe. With the result comes the reason for stopping short, if any."""
    for run in reversed(runs_of(changes)):
        try:
            current = _before(run, current, load)
        except Obstacle as obstacle:
            return current, str(obstacle)
    return current, ""


def node_of(state: State | None, load: Load) -> Node | None:
    return Node(state.kind, load(state.sha256) if state.sha256 else b"", state.mode) if state else None


def _before(run: Change, current: Node | None, load: Load) -> Node | None:
    if run.before is None and current is None:
        return None
    for state in (run.before, run.after):
        # An ignored folder is only in the way when what it held is gone.
        is_standing = state and state.kind == "directory" and run.after and run.after.kind == "directory"
        if state and state.gap and not is_standing:
            raise Obstacle(f"{_GAPS[state.gap]}, so no copy was kept")
    before, after = node_of(run.before, load), node_of(run.after, load)
    if after and current and after.mode is None:  # the step was cut short before the umask had its say
        after = replace(after, mode=current.mode)
    if current in (after, before):
        return before
    if current is None:
        raise Obstacle("deleted since")
    if not (before and after and before.kind == after.kind == current.kind != "link"):
        raise Obstacle("changed since" if after else "made again since")
    if (content := merge(after.content, current.content, before.content)) is None:
        raise Obstacle("a later edit overlaps")
    return Node(current.kind, content, before.mode if current.mode == after.mode else current.mode)
