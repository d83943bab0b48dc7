"""Tools that list and search."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict, TypeVar

from pycoded.errors import ToolError
from pycoded.text.masking import encodable
from pycoded.tools.programs.common import BODY_BYTES, workspace_tool
from pycoded.tools.tool import Effect, Risk, ToolContext
from pycoded.workspace.edit.paging import NOT_UTF8, PAGE_ROWS, take_rows
from pycoded.workspace.search.scan import OutputMode, Scan

if TYPE_CHECKING:
    from pycoded.workspace.search.grep import LineMatch

T = TypeVar("T")


class Paged(TypedDict):
    truncated: bool
    next_offset: int | None


class Listing(Paged):
    entries: list[str]


class Scanned(Paged):
    scan_truncated: bool
    scanned_entries: int
    skipped_files: int


class FoundFiles(Scanned):
    files: list[str]


class Match(TypedDict):
    path: str
    line: int
    text_truncated: bool
    text: str


class _NotedMatch(Match, total=False):
    """A type apart from Match, so that these rare keys stay out of the signature in the prompt."""

    note: str
    is_context: bool
    count: int


class Matches(Scanned):
    matches: list[Match]


class FoundSymbol(TypedDict):
    name: str
    qualified_name: str
    kind: str
    path: str
    line: int


class Definitions(Scanned):
    parse_errors: int
    unsupported_files: int
    symbols: list[FoundSymbol]


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="list_directory",
    staged=True,
    tags="folder ls",
    row="List files[ in {path}]",
)
def list_files(context: ToolContext, path: str = ".", offset: int = 0) -> Listing:
    """The names in one directory; subdirectories end in /."""
    entries = context.workspace.files.list_directory(path)
    names = (encodable(f"{name}/" if kind == "directory" else name) for name, kind in entries if name != ".git")
    page, shown = _page(names, offset)
    return {**page, "entries": shown}


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    staged=True,
    tags="list search name",
    row="Look for files[ {glob}][ in {path}]",
)
def find_files(
    context: ToolContext, path: str = ".", glob: str = "", offset: int = 0, include_ignored: bool = False
) -> FoundFiles:
    """Root-relative paths, recursively. A glob with / is relative to path, others match names. Scans skip
    git-ignored and dependency folders; 200 results a page."""
    scan = Scan(path, glob, include_ignored, context.cancelled)
    page, shown = _scan_page(context, scan, map(encodable, context.workspace.scanner.files(scan)), offset)
    return {**page, "files": shown}


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="grep",
    staged=True,
    tags="find text string",
    row="Search for {query}[ in {path}]",
)
def search_files(
    context: ToolContext, query: str, path: str = ".", glob: str = "", offset: int = 0, include_ignored: bool = False
) -> Matches:
    """Literal text within a line."""
    if not query or "\n" in query:
        raise ToolError("query must be one line of text, and not empty.")
    scan = Scan(path, glob, include_ignored, context.cancelled)
    return _matches(context, scan, context.workspace.grep(scan, re.escape(query)), offset)


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="search_files",
    staged=True,
    tags="search find text references",
    row="Search for {pattern}[ in {path}]",
)
def grep(
    context: ToolContext,
    pattern: str,
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    offset: int = 0,
    include_ignored: bool = False,
    context_lines: int = 0,
    output_mode: OutputMode = "content",
) -> Matches:
    """RE2 regex by line (no look-around). Context rows have is_context; other modes give a row a file (+count)."""
    scan = Scan(path, glob, include_ignored, context.cancelled)
    found = context.workspace.grep(
        scan, pattern, ignore_case=ignore_case, context_lines=context_lines, output_mode=output_mode
    )
    return _matches(context, scan, found, offset)


@workspace_tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    staged=True,
    tags="search find class function method outline",
    row="Look for symbols[ {query}][ in {path}]",
)
def symbols(
    context: ToolContext,
    query: str = "",
    path: str = ".",
    glob: str = "",
    offset: int = 0,
    include_ignored: bool = False,
) -> Definitions:
    """Definitions whose qualified_name contains query (Python, Ruby, JS/TS, Go, Rust, Java, Kotlin, C/C++/C#, Swift,
    PHP, shell)."""
    from pycoded.workspace.search.symbols.finder import SymbolSearch

    scan = Scan(path, glob, include_ignored, context.cancelled)
    found = SymbolSearch(context.workspace.scanner, scan, query)
    rows = (
        FoundSymbol(name=s.name, qualified_name=s.qualified_name, kind=s.kind, path=encodable(s.path), line=s.line)
        for s in found
    )
    page, shown = _scan_page(context, scan, rows, offset)
    return {**page, "parse_errors": found.parse_errors, "unsupported_files": found.unsupported_files, "symbols": shown}


def _matches(context: ToolContext, scan: Scan, found: "Iterable[LineMatch]", offset: int) -> Matches:
    page, shown = _scan_page(context, scan, map(_row, found), offset)
    return {**page, "matches": shown}


def _row(found: "LineMatch") -> Match:
    row = _NotedMatch(path=encodable(found.path), line=found.line, text_truncated=found.is_cut, text=found.text)
    if not found.is_utf8:
        row["note"] = NOT_UTF8
    if found.is_context:
        row["is_context"] = True
    if found.lines_in_file:
        row["count"] = found.lines_in_file
    return row


def _page(rows: Iterable[T], offset: int) -> tuple[Paged, list[T]]:
    shown, more = take_rows(rows, offset, _json_bytes, PAGE_ROWS, BODY_BYTES)
    return Paged(truncated=more is not None, next_offset=more), shown


def _json_bytes(row: object) -> int:
    return len(json.dumps(row, ensure_ascii=False).encode()) + 1


def _scan_page(context: ToolContext, scan: Scan, rows: Iterable[T], offset: int) -> tuple[Scanned, list[T]]:
    """`rows` must be lazy: the scan happens as they are taken."""
    staging = context.workspace.staging
    listed = staging.entries_listed
    page, shown = _page(rows, offset)
    return {
        **page,
        "scan_truncated": scan.is_truncated,
        "scanned_entries": staging.entries_listed - listed,
        "skipped_files": scan.skipped + len(scan.withheld),
    }, shown
