"""The patch language of GPT models: its grammar, and a reader that forgives what has only one meaning.

The screen imports this at start-up, so it stays light. `workspace/edit/patching.py` applies what is read here.
"""

import re
from collections.abc import Iterator

from msgspec import Struct, field

from pycoded.errors import ToolError
from pycoded.patterns import regex

# In Lark's syntax. A provider that takes it lets the model write nothing else.
GRAMMAR = r"""start: "*** Begin Patch\n" (add | delete | update)+ "*** End Patch" "\n"?
add: "*** Add File: " PATH NEW*
delete: "*** Delete File: " PATH
update: "*** Update File: " PATH ("*** Move to: " PATH)? (NEW | OLD)* "*** End of File\n"?
PATH: /.+\n/
NEW: /\+.*\n/
OLD: /((@@| |-).*)?\n/"""

BEGIN = "*** Begin Patch"
_QUOTED_CHARACTERS = 80
_HEADER = regex(r"\*\*\* *(?P<verb>add file|delete file|update file|move to) *:(?P<path>.*)", re.IGNORECASE)
_IN_QUOTES = regex(r"""^(["'`])([^"'`]+)\1$""")
_MARKER = regex(r"\*\*\* *(?P<name>begin patch|end patch|end of file)[ \t*]*", re.IGNORECASE)
_OPENING = regex(r"""\s*(?:```\w*|(?:cd \./? *&& *)?(?:apply_?patch *)?<<-? *['"\\]?(?P<tag>\w+)['"]?)\s*""")
_RANGES = regex(r"-\d+(,\d+)? \+\d+(,\d+)?( *@@)?")
_FILE_LINES = regex(r"--- .+\n\+\+\+ .+\n@@")  # with which a unified diff begins
_NO_NEWLINE = "\\ No newline at end of file"
_FORM = "'*** Add File: PATH', '*** Update File: PATH' or '*** Delete File: PATH'"


class Hunk(Struct):
    anchors: list[str] = field(default_factory=list)  # lines above it, outermost first
    lines: list[tuple[str, str]] = field(default_factory=list)  # each after its sign: " ", "-" or "+"
    is_at_end: bool = False
    has_ranges: bool = False  # it began as in a unified diff, so it may count on line numbers, which we ignore

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]

    @property
    def new(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "-"]


class Section(Struct):
    """What a patch does to one file. An added file's lines are its one hunk."""

    action: str  # "add", "delete" or "update"
    path: str
    destination: str = ""
    hunks: list[Hunk] = field(default_factory=list)
    final_newline: bool | None = None  # None unless the patch says


def paths_in(patch: str) -> list[str]:
    """Every path that it names, even if it is broken."""
    return list(dict.fromkeys(path for _, path in headers_in(patch)))


def headers_in(patch: str) -> Iterator[tuple[str, str]]:
    """Each path, after its verb: add, delete, update or move."""
    return filter(None, map(_header, _lines(patch)))


def parse(patch: str) -> list[Section]:
    """The End marker may be missing, since the calls of a reply that was cut are never run."""
    bodies: list[tuple[Section, list[str]]] = []
    for line in _within_markers(_lines(patch)):
        verb, path = _header(line) or ("", "")
        if verb and not path:
            raise ToolError(f"{line!r} names no path.")
        if verb == "move":
            if not bodies or bodies[-1][0].action != "update" or bodies[-1][0].destination:
                raise ToolError(f"{_quoted(line)} must follow its own '*** Update File: PATH'.")
            bodies[-1][0].destination = path
        elif verb:
            bodies.append((Section(verb, path), []))
        elif bodies:
            bodies[-1][1].append(line)
        elif line.strip():
            raise ToolError(f"Expected {_FORM}, not {_quoted(line)}. Send the patch alone, to the apply_patch tool.")
    if not bodies:
        raise ToolError(f"The patch names no file. After '{BEGIN}', write {_FORM}.")
    for section, body in bodies:
        _read_body(section, body)
    return [section for section, _ in bodies]


def _lines(patch: str) -> list[str]:
    """Only a newline ends a line: a form feed, say, is text. A patch that is indented as a whole is moved back."""
    lines = patch.replace("\r\n", "\n").split("\n")
    first = next((line for line in lines if line.lstrip().startswith("***")), "")
    margin = first[: len(first) - len(first.lstrip())]
    is_indented = margin and all(line.startswith(margin) or not line.strip() for line in lines)
    return [line.removeprefix(margin) for line in lines] if is_indented else lines


def _header(line: str) -> tuple[str, str] | None:
    found = _HEADER.match(line)
    return (found["verb"].split()[0].lower(), _IN_QUOTES.sub(r"\2", found["path"].strip())) if found else None


def _marker(line: str) -> str:
    found = _MARKER.fullmatch(line)
    return found["name"].lower() if found else ""


def _within_markers(lines: list[str]) -> Iterator[str]:
    """Without a heredoc or a fence around it. Several patches in a row are one."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if filled and (opening := _OPENING.fullmatch(lines[filled[0]])):
        is_closed = len(filled) > 1 and lines[filled[-1]].rstrip() == (opening["tag"] or "```")
        lines = lines[filled[0] + 1 : filled[-1] if is_closed else None]
    last = max((index for index, line in enumerate(lines) if line.strip()), default=0)
    if lines and _marker(lines[last].lstrip(" +")) == "end patch":  # written as if it were a line of the last file
        lines[last] = lines[last].lstrip(" +")
    has_begun = has_ended = False
    for line in lines:
        if (marker := _marker(line if has_begun else line.lstrip())) in ("begin patch", "end patch"):
            has_ended = marker == "end patch"
        elif not has_ended:
            yield line
        elif line.strip():
            raise ToolError(f"{_quoted(line)} follows '*** End Patch'. Send the patch alone, to the apply_patch tool.")
        has_begun = has_begun or bool(line.strip())


def _read_body(section: Section, body: list[str]) -> None:
    while body and not body[-1]:  # a gap before the next file
        body.pop()
    if section.action == "delete":
        if stray := next((line for line in body if line.strip() and not line.startswith(("-", "@@"))), None):
            raise ToolError(f"Nothing belongs under '*** Delete File: {section.path}', but {_quoted(stray)} is there.")
    elif section.action == "add":
        _read_added(section, body)
    else:
        _read_hunks(section, body)
        if not (section.hunks or section.destination):
            raise ToolError(f"'*** Update File: {section.path}' has no lines under it.")


def _read_added(section: Section, body: list[str]) -> None:
    section.hunks = [hunk := Hunk()]
    for line in body:
        if line.startswith("+") or not line:
            hunk.lines.append(("+", line[1:]))
        elif line == _NO_NEWLINE:
            section.final_newline = False
        elif _marker(line) != "end of file" and (hunk.lines or not line.startswith("@@")):
            raise ToolError(
                f"Each line of the new file {section.path} must start with +, and {_quoted(line)} does not."
            )


def _read_hunks(section: Section, body: list[str]) -> None:
    hunks = [Hunk()]
    if _FILE_LINES.match("\n".join(body[:3])) and body[1].endswith(section.destination or section.path):
        body = body[2:]
    for line in body:
        hunk = hunks[-1]
        if line.startswith("@@"):
            if any(sign != " " or text for sign, text in hunk.lines):
                hunks.append(hunk := Hunk())
            hunk.lines.clear()
            _read_anchor(hunk, line)
        elif _marker(line) == "end of file":
            hunk.is_at_end = True
        elif line == _NO_NEWLINE and hunk.lines:
            hunk.is_at_end, section.final_newline = True, hunk.lines[-1][0] == "-"
        elif line.startswith("***"):
            raise ToolError(f"{_quoted(line)} is no part of a patch. A file starts with {_FORM}.")
        elif line.startswith((" ", "-", "+")):
            hunk.lines.append((line[0], line[1:]))
        else:  # context that lacks its space, which the file will have to bear out
            hunk.lines.append((" ", line))
    section.hunks = [hunk for hunk in hunks if hunk.lines]


def _read_anchor(hunk: Hunk, line: str) -> None:
    text = line.removeprefix("@@").removeprefix(" ")
    if ranges := _RANGES.match(text):
        hunk.has_ranges, text = True, text[ranges.end() :].removeprefix(" ")
    if (text := text.rstrip().removesuffix("@@").rstrip()) not in ("", "..."):
        hunk.anchors.append(text)


def _quoted(line: str) -> str:
    """A long line is left out, since a credential that is cut in two would escape masking."""
    return repr(line) if len(line) <= _QUOTED_CHARACTERS else f"a line of {len(line):,} characters"
