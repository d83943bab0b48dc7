"""Words for the parts of a file's change that are not its lines."""

from collections.abc import Iterator

from pycoded.workspace.edit.changes import CellsChange, FileChange, Node
from pycoded.workspace.edit.decoding import is_binary


def notes_on(change: FileChange) -> Iterator[str]:
    """What a diff of lines cannot show: the kind of file, its line endings and its mode."""
    before, after = change.before, change.after
    nodes = [node for node in (before, after) if node]
    kinds = " → ".join(dict.fromkeys("symbolic link" if node.kind == "link" else node.kind for node in nodes))
    if kinds != "file":
        yield kinds
    elif isinstance(change, CellsChange):
        yield "notebook, shown as its cells"
    elif any(node.large for node in nodes):
        yield f"content not shown, {' → '.join(f'{node.size:,}' for node in nodes)} bytes"
    elif any(is_binary(node.content) for node in nodes):
        yield f"binary file, {' → '.join(f'{len(node.content):,}' for node in nodes)} bytes"
    elif not any(node.content for node in nodes):
        yield "empty file"
    if before and after and before.content and after.content:
        old, new = _line_endings(before), _line_endings(after)
        if old and new and old != new and change.hunks:
            yield f"line endings {old} → {new}"
    if after and after.mode is not None:
        if before and before.mode not in (None, after.mode):
            yield f"mode {before.mode:o} → {after.mode:o}"
        elif not before and after.kind == "file" and after.mode & 0o111:
            yield f"mode {after.mode:o}"


def _line_endings(node: Node) -> str:
    if b"\r" not in node.content:
        return "LF" if b"\n" in node.content else ""
    pairs = node.content.count(b"\r\n")
    counts = {"CRLF": pairs, "LF": node.content.count(b"\n") - pairs, "CR": node.content.count(b"\r") - pairs}
    return " and ".join(name for name, count in counts.items() if count)
