"""Tools that list and search."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from pycoded.tools.assistant.results import page_of, withheld_note
from pycoded.tools.tool import Effect, Risk, ToolContext, tool
from pycoded.wording import counted
from pycoded.workspace.edit.paging import PAGE_ROWS
from pycoded.workspace.search.scan import SCAN_SECONDS, OutputMode, Scan

if TYPE_CHECKING:
    from pycoded.workspace.search.grep import LineMatch

LISTING_ROWS = 1000
ROWS_WITH_CONTEXT = 600
HIDDEN_NAMES = frozenset(
    {".git", ".venv", "__pycache__", "node_modules", ".bundle", ".cache", ".yardoc"}
    | {"tmp", "log", "coverage", "pkg", "dist", "build"}
)
_NO_MATCHES = "(no matches)"


@tool(Risk.SAFE, Effect.READ, paths="path", does_work_of="list_files", staged=True, row="List/Listed files[ in {path}]")
def list_directory(context: ToolContext, path: str = ".", include_hidden: bool = False, offset: int = 0) -> str:
    """List one directory. include_hidden adds .git, dependency, cache and build folders."""
    entries = context.workspace.files.list_directory(path)
    names = HIDDEN_NAMES | {"bundle"} if PurePosixPath(path).name == "vendor" else HIDDEN_NAMES
    hidden = [] if include_hidden else [name for name, kind in entries if name in names and kind == "directory"]
    rows = (f"{'dir' if kind == 'directory' else kind}  {name}" for name, kind in entries if name not in hidden)
    listing = page_of(context, rows, offset, "entry entries", "" if hidden else "(empty directory)", LISTING_ROWS)
    return f"{listing}\n[Hidden: {', '.join(hidden)}]".lstrip() if hidden else listing


@tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="grep search_files",
    staged=True,
    row="Search/Searched for {pattern}[ in {path}][ ({glob})]",
    unlisted="head_limit",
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
    head_limit: int = 0,
) -> str:
    """Search file contents by line with an RE2 regex (no look-around); gives path:line:text. glob is as
    in find_files. Skips git-ignored and dependency folders unless include_ignored or path is inside one."""
    scan = Scan(path, glob, include_ignored, context.cancelled)
    found = context.workspace.grep(
        scan, pattern, ignore_case=ignore_case, context_lines=context_lines, output_mode=output_mode
    )
    if output_mode == "content" and context.workspace.project.outputs.holds(path):
        found = (match._replace(path="") for match in found)  # on each row, its long path would cost more than the text
    most = ROWS_WITH_CONTEXT if output_mode == "content" and context_lines > 0 else PAGE_ROWS
    most = min(head_limit, most) if head_limit > 0 else most
    if output_mode == "count":
        page = _counts(context, list(found), offset, most)
    elif output_mode == "files_with_matches":
        page = page_of(context, (match.path for match in found), offset, "file files", _NO_MATCHES, most)
    elif context_lines > 0:
        page = page_of(context, _in_groups(found), offset, "line lines", _NO_MATCHES, most)
    else:
        page = page_of(context, map(_row, found), offset, "match matches", _NO_MATCHES, most)
    return page + _limits(scan)


@tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="find_files",
    staged=True,
    row="Look/Looked for files[ {glob}][ in {path}]",
)
def find_files(
    context: ToolContext, glob: str = "", path: str = ".", offset: int = 0, include_ignored: bool = False
) -> str:
    """List files under path, recursively. A glob without / (*.{js,ts}) matches names at any depth; with /
    (src/**/*.py) it is relative to path. Skips what grep skips."""
    scan = Scan(path, glob, include_ignored, context.cancelled)
    return page_of(context, context.workspace.scanner.files(scan), offset, "file files", "(no files)") + _limits(scan)


@tool(
    Risk.SAFE,
    Effect.READ,
    paths="path",
    does_work_of="symbols",
    staged=True,
    row="Look/Looked for symbols[ {query}][ in {path}]",
)
def symbols(context: ToolContext, query: str = "", path: str = ".", offset: int = 0) -> str:
    """Find definitions whose name (Class.method) contains query, in Python, JS/TS, Go, Rust, Java, Kotlin, C/C++/C#,
    Swift, Ruby, PHP, shell."""
    from pycoded.workspace.search.symbols.finder import SymbolSearch

    scan = Scan(path, cancelled=context.cancelled)
    found = SymbolSearch(context.workspace.scanner, scan, query)
    rows = (f"{s.path}:{s.line}:{s.kind} {s.qualified_name}" for s in found)
    page = page_of(context, rows, offset, "symbol symbols", "(no symbols)")
    counts = {
        "with syntax that the parser could not follow": found.parse_errors,
        "in languages that this tool does not read": found.unsupported_files,
        "too large or unreadable": scan.skipped - found.parse_errors - found.unsupported_files,
    }
    gaps = "; ".join(f"{counted(count, 'file')} {why}" for why, count in counts.items() if count)
    note = f"\n[Definitions may be missing from {gaps}. If you expected more, use grep.]" if gaps else ""
    return page + note + _truncation(scan)


def _counts(context: ToolContext, files: "list[LineMatch]", offset: int, most: int) -> str:
    rows = (f"{each.path}:{each.lines_in_file}" for each in files)
    page = page_of(context, rows, offset, "file files", _NO_MATCHES, most)
    total = sum(each.lines_in_file for each in files)
    return f"{page}\n[{total} matching lines in {len(files)} files]" if len(files) > 1 else page


def _in_groups(lines: "Iterable[LineMatch]") -> Iterator[str]:
    """As grep prints them, with `--` wherever lines are left out."""
    following = None
    for line in lines:
        yield _row(line) if following in (None, (line.path, line.line)) else f"--\n{_row(line)}"
        following = line.path, line.line + 1


def _row(match: "LineMatch") -> str:
    notes = (" [line cut]" if match.is_cut else "") + ("" if match.is_utf8 else " [not UTF-8]")
    mark = "-" if match.is_context else ":"
    return f"{match.path and match.path + mark}{match.line}{mark}{match.text}{notes}"


def _limits(scan: Scan) -> str:
    skipped = f"\n[Skipped as binary or unreadable: {scan.skipped}]" if scan.skipped else ""
    return skipped + withheld_note(scan.withheld) + _truncation(scan)


def _truncation(scan: Scan) -> str:
    stopped = f"\n[scan_truncated: stopped after {SCAN_SECONDS:g} s, so more may exist. Narrow path or glob.]"
    return stopped if scan.is_truncated else ""
