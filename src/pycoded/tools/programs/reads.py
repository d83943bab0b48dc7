"""Tools that read pages of files."""

from typing import TypedDict

from msgspec import Struct

from pycoded.errors import OutsideError, ToolError
from pycoded.messages import Json
from pycoded.tools.programs.common import BODY_BYTES, check_range, workspace_tool
from pycoded.tools.tool import Effect, Risk, ToolContext
from pycoded.workspace.edit.paging import NOT_UTF8

MAX_LINES = 50_000
MAX_FILES = 8
_KEYS_BYTES = 256  # of one page: its path, hash and counts


class PageRequest(Struct, frozen=True):
    path: str
    start_line: int = 1
    max_lines: int = MAX_LINES


class FilePage(TypedDict):
    path: str
    sha256: str
    total_lines: int
    returned_lines: int
    truncated: bool
    next_line: int | None
    content: str


class _Remarks(TypedDict, total=False):
    """Rare keys that explain themselves. A type apart from FilePage keeps them out of the signature in the prompt."""

    note: str
    next_byte: int


class _RemarkedPage(_Remarks, FilePage):
    pass


class FilePages(TypedDict):
    files: list[Json]


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="read_files",
    staged=True,
    tags="view open text",
    row="Read {path}",
)
def read_file(
    context: ToolContext, path: str, start_line: int = 1, max_lines: int = MAX_LINES, start_byte: int = 0
) -> FilePage:
    """Up to 32 KiB of "N: text" lines; next_line is None at the end."""
    return _read(context, PageRequest(path, start_line, max_lines), BODY_BYTES, start_byte)


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="files.path",
    does_work_of="read_file",
    staged=True,
    tags="view open text batch",
    row="Read {files.path}",
)
def read_files(context: ToolContext, files: list[PageRequest]) -> FilePages:
    """1-8 read_file pages (or path,error) sharing 32 KiB."""
    check_range("The number of files", len(files), MAX_FILES)
    pages: list[Json] = []
    for wanted in files:
        try:
            pages.append(dict(_read(context, wanted, BODY_BYTES // len(files) - _KEYS_BYTES)))
        except OutsideError:
            raise  # so that the user is asked
        except (ToolError, OSError) as error:
            pages.append({"path": wanted.path, "error": str(error)})
    return FilePages(files=pages)


def _read(context: ToolContext, wanted: PageRequest, max_bytes: int, start_byte: int = 0) -> FilePage:
    if wanted.start_line < 1:
        raise ToolError("start_line counts from 1.")
    check_range("max_lines", wanted.max_lines, MAX_LINES)
    files = context.workspace.files
    page = files.read_numbered(
        wanted.path, wanted.start_line, wanted.max_lines, max_bytes, context.cancelled, start_byte
    )
    # A loop over next_line must end, so it passes over the rest of a line that was cut.
    next_line = page.lines.stop + 1 if page.is_cut else page.lines.stop
    has_more = next_line <= page.total_lines
    remarks = _Remarks() if page.is_utf8 else _Remarks(note=NOT_UTF8)
    if page.is_cut:
        cut = f"Line {wanted.start_line} was cut. For more of it, pass next_byte to read_file as start_byte."
        remarks = _Remarks(note=f"{cut} {remarks.get('note', '')}".rstrip(), next_byte=page.next_byte)
    return _RemarkedPage(
        **remarks,
        path=page.path,
        sha256=page.sha256,
        total_lines=page.total_lines,
        returned_lines=len(page.lines),
        truncated=has_more or page.is_cut,
        next_line=next_line if has_more else None,
        content=page.text,
    )
