"""Tools that change files."""

from typing import TypedDict

from pycoded.tools.programs.common import check_range, workspace_tool
from pycoded.tools.tool import Effect, Risk, ToolContext
from pycoded.workspace.disk import digest
from pycoded.workspace.edit.changes import Edit, FileChange, Node, is_directory

MAX_EDITS = 50


class Saved(TypedDict):
    path: str
    sha256: str
    bytes_written: int


class Grown(Saved):
    total_bytes: int


class Replaced(Saved):
    replacements: int


class Batched(Saved):
    edits_applied: int


class _NotedReplaced(Replaced):
    """A type apart keeps a rare key, which explains itself, out of the signature in the prompt."""

    note: str


class _NotedBatched(Batched):
    note: str


class Moved(TypedDict):
    path: str
    destination_path: str
    sha256: str


class Deleted(TypedDict):
    path: str
    deleted: bool


@workspace_tool(Risk.CONFIRM, Effect.EDIT, paths="path", staged=True, tags="create new draft", row="Write {path}")
def write_file(context: ToolContext, path: str, content: str) -> Grown:
    """Create a file and its parents; never overwrites."""
    return _grown(context.workspace.files.create(path, content))


@workspace_tool(
    Risk.CONFIRM,
    Effect.EDIT,
    paths="path",
    does_work_of="write_file",
    staged=True,
    tags="write add draft",
    row="Append to {path}",
)
def append_file(context: ToolContext, path: str, content: str, expected_bytes: int) -> Grown:
    """expected_bytes is the last total_bytes."""
    return _grown(context.workspace.files.append(path, content, expected_bytes))


@workspace_tool(
    Risk.CONFIRM,
    Effect.EDIT | Effect.DELETE,
    paths="path draft_path",
    does_work_of="write_file rewrite_file move_file delete_path delete_file",
    staged=True,
    tags="rewrite replace",
    row="Replace {path} with {draft_path}",
)
def commit_file(context: ToolContext, path: str, draft_path: str, expected_sha256: str = "") -> Saved:
    """Move a draft over an existing, fully read file."""
    return _saved(context.workspace.files.commit(path, draft_path, expected_sha256))


@workspace_tool(
    Risk.CONFIRM,
    Effect.EDIT,
    paths="path",
    does_work_of="edit_file_batch",
    staged=True,
    tags="change modify patch",
    unlisted="later_edits",
    row="Edit {path}",
)
def edit_file(
    context: ToolContext,
    path: str,
    old_text: str,
    new_text: str,
    replace_all: bool = False,
    later_edits: tuple[Edit, ...] = (),
) -> Replaced:
    """Replace literal text in a file; one match unless replace_all."""
    edits = [Edit(old_text, new_text, replace_all), *later_edits]
    change, count, note = context.workspace.files.edit_all(path, edits)
    result: Replaced = {**_saved(change), "replacements": count}
    return _NotedReplaced(**result, note=note) if note else result


@workspace_tool(
    Risk.CONFIRM,
    Effect.EDIT,
    paths="path",
    does_work_of="edit_file",
    staged=True,
    tags="change modify patch replace",
    row="Edit {path}",
)
def edit_file_batch(context: ToolContext, path: str, edits: list[Edit], expected_sha256: str = "") -> Batched:
    """1-50 edits to a file, in order; all or none."""
    check_range("The number of edits", len(edits), MAX_EDITS)
    change, _, note = context.workspace.files.edit_all(path, edits, expected_sha256)
    result: Batched = {**_saved(change), "edits_applied": len(edits)}
    return _NotedBatched(**result, note=note) if note else result


@workspace_tool(
    Risk.CONFIRM,
    Effect.EDIT,
    paths="path",
    does_work_of="write_file",
    staged=True,
    tags="overwrite write",
    row="Write {path}",
)
def rewrite_file(context: ToolContext, path: str, content: str, expected_sha256: str = "") -> Saved:
    """Replace a fully read file."""
    return _saved(context.workspace.files.rewrite(path, content, expected_sha256))


@workspace_tool(
    Risk.CONFIRM,
    Effect.EDIT | Effect.DELETE,
    paths="path destination_path",
    does_work_of="write_file delete_path delete_file",
    staged=True,
    tags="rename",
    row="Move {path} to {destination_path}",
)
def move_file(context: ToolContext, path: str, destination_path: str, expected_sha256: str = "") -> Moved:
    """Move a file or directory; makes parents, never overwrites."""
    removal, creation = context.workspace.files.move(path, destination_path, expected_sha256)
    sha256 = "" if is_directory(creation.after) else digest(_content(creation.after))
    return Moved(path=removal.path, destination_path=creation.path, sha256=sha256)


@workspace_tool(
    Risk.DANGEROUS,
    Effect.DELETE,
    paths="path",
    does_work_of="delete_path",
    staged=True,
    tags="remove",
    row="Delete {path}",
)
def delete_file(context: ToolContext, path: str, expected_sha256: str = "") -> Deleted:
    """Delete a read or binary file."""
    return Deleted(path=context.workspace.files.delete_file(path, expected_sha256), deleted=True)


def _content(node: Node | None) -> bytes:
    return node.content if node else b""


def _saved(change: FileChange) -> Saved:
    content = _content(change.after)
    return Saved(path=change.path, sha256=digest(content), bytes_written=len(content))


def _grown(change: FileChange) -> Grown:
    total = len(_content(change.after))
    return {**_saved(change), "bytes_written": total - len(_content(change.before)), "total_bytes": total}
