"""A plan in words, and the part of its diff that may be drawn."""

from pycoded.terminal_text import visible
from pycoded.workspace.changes import ChangeSet, FileChange, is_directory
from pycoded.workspace.undo.plan import Plan

MAX_DRAWN_LINES = 20_000
MAX_DRAWN_BYTES = 32 * 1024 * 1024  # of the files that are compared
BY_COMMANDS = "Changed while a command ran, perhaps by you:"
HEAD_MOVED = "Git's HEAD has moved since. Commits stay as they are, so the files may no longer match them."
_ACTIONS = {"created": "restore", "modified": "change", "deleted": "remove"}


def action(change: FileChange) -> str:
    is_folder = is_directory(change.after or change.before)
    return f"{_ACTIONS[change.status]} {_name(change.path)}{'/' if is_folder else ''}"


def cautions(plan: Plan) -> list[str]:
    kept = [f"Unticked: {_name(path)} (perhaps the only copy, moved here by mv)" for path in sorted(plan.only_copies)]
    return [*([HEAD_MOVED] if plan.has_head_moved else []), *kept, *left_alone(plan), *plan.warnings]


def left_alone(plan: Plan) -> list[str]:
    return [f"Left alone: {_name(path)} ({_name(reason)})" for path, reason in plan.left.items()]


def drawable(plan: Plan) -> tuple[ChangeSet, list[str]]:
    """The changes to draw, with their hunks worked out, and a line for each of the others."""
    changes = plan.listed
    secrets = {content for change in changes if change.path in plan.secret for content in _contents(change)}
    drawn, others, lines, size = [], [], 0, 0
    for change in changes:
        weight = sum(map(len, _contents(change)))
        # A secret file that was copied is no less secret.
        if change.path in plan.secret or not secrets.isdisjoint(_contents(change)):
            others.append(f"Not shown, as it may hold secrets: {_name(change.path)} ({change.status})")
        elif size + weight > MAX_DRAWN_BYTES or lines + _height(change) > MAX_DRAWN_LINES:
            others.append(f"Not shown, as the diff is too long: {_name(change.path)} ({change.status})")
        else:
            drawn.append(change)
            lines, size = lines + _height(change), size + weight
    return ChangeSet(tuple(drawn)), others


def _height(change: FileChange) -> int:
    return 1 + sum(len(hunk.lines) for hunk in change.hunks)


def _contents(change: FileChange) -> list[bytes]:
    return [node.content for node in (change.before, change.after) if node and node.content]


def _name(path: str) -> str:
    return visible(path).replace("\n", "\\n")
