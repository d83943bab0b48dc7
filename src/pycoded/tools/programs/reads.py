"""Tools that read pages of files."""

from dataclasses import dataclass
from typing import TypedDict

from pycoded.errors import ToolError
from pycoded.messages import Json
from pycoded.tools.programs.common import BODY_BYTES, check_range, workspace_tool
from pycoded.tools.tool import Risk, ToolContext

MAX_LINES = 50_000
MAX_FILES = 8
_KEYS_BYTES = 256  # of one page: its path, hash and counts


@dataclass(frozen=True)
class Wanted:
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


class FilePages(TypedDict):
    files: list[Json]


@workspace_tool(Risk.SAFE, staged=True, tags="view open text")
def read_file(context: ToolContext, path: str, start_line: int = 1, max_lines: int = MAX_LINES) -> FilePage:
    """Up to 32 KiB of "N: text" lines; next_line is None at the end."""
    return _read(context, Wanted(path, start_line, max_lines), BODY_BYTES)


@workspace_tool(Risk.SAFE, staged=True, tags="view open text batch")
def read_files(context: ToolContext, files: list[Wanted]) -> FilePages:
    """1-8 read_file pages (or path,error) sharing 32 KiB."""
    check_range("The number of files", len(files), MAX_FILES)
    pages: list[Json] = []
    for wanted in files:
        try:
            pages.append(dict(_read(context, wanted, BODY_BYTES // len(files) - _KEYS_BYTES)))
        except (ToolError, OSError) as error:
            pages.append({"path": wanted.path, "error": str(error)})
    return FilePages(files=pages)


def _read(context: ToolContext, wanted: Wanted, max_bytes: int) -> FilePage:
    if wanted.start_line < 1:
        raise ToolError("start_line counts from 1.")
    check_range("max_lines", wanted.max_lines, MAX_LINES)
    files = context.workspace.files
    page = files.read_numbered(wanted.path, wanted.start_line, wanted.max_lines, max_bytes, context.cancelled)
    has_more = page.lines.stop <= page.total_lines
    return FilePage(
        path=page.path,
        sha256=page.sha256,
        total_lines=page.total_lines,
        returned_lines=len(page.lines),
        truncated=has_more,
        next_line=page.lines.stop if has_more else None,
        content=page.text,
    )
