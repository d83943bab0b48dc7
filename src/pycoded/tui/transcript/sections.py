"""A section is one entry as a list of blocks."""

from collections.abc import Callable
from dataclasses import replace

from rich.segment import Segment

from pycoded.tui import theme
from pycoded.tui.entries import CallEntry, Entry, NoticeEntry, ReasoningEntry, ReplyEntry, UserEntry
from pycoded.tui.render.blocks import CODE_BAR
from pycoded.tui.render.calls import call_blocks
from pycoded.tui.render.markdown import Markdown
from pycoded.tui.render.plain import plain_blocks
from pycoded.tui.render.rows import BLOCK_CHARACTERS, Block, Line, Row, shorten
from pycoded.tui.state import State
from pycoded.tui.text import one_line

PREVIEW_CHARACTERS = 300

_USER_BAR = (Segment("▌ ", theme.ACCENT),)
_USER_LABEL = Line(Row((*_USER_BAR, Segment("YOU", theme.ACCENT + theme.STRONG)), None))


class Section:
    def __init__(self, entry: Entry, is_expanded: bool) -> None:
        self.entry = entry
        self.is_expanded = is_expanded
        self.is_stale = True
        self._head: list[Block] = []
        self._body: list[Block] = []  # a growing document's own list, so that it is never copied
        self._document: Markdown | None = None
        self._parts_taken = 0
        self._shown: object = None

    def __len__(self) -> int:
        return len(self._head) + len(self._body)

    def __getitem__(self, index: int) -> Block:
        return self._head[index] if index < len(self._head) else self._body[index - len(self._head)]

    def update(self, state: State) -> None:
        """Catch up with the entry, holding the lock only to copy what is new."""
        self.is_stale = False
        if isinstance(entry := self.entry, ReplyEntry):
            self._body = self._read_parts(state, entry, Markdown)
        elif isinstance(entry, ReasoningEntry):
            with state.lock:
                start = "".join(entry.parts[:PREVIEW_CHARACTERS])[:PREVIEW_CHARACTERS]
            self._head = [_ReasoningLine(start, self.is_expanded)] if start.strip() else []
            self._body = self._read_parts(state, entry, _muted_markdown) if self.is_expanded else []
        else:
            with state.lock:
                copy = replace(entry)
            if (shown := (vars(copy), self.is_expanded)) != self._shown:
                self._shown, self._head = shown, _blocks(copy, self.is_expanded)

    def _read_parts(
        self, state: State, entry: ReplyEntry | ReasoningEntry, new_document: Callable[[], Markdown]
    ) -> list[Block]:
        with state.lock:
            parts = entry.parts[self._parts_taken :]
        self._document = self._document or new_document()
        if parts:
            self._parts_taken += len(parts)
            self._document.feed("".join(parts))
        return self._document.blocks


class _ReasoningLine(Block):
    def __init__(self, start: str, is_expanded: bool) -> None:
        self._mark = "▾ " if is_expanded else "▸ "
        self._text = "Thinking" if is_expanded else f"Thinking: {one_line(start, BLOCK_CHARACTERS)}"

    def render(self, width: int) -> list[Row]:
        body = shorten([Segment(self._text.replace("**", ""), theme.COMMENT)], width - len(self._mark))
        return [Row((Segment(self._mark, theme.MUTED),), body)]


def _muted_markdown() -> Markdown:
    return Markdown(theme.MUTED, f"  {CODE_BAR}")


def _blocks(entry: UserEntry | NoticeEntry | CallEntry, is_expanded: bool) -> list[Block]:
    if isinstance(entry, UserEntry):
        return [_USER_LABEL, *plain_blocks(entry.text, theme.STRONG, _USER_BAR)]
    if isinstance(entry, NoticeEntry):
        return list(plain_blocks(f"--- {entry.text}", theme.LEVELS[entry.level], ()))
    if entry.is_users and entry.status != "running" and not is_expanded:
        _, *output = call_blocks(replace(entry, arguments={}), is_expanded=True)
        return [*call_blocks(entry, is_expanded=False), *output]
    return list(call_blocks(entry, is_expanded))
