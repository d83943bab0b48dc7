"""Tools that read and change one path."""

from pycoded.messages import Media, Recap
from pycoded.parsing.media import describe
from pycoded.tools.assistant.results import BODY_BYTES
from pycoded.tools.tool import Effect, Risk, ToolContext, tool
from pycoded.workspace.edit.changes import Edit
from pycoded.workspace.edit.paging import NOT_UTF8, Page

MAX_LINES = 2000


@tool(Risk.SAFE, Effect.READ, paths="path", does_work_of="read_file read_files", staged=True, row="Read {path}")
def read_file(context: ToolContext, path: str, offset: int = 1, max_lines: int = MAX_LINES) -> str:
    """Read a file as "N<TAB>text" lines from line `offset`, up to 30 KB a call; also images, PDFs and notebooks.
    In all tools, paths are relative to the project root."""
    count = max_lines if max_lines > 0 else MAX_LINES  # models send 0 or -1 for "no limit"
    page = context.workspace.files.read(path, offset, count, BODY_BYTES, context.cancelled)
    if isinstance(page, Media):
        context.attach(page)
        context.recap(Recap(detail=describe(page)))
        return f"[{path}: {describe(page)}]"
    if 0 < len(page.lines) < page.total_lines:
        context.recap(Recap(part=f"{page.lines[0]}-{page.lines[-1]}"))
    notes = [page.note, "" if page.is_utf8 else NOT_UTF8]
    if offset > page.total_lines > 0:
        notes.append(f"There is no line {offset}: the file ends at line {page.total_lines}, as follows.")
    return "".join(f"[{note}]\n" for note in notes if note) + _with_how_to_continue(page)


def _with_how_to_continue(page: Page) -> str:
    first, following, total = page.lines.start, page.lines.stop, page.total_lines
    if page.is_cut:
        rest = f"grep it, or read on in a program: workspace.read_file(path, {first}, start_byte={page.next_byte})"
        onward = f" Continue with offset={first + 1}." if first < total else ""
        return f"{page.text}\n[Line {first} of {total} was cut: {rest}.{onward}]"
    if following <= total:
        shown = f"Lines {first}-{following - 1} of {total}; {total - following + 1} more"
        return f"{page.text}[{shown}. Continue with offset={following}.]"
    return page.text or "(empty file)"


@tool(
    Risk.CONFIRM,
    Effect.EDIT,
    paths="path",
    does_work_of="write_file rewrite_file",
    staged=True,
    row="Write/Wrote {path}",
)
def write_file(context: ToolContext, path: str, content: str) -> str:
    """Create a file and its parents, or replace a file you have read in full. Prefer edit_file for changes."""
    change = context.workspace.files.write(path, content)
    assert change.after is not None
    return f"{'Replaced' if change.before else 'Created'} {change.path} ({len(change.after.content)} bytes)."


@tool(
    Risk.CONFIRM,
    Effect.EDIT,
    paths="path",
    does_work_of="edit_file edit_file_batch",
    staged=True,
    unlisted="later_edits",
    row="Edit/Edited {path}",
)
def edit_file(
    context: ToolContext,
    path: str,
    old_text: str,
    new_text: str,
    replace_all: bool = False,
    later_edits: tuple[Edit, ...] = (),
) -> str:
    """Replace literal text that you have seen in a file. old_text must match exactly, indentation included, and
    only once unless replace_all, which needs a read_file first."""
    edits = [Edit(old_text, new_text, replace_all), *later_edits]
    _, count, note = context.workspace.files.edit_all(path, edits, as_shown=True)
    return (f"Edited {path}." if count == 1 else f"Edited {path} in {count} places.") + (f" {note}" if note else "")


@tool(Risk.CONFIRM, Effect.EDIT, paths="path", staged=True, row="Create/Created folder {path}")
def create_directory(context: ToolContext, path: str) -> str:
    """Create a directory and its parents."""
    is_new = context.workspace.files.create_directory(path)
    return f"Created directory {path}." if is_new else f"Directory {path} already exists."


@tool(
    Risk.DANGEROUS,
    Effect.DELETE,
    paths="path",
    does_work_of="delete_path delete_file",
    staged=True,
    row="Delete/Deleted {path}",
)
def delete_path(context: ToolContext, path: str) -> str:
    """Delete a file, a link or an empty directory."""
    return f"Deleted {context.workspace.files.delete(path).kind} {path}."


@tool(
    Risk.CONFIRM,
    Effect.EDIT | Effect.DELETE,
    paths="path destination_path",
    does_work_of="move_file write_file delete_path delete_file",
    staged=True,
    row="Move/Moved {path} to {destination_path}",
)
def move_file(context: ToolContext, path: str, destination_path: str) -> str:
    """Move or rename a file or directory."""
    removal, creation = context.workspace.files.move(path, destination_path)
    return f"Moved {removal.path} to {creation.path}."
