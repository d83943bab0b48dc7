"""How a tool call looks: one lasting line, its live output and its details."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from rich.segment import Segment

from pycoded.app.cells import one_line
from pycoded.app.state import CallEntry
from pycoded.codemode.tool import EXECUTE_CODE
from pycoded.terminal_text import printable, visible
from pycoded.tui import theme
from pycoded.tui.render.diff import DiffRows, count_spans
from pycoded.tui.render.highlight import highlight
from pycoded.tui.render.plain import plain_blocks
from pycoded.tui.render.rows import BLOCK_CHARACTERS, Block, Row, cells_of, flow, shorten, split_lines
from pycoded.workspace.edit.changes import ChangeSet

LIVE_LINES = 5
VALUE_CELLS = 120

_MARKS = {
    "running": Segment("● ", theme.ACCENT),
    "pending": Segment("? ", theme.WARNING + theme.STRONG),
    "done": Segment("✓ ", theme.SUCCESS),
    "failed": Segment("✗ ", theme.ERROR),
    "rejected": Segment("✗ ", theme.WARNING),
    "cancelled": Segment("○ ", theme.MUTED),
}
_FILE_TEXT = ("content", "old_text", "new_text")  # arguments that the diff shows better
_VERDICTS = {"pending": "waiting for approval", "rejected": "rejected", "cancelled": "cancelled"}
_GUTTER = (Segment("  │ ", theme.MUTED),)


def call_summary(entry: CallEntry) -> str:
    """`[name] key: value, …`, printable and on one line."""
    return "".join(_summary(entry)).rstrip()


def call_blocks(entry: CallEntry, is_expanded: bool) -> Iterator[Block]:
    yield CallLine(entry)
    if is_expanded:
        if program := _program(entry):
            yield from _program_blocks(program)
        if entry.changes:
            yield Diff(entry.changes)
        elif not program:
            for key, value in entry.arguments.items():
                text = as_text(value)
                separator = "\n" if "\n" in text else " "
                yield from plain_blocks(f"{key}:{separator}{text}", theme.PLAIN, _GUTTER, visible)
        yield from plain_blocks(entry.output, theme.MUTED, _GUTTER, _printable_output)
    elif entry.status == "running" and entry.output:
        yield LiveOutput(entry.output[-BLOCK_CHARACTERS:])


@dataclass(eq=False)
class CallLine(Block):
    entry: CallEntry

    def render(self, width: int) -> list[Row]:
        mark, (name, arguments) = _MARKS[self.entry.status], _summary(self.entry)
        summary = (Segment(name, theme.STRONG), Segment(arguments.rstrip(), theme.PLAIN))
        room = width - mark.cell_length
        outcome = shorten(tuple(_outcome(self.entry)), max(room - cells_of(summary), room // 2))
        return [Row((mark,), shorten(summary, room - cells_of(outcome)) + outcome)]


@dataclass(eq=False)
class LiveOutput(Block):
    tail: str

    def render(self, width: int) -> list[Row]:
        lines = _printable_output(self.tail).rstrip().split("\n")[-LIVE_LINES:]
        return [Row(_GUTTER, shorten([Segment(line, theme.MUTED)], width - cells_of(_GUTTER))) for line in lines]


@dataclass(eq=False)
class ProgramLines(Block):
    code: str
    continues: bool

    def render(self, width: int) -> list[Row]:
        lines = split_lines(highlight(visible(self.code).removesuffix("\n"), "python"))
        return flow(lines, _GUTTER, width, self.continues)


@dataclass(eq=False)
class Diff(Block):
    changes: ChangeSet

    def render(self, width: int) -> DiffRows:
        return DiffRows(self.changes, width, _GUTTER)


def _program(entry: CallEntry) -> str:
    code = entry.arguments.get("code") if entry.name == EXECUTE_CODE else None
    return code.strip() if isinstance(code, str) else ""


def _program_blocks(program: str) -> Iterator[Block]:
    for part in plain_blocks(program, theme.PLAIN, _GUTTER):
        yield ProgramLines(part.text, part.continues)


def _printable_output(output: str) -> str:
    """A progress bar draws over itself after each carriage return, so only its last state is kept."""
    return printable("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n")))


def _summary(entry: CallEntry) -> tuple[str, str]:
    if program := _program(entry):
        lines = _counted(program.count("\n") + 1, "line")
        return f"[{EXECUTE_CODE}]", f" {lines} of Python · {_counted(entry.steps, 'step')}"
    shown = (key for key in entry.arguments if key not in _FILE_TEXT or "path" not in entry.arguments)
    pairs = (f"{_brief(key)}: {_brief(as_text(entry.arguments[key]))}" for key in shown)
    return f"[{_brief(entry.name)}]", f" {', '.join(pairs)}"


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _brief(text: str) -> str:
    return one_line(text[:BLOCK_CHARACTERS], VALUE_CELLS)


def _outcome(entry: CallEntry) -> Iterator[Segment]:
    changed_lines = entry.changes.line_counts() or entry.saved_lines
    if entry.status in ("done", "pending") and changed_lines:
        yield from count_spans(*changed_lines)
    elif entry.status == "done" and not _program(entry) and (lines := entry.output.strip().count("\n")):
        yield Segment(f" · {lines + 1:,} lines", theme.MUTED)
    if entry.status == "rejected" and changed_lines:
        yield Segment(" · partly applied", theme.WARNING)
    elif verdict := _VERDICTS.get(entry.status):
        yield Segment(f" · {verdict}", theme.WARNING)
    elif entry.was_approved:
        yield Segment(" · approved", theme.MUTED)
    if entry.status == "failed":
        first_line = entry.output.lstrip().partition("\n")[0]
        yield Segment(f" · {_brief(first_line) or 'failed'}", theme.ERROR)
