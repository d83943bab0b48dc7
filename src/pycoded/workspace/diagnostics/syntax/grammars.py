"""The syntax error that an edit adds, by tree-sitter.

A grammar also fails on valid code: macros, and syntax newer than itself. So its word alone counts only if it is one of
the complete ones, and it read the whole file before. Otherwise something else must bear it out.
"""

import re
from collections.abc import Iterator
from itertools import islice

from tree_sitter import Node

from pycoded.workspace.diagnostics.syntax.brackets import marks_by_lexer, marks_in_tree, suspects
from pycoded.workspace.diagnostics.syntax.kinds import Fault
from pycoded.workspace.diagnostics.syntax.trees import errors_in
from pycoded.workspace.edit.diffs import diff_hunks
from pycoded.workspace.search.symbols.languages import Language
from pycoded.workspace.search.symbols.parsing import parse

MAX_SUSPECTS = 200
MAX_MENDS = 3  # each is another parse
# For each complete grammar, the valid syntax that it is known to lack.
_GAPS = {
    "go": r"\bnew\(|^func \(.*\) \w+\[",
    "java": r"\bimport module\b|\bcase .*[\w>]\.\w+\(|\b(this|super)\(|\b_\b|@\w+ *\.\.\.",
    "php": r"\|>|\(void\)|\bclone\(|\(set\)",
    "ruby": r"^\s*(&&|\|\||and\b|or\b)",
    "rust": r"\bsafe |\bunsafe\(|\bmacro\b|\bconst (trait|impl)\b|[~$]|\[const\]|\bgen\b|\bbox\b|\bbecome\b|\btry!",
}
_LEXERS = {"c_sharp": "csharp", "javascript": "jsx", "typescript": "tsx"}
_LEFTOVER = re.compile(r"^(<{7}|>{7}|```|@@ -\d)", re.MULTILINE)
_NO_VALUE = re.compile(r"(?<=[\w\])] )= *[;,)]")
_ODD_QUOTE = re.compile(
    r"""^(?:[^"'\n]|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')*+(["'])(.*?)[,;)\]]*$""", re.MULTILINE
)
_CLOSING_LINES = {
    "ruby": re.compile(rb"^[ \t]*(end)$", re.MULTILINE),
    "bash": re.compile(rb"^[ \t]*(fi|done|esac|\})$", re.MULTILINE),
}
_STATEMENT_HOLDERS = ("program", "command_name")
_NEED_SEMICOLONS = ("c", "cpp", "c_sharp", "java", "php", "rust")
_MACRO = re.compile(r"\b(?:[A-Z][A-Z\d_]{2,}|_\w+)\b|^\s*#")
_OTHER_SHELL = re.compile(r"#!.*\b(zsh|ksh|fish|t?csh|bats)\b")


def added_fault(language: Language, before: str, after: str) -> Fault | None:
    root = parse(language, source := after.encode())
    name = language.module.removeprefix("tree_sitter_")
    if _OTHER_SHELL.match(after):
        return None
    if not root.has_error:
        fault = _stray_closer(name, root, after)
        if not fault or _stray_closer(name, parse(language, before.encode()), before):
            return None
        return fault
    old_root = parse(language, before.encode())
    if fault := _leftover(root, after, before) or _open_string(language, after, before):
        return fault
    errors = [] if old_root.has_error else errors_in(root)
    if faults := _brackets(language, name, root, after, before, bool(errors)):
        missing = [_described(each, source) for each in errors if each.is_missing]
        return _nearest_the_edit([*faults, *missing], before, after)
    if not errors:
        return None
    if name != "bash" and (fault := _separator(language, name, errors[0], after) or _no_value(root, after)):
        return fault
    if name not in _GAPS or any(re.search(_GAPS[name], line) for each in errors for line in _lines_of(each, after)):
        return None
    return _nearest_the_edit([_described(each, source) for each in errors], before, after)


def _nearest_the_edit(faults: list[Fault], before: str, after: str) -> Fault:
    hunks = diff_hunks(before.encode(), after.encode())
    edited = [row + 1 for hunk in hunks for row in (hunk.new.start, hunk.new.stop - 1)]

    def distance(fault: Fault) -> int:
        is_within = any(fault.line - 1 in hunk.new for hunk in hunks)
        return 0 if is_within else min((abs(fault.line - line) for line in edited), default=0)

    return min(faults[:MAX_SUSPECTS], key=distance)


def _leftover(root: Node, after: str, before: str) -> Fault | None:
    """A line of a merge conflict, a patch or Markdown's fence, outside strings and comments."""
    for found in () if _LEFTOVER.search(before) else _LEFTOVER.finditer(after):
        if _is_code(root, after, found.start()):
            return Fault.at(after, found.start(), f"unexpected '{found[0]}'")
    return None


def _open_string(language: Language, after: str, before: str) -> Fault | None:
    """A new line whose one lack is the quote that ends its last string."""
    old_lines = set(before.split("\n"))
    odd = (found for found in _ODD_QUOTE.finditer(after) if found[0] not in old_lines)
    for found in islice(odd, MAX_MENDS):
        mended = after[: found.end(2)] + found[1] + after[found.end(2) :]
        if not parse(language, mended.encode()).has_error:
            return Fault.at(after, found.start(1), "this string is never closed")
    return None


def _stray_closer(name: str, root: Node, text: str) -> Fault | None:
    """These two grammars take a keyword that closes nothing for the name of a command."""
    source = text.encode()
    for found in _CLOSING_LINES[name].finditer(source) if name in _CLOSING_LINES else ():
        node = root.descendant_for_byte_range(*found.span(1))
        if node and node.parent and node.type in ("identifier", "word") and node.parent.type in _STATEMENT_HOLDERS:
            return Fault(node.start_point.row + 1, node.start_point.column + 1, f"'{found[1].decode()}' closes nothing")
    return None


def _no_value(root: Node, text: str) -> Fault | None:
    places = (found.start() for found in _NO_VALUE.finditer(text) if _is_code(root, text, found.start()))
    return next((Fault.at(text, index, "expected a value after '='") for index in places), None)


def _is_code(root: Node, text: str, index: int) -> bool:
    start = len(text[:index].encode())
    node = root.descendant_for_byte_range(start, start + 1)
    return node is not None and not re.search("string|comment|heredoc|text|preproc_arg|regex|str_", node.type)


def _brackets(language: Language, name: str, root: Node, after: str, before: str, was_clean: bool) -> list[Fault]:
    """Tree-sitter must find that the brackets no longer pair up, and a lexer or else a plain count must agree."""
    source = after.encode()
    if not (by_tree := suspects(source.decode("latin-1"), marks_in_tree(name, root, source))):
        return []
    lexer = "typescript" if language.loader == "language_typescript" else _LEXERS.get(name, name)
    if not suspects(before, marks_by_lexer(lexer, before)):
        return suspects(after, marks_by_lexer(lexer, after))
    return by_tree if was_clean and _surplus(before) != _surplus(after) else []


def _surplus(text: str) -> list[int]:
    return [text.count(opener) - text.count(closer) for opener, closer in ("()", "[]", "{}")]


def _separator(language: Language, name: str, error: Node, text: str) -> Fault | None:
    """A comma or semicolon that is all that the file lacks, at the end of a line near the error."""
    lines = text.split("\n")

    def is_mended(row: int, separator: str) -> bool:
        mended = "\n".join([*lines[:row], lines[row] + separator, *lines[row + 1 :]])
        return not parse(language, mended.encode()).has_error

    for row in _rows_around(error, lines):
        if name in ("c", "cpp") and _may_be_macro(lines, row):
            continue
        if is_mended(row, ";"):  # where a line's end does as well, it is the grammar that failed to see one
            return Fault(row + 1, len(lines[row]) + 1, "expected ';'") if name in _NEED_SEMICOLONS else None
        if is_mended(row, ","):
            return Fault(row + 1, len(lines[row]) + 1, "expected ','")
    return None


def _may_be_macro(lines: list[str], row: int) -> bool:
    """By its name, or since it is outside any function, or heads a block as a loop does."""
    line, following = lines[row], next(filter(str.strip, lines[row + 1 :]), "")
    indent, next_indent = (len(each.expandtabs()) - len(each.expandtabs().lstrip()) for each in (line, following))
    heads_block = next_indent > indent or following.lstrip().startswith("{")
    return not indent or heads_block or bool(_MACRO.search(line) or _MACRO.search(following))


def _rows_around(error: Node, lines: list[str]) -> Iterator[int]:
    first = error.start_point.row
    previous = next((row for row in range(first - 1, -1, -1) if lines[row].strip()), first)
    rows = dict.fromkeys((previous, first, error.end_point.row))
    return (row for row in rows if re.search(r"""[\w)\]}"'`]\s*$""", lines[row]))


def _lines_of(error: Node, text: str) -> list[str]:
    return text.split("\n")[error.start_point.row : error.end_point.row + 1]


def _described(error: Node, source: bytes) -> Fault:
    read = source[: error.start_byte].decode(errors="replace")
    if error.is_missing:
        return Fault.at(read, len(read), f"expected {error.type}" if error.is_named else f"expected '{error.type}'")
    if error.start_point.row < error.end_point.row:
        return Fault.at(read, len(read), f"invalid syntax between here and line {error.end_point.row + 1}")
    return Fault.at(read, len(read), "invalid syntax")
