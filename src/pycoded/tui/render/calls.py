"""How a tool call looks: its row, the few lines that stay under it, and its details."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style

from pycoded.app.state import CallEntry, Subagent
from pycoded.app.words.calls import (
    VERDICTS,
    Progress,
    brief,
    changed_lines_of,
    full_subject_of,
    has_failed,
    last_drawn,
    notes_of,
    program_of,
    refusal_of,
    subject_of,
    verb_of,
    wording_of,
)
from pycoded.messages import STDERR_HEADING, STOPPED_EARLY, DiffStart, Step
from pycoded.text.terminal_text import printable, visible, with_tabs
from pycoded.tui import theme
from pycoded.tui.render.diff import DiffLayout, DiffRows, count_spans
from pycoded.tui.render.diff_line import margin, painted
from pycoded.tui.render.highlight import highlight, language_of
from pycoded.tui.render.plain import plain_blocks
from pycoded.tui.render.receipt import TONES
from pycoded.tui.render.rows import BLOCK_CHARACTERS, Block, Row, Spans, cells_of, flow, shorten, split_lines
from pycoded.wording import as_text, counted

LIVE_LINES = 5
LAST_LINES = 3
LAST_LINES_OF_FAILURE = 6
FOLDED_SUBJECTS = 6  # for each verb

_MARKS = {
    "running": Segment("● ", theme.ACCENT),
    "pending": Segment("? ", theme.WARNING + theme.STRONG),
    "done": Segment("✓ ", theme.SUCCESS),
    "failed": Segment("✗ ", theme.ERROR),
    "rejected": Segment("✗ ", theme.WARNING),
    "cancelled": Segment("○ ", theme.MUTED),
}
_GUTTER = (Segment("  │ ", theme.MUTED),)
_USERS_GUTTER = (Segment("  ▌ ", theme.ACCENT),)


def call_blocks(entry: CallEntry, is_expanded: bool) -> Iterator[Block]:
    yield CallLine(entry)
    recap = entry.recap
    if is_expanded:
        yield from _details(entry)
    elif entry.status == "running" and recap.seconds is None:
        yield LastLines([_lines_of(entry.output)], LIVE_LINES)
    elif entry.is_users:  # the row has the status, with which the report of a failure begins
        yield from _output_blocks(entry.output.partition("\n")[2] if recap.failure else entry.output)
    elif recap.footer is not None and entry.status != "failed":
        yield LastLines(_streams(entry.output, recap.footer), LAST_LINES_OF_FAILURE if recap.failure else LAST_LINES)
    elif recap.last_steps and not entry.is_corrected:
        yield LastSteps(recap.last_steps)
    if recap.diff and not is_expanded:
        yield FirstChanges(recap.diff, is_named=wording_of(entry).kind != "change" or ", " in subject_of(entry))
    for said in recap.said:
        yield from plain_blocks(said, theme.STRONG, _USERS_GUTTER, with_tabs)


def subagent_blocks(entry: CallEntry, subagent: Subagent, progress: Progress, is_expanded: bool) -> Iterator[Block]:
    """What comes before its transcript."""
    yield SubagentLine(entry, subagent.name, progress)
    if is_expanded:
        yield from plain_blocks(f"model: {subagent.model}\ntask: {_task_of(entry)}", theme.PLAIN, _GUTTER, with_tabs)
        if entry.status == "failed":  # any other result is in the transcript
            yield from _output_blocks(entry.output)


@dataclass(eq=False)
class SubagentLine(Block):
    """The tokens keep their place at any width. The task and the latest step share the rest."""

    entry: CallEntry
    name: str
    progress: Progress

    def render(self, width: int) -> list[Row]:
        entry, progress, mark = self.entry, self.progress, _MARKS[self.entry.status]
        tokens = _noted(f"{progress.tokens:,} tokens" if progress.tokens else "", theme.MUTED)
        if entry.status == "running":
            state = _noted(progress.step, theme.ACCENT)
        else:
            failure = refusal_of(entry).removeprefix(STOPPED_EARLY) if entry.status == "failed" else ""
            verdict = VERDICTS.get(entry.status)
            state = (
                *(count_spans(*progress.changed_lines) if progress.changed_lines else ()),
                *_noted(verdict or failure, theme.WARNING if verdict else theme.ERROR),
                *_noted(counted(progress.calls, "call") if progress.calls and not verdict else "", theme.MUTED),
            )
        room = width - mark.cell_length
        spans = _share(_phrase(brief(self.name), brief(_task_of(entry))), state, max(room - cells_of(tokens), 0))
        return [Row((mark,), shorten((*spans, *tokens), room))]


@dataclass(eq=False)
class CallLine(Block):
    entry: CallEntry

    def render(self, width: int) -> list[Row]:
        entry = self.entry
        mark = _MARKS["failed" if has_failed(entry) else entry.status]
        summary = _phrase(verb_of(entry), full_subject_of(entry))
        spans = (mark, *_share(summary, tuple(_outcome(entry)), width - mark.cell_length))
        if entry.is_corrected:
            spans = tuple(Segment(span.text, theme.MUTED) for span in spans)
        return [Row(spans[:1], spans[1:])]


@dataclass(eq=False)
class FoldLine(Block):
    """A run of reads and searches. It names as many of their subjects as fit."""

    entries: Sequence[CallEntry]
    is_open: bool

    def render(self, width: int) -> list[Row]:
        is_running = any(entry.status == "running" for entry in self.entries)
        mark = Segment("▾ ", theme.MUTED) if self.is_open else _MARKS["running" if is_running else "done"]
        subjects: dict[str, dict[str, None]] = {}
        for entry in self.entries:
            verb, lead, subject = _parted(entry)
            subjects.setdefault(f"{verb} {lead}", {})[subject] = None
        for count in range(FOLDED_SUBJECTS, 0, -1):
            spans = tuple(span for start, each in subjects.items() for span in _listing(start, list(each), count))[1:]
            if cells_of(spans) <= width - mark.cell_length:
                break
        return [Row((mark,), shorten(spans, width - mark.cell_length))]


class LastLines(Block):
    def __init__(self, streams: Sequence[Sequence[str]], count: int) -> None:
        """The streams share the room, since either may end with the verdict."""
        self._lines: list[str] = []
        for left, lines in zip(range(len(streams), 0, -1), streams, strict=True):
            room = count - len(self._lines)
            later = sum(map(len, streams[len(streams) - left + 1 :]))
            self._lines += lines[-max(room - later, room // left) :]

    def render(self, width: int) -> list[Row]:
        return [_cut_row(_GUTTER, [Segment(line, theme.MUTED)], width) for line in self._lines]


@dataclass(eq=False)
class LastSteps(Block):
    steps: Sequence[Step]

    def render(self, width: int) -> list[Row]:
        room = width - cells_of(_GUTTER)
        return [
            Row(
                _GUTTER,
                _share([Segment(brief(step.text), theme.MUTED)], _noted(brief(step.failure), theme.ERROR), room),
            )
            for step in self.steps
        ]


@dataclass(eq=False)
class FirstChanges(Block):
    diff: DiffStart
    is_named: bool  # the row above does not say which file it is

    def render(self, width: int) -> list[Row]:
        lines = [(sign, number, visible(text)) for sign, number, text in self.diff.lines]
        digits = len(str(max((number for _, number, _ in lines), default=0)))
        sides = {sign: [text for each, _, text in lines if each == sign] for sign in "+-"}
        rows = [_cut_row(_GUTTER, [Segment(brief(self.diff.path), theme.STRONG)], width)] if self.is_named else []
        kept = "\n".join(text for sign, _, text in lines if sign != "-")
        coloured = iter(split_lines(highlight(kept, language_of(self.diff.path))))
        for sign, number, text in lines:
            syntax = [Segment(text)] if sign == "-" else next(coloured)
            opposites = sides["-" if sign == "+" else "+"] if sign in sides else []
            gutter = (*_GUTTER, *margin(sign, f"{number:>{digits}}", sign))
            rows.append(_cut_row(gutter, painted(sign, syntax, sides.get(sign, []), opposites), width))
        if more := self.diff.more:
            rows.append(_cut_row(_GUTTER, [Segment(f"… {counted(more, 'more changed line')}", theme.MUTED)], width))
        return rows


@dataclass(eq=False)
class ProgramLines(Block):
    code: str
    continues: bool

    def render(self, width: int) -> list[Row]:
        lines = split_lines(highlight(visible(self.code).removesuffix("\n"), "python"))
        return flow(lines, _GUTTER, width, self.continues)


@dataclass(eq=False)
class Diff(Block):
    layout: DiffLayout

    def render(self, width: int) -> DiffRows:
        return self.layout.rows(width)


def _task_of(entry: CallEntry) -> str:
    return as_text(entry.arguments.get("prompt", "")).strip()


def _details(entry: CallEntry) -> Iterator[Block]:
    program = program_of(entry)
    for part in plain_blocks(program, theme.PLAIN, _GUTTER):
        yield ProgramLines(part.text, part.continues)
    if not program and not (entry.changes and wording_of(entry).kind != "command"):
        for key, value in entry.arguments.items():
            text = as_text(value)
            separator = "\n" if "\n" in text else " "
            yield from plain_blocks(f"{key}:{separator}{text}", theme.PLAIN, _GUTTER, visible)
    if entry.changes:
        yield Diff(DiffLayout(entry.changes, _GUTTER))
    yield from _output_blocks(entry.output)


def _output_blocks(output: str) -> Iterator[Block]:
    return plain_blocks(output, theme.MUTED, _GUTTER, lambda text: with_tabs(last_drawn(text)))


def _lines_of(output: str) -> list[str]:
    """Of its end, without the blank ones."""
    last = output.rstrip().rsplit("\n", 4 * LAST_LINES_OF_FAILURE)[-4 * LAST_LINES_OF_FAILURE :]
    lines = (printable(last_drawn(line)[:BLOCK_CHARACTERS]).rstrip() for line in last)
    return list(filter(None, lines))


def _streams(result: str, footer: int) -> list[list[str]]:
    output = f"\n{result}".rsplit("\n", footer)[0]
    return [lines for stream in output.rsplit(f"\n{STDERR_HEADING}\n", 1) if (lines := _lines_of(stream))]


def _cut_row(gutter: Spans, spans: Sequence[Segment], width: int) -> Row:
    return Row(gutter, shorten(spans, width - cells_of(gutter)))


def _share(summary: Sequence[Segment], outcome: Spans, room: int) -> Spans:
    """The outcome may take half of the room from a long summary."""
    outcome = shorten(outcome, max(room - cells_of(tuple(summary)), room // 2))
    return *shorten(summary, room - cells_of(outcome)), *outcome


def _noted(text: str | None, style: Style) -> Spans:
    return (Segment(" · ", theme.MUTED), Segment(text, style)) if text else ()


def _phrase(verb: str, subject: str) -> Spans:
    return Segment(verb, theme.STRONG), Segment(f" {subject}".rstrip(), theme.PLAIN)


def _parted(entry: CallEntry) -> tuple[str, str, str]:
    """The verb, the words that all subjects of this tool begin with, and the rest of this one."""
    wording, subject = wording_of(entry), subject_of(entry)
    lead = wording.subject.partition("{")[0].partition("[")[0].strip()
    return brief(wording.past or wording.verb or entry.name), lead, subject.removeprefix(lead).strip()


def _listing(start: str, subjects: Sequence[str], count: int) -> Spans:
    verb, _, lead = start.partition(" ")
    named = list(filter(None, subjects))
    rest = (Segment(f" and {len(named) - count:,} more", theme.MUTED),) if len(named) > count else ()
    return Segment(" · ", theme.MUTED), *_phrase(verb, f"{lead} {', '.join(named[:count])}".strip()), *rest


def _outcome(entry: CallEntry) -> Iterator[Segment]:
    if entry.status in ("done", "pending") and (changed_lines := changed_lines_of(entry)):
        yield from count_spans(*changed_lines)
    for text, tone in notes_of(entry):
        yield from _noted(text, TONES[tone])
