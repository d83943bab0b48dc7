"""What opens above the prompt: State's dialog, which takes the keys, and plugins' overlays, such as completions."""

from collections.abc import Callable, Sequence

from rich.cells import cell_len, set_cell_size
from textual.events import Key
from textual.strip import Strip

from pycoded.app.cells import one_line, wrap_text
from pycoded.app.questions import Choice, Dialog
from pycoded.app.state import State
from pycoded.errors import PycodedError
from pycoded.extensions.plugin import Overlay
from pycoded.text.terminal_text import visible
from pycoded.tui import theme
from pycoded.tui.early_frame import MARK
from pycoded.tui.panels.panes import DiffPane
from pycoded.tui.panels.rows import FRAME_WIDTH, Rows, framed, line
from pycoded.tui.panels.typing_gate import KeyGate
from pycoded.tui.prompt.box import with_cursor
from pycoded.tui.prompt.editor import Editor

VISIBLE_CHOICES = 10
MAX_FIELD = 4000  # characters
PAUSING = "One moment: keys still go to the prompt"
HAS_DRAFT = "Keys go to the prompt: send or clear your draft to answer"
NEW_LINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")
ENTER_MARK = "↵"
_ROWS_KEPT_FREE = 11  # for the frame, the field, the status bar, the prompt and a little transcript
MAX_OVERLAY_ROWS = 8
OverlaySource = Callable[[Callable[[Overlay], None]], None]  # hands over each overlay that is open


class DialogPanel(Rows):
    def __init__(self, state: State, prompt: Editor, on_pause_end: Callable[[], None]) -> None:
        super().__init__()
        self.gate = KeyGate()
        self._on_pause_end = on_pause_end
        self._is_pausing = False
        self._selected = 0
        self._pane: DiffPane | None = None
        self._state = state
        self._prompt = prompt
        self.dialog: Dialog | None = None
        self._editor = Editor()
        self._open(None)

    @property
    def is_waiting(self) -> bool:
        return bool(self.dialog and self.dialog.is_waiting)

    @property
    def has_keys(self) -> bool:
        """A dialog that opens by itself takes no keys while there is a draft, nor for a moment after it opens."""
        return self.dialog is not None and not (
            self.dialog.is_unasked and (self._prompt.draft.text or self._is_pausing)
        )

    def sync(self) -> None:
        with self._state.lock:  # a wait ends, and the dialog after it opens, in one step
            dialog = self._state.dialog
        if dialog is not self.dialog:
            self._open(dialog)
            if dialog and dialog.is_unasked:
                self.gate.opened()
                self._pause()
            self.redraw()

    def _pause(self) -> None:
        was_pausing, self._is_pausing = self._is_pausing, bool(seconds := self.gate.pause_left)
        if seconds:
            self.set_timer(seconds, self._pause)
        elif was_pausing:
            self.redraw()
            self._on_pause_end()

    def take_key(self, event: Key) -> bool:
        if not (dialog := self._listening(event.key == "escape")):
            return False
        steps = {"up": -1, "down": 1}
        if dialog.gives_way and event.key not in (*steps, "enter", "escape", "ctrl+c"):
            return False
        if event.key in ("escape", "ctrl+c"):
            self._finish(dialog.dismiss)
        elif event.key == "enter" or (event.key == "space" and self._is_on_tick):
            self._enter(dialog)
        elif self._pane and not (event.key in steps and dialog.choices) and self._pane.scroll_by_key(event.key):
            self._error = ""
        elif event.key in steps and self._matches:
            self._selected, self._is_typing = (self._selected + steps[event.key]) % len(self._matches), False
        elif event.key in ("tab", "shift+tab"):
            self._is_typing = dialog.field == "text" and not (self._is_typing and self._matches)
        elif event.key in ("pageup", "pagedown"):
            if len(self._matches) <= VISIBLE_CHOICES:
                return False  # they scroll the transcript
            step = VISIBLE_CHOICES if event.key == "pagedown" else -VISIBLE_CHOICES
            self._selected = min(max(self._selected + step, 0), len(self._matches) - 1)
        elif dialog.field and event.key not in NEW_LINE_KEYS:
            self._edit(dialog, lambda: self._editor.press(event.key, event.character))
        self.redraw()
        return True

    def show_typed_ahead(self, typed: Key | str) -> None:
        """Only its echo. The key or paste itself is kept for what follows the wait."""
        if isinstance(typed, str):
            self._editor.draft.insert(_on_one_line(typed[:MAX_FIELD]))
        elif typed.key in ("enter", *NEW_LINE_KEYS):
            self._editor.draft.insert(ENTER_MARK)
        else:
            self._editor.press(typed.key, typed.character)
        self.redraw()

    def take_paste(self, text: str) -> bool:
        if not (dialog := self._listening()) or dialog.gives_way:
            return False
        if len(self._editor.draft.text) + len(text) > MAX_FIELD:
            self._error = f"Not pasted: this field takes {MAX_FIELD:,} characters"
        elif dialog.field:
            self._edit(dialog, lambda: self._editor.draft.insert(_on_one_line(text)))
        self.redraw()
        return True

    def draw(self, width: int) -> list[Strip]:
        if not (dialog := self.dialog):
            return []
        room, height = max(width - FRAME_WIDTH, 8), max(self.app.size.height - _ROWS_KEPT_FREE, 4)
        choices = self._choice_rows(dialog, room, min(VISIBLE_CHOICES, height // 2 if self._pane else height - 2))
        field = [self._field_row(dialog, room)] if dialog.field or self._editor.draft.text else []
        if not self.has_keys:  # in the field's place, so that nothing invites an answer yet
            field = [line((one_line(PAUSING if self._is_pausing else HAS_DRAFT, room), theme.WARNING))]
        text_height = max(height - len(choices), 1)
        if self._pane:
            text = self._pane.draw(room, text_height)
        else:
            text = [line((row, theme.PLAIN)) for row in wrap_text(dialog.text, room)][:text_height]
        body = [*text, *([line()] if text and (field or choices) else [])]
        body += [*field, *choices] if dialog.field == "filter" else [*choices, *field]
        body += [line((row, theme.ERROR)) for row in wrap_text(self._error, room)[:3]]
        title = one_line(dialog.title.replace("{count}", str(len(self._matches))), room - 2)
        style, keys = theme.ACCENT, _key_help(dialog, bool(self._pane and self._pane.overflows), self._is_on_tick)
        if not self.has_keys:
            style, keys = theme.MUTED, "Esc close"
        return framed(body, width, style, [(title, theme.STRONG)], [(keys, theme.MUTED)])

    @property
    def _is_on_tick(self) -> bool:
        return bool(self._matches and self._matches[self._selected].tick)

    def _open(self, dialog: Dialog | None) -> None:
        if not (self.is_waiting and dialog and dialog.is_waiting):
            self._editor = Editor()
        self.dialog = dialog
        self._matches: Sequence[Choice] = dialog.choices if dialog else ()
        self._selected = dialog.selected if dialog else 0
        self._is_typing = not self._matches
        self._error = ""
        self._pane = DiffPane(dialog.text, dialog.changes) if dialog and dialog.changes is not None else None

    def _listening(self, is_urgent: bool = False) -> Dialog | None:
        self.sync()  # a key may come before the frame that would have shown it
        return self.dialog if self.has_keys or is_urgent else None

    def _edit(self, dialog: Dialog, change: Callable[[], None]) -> None:
        before = self._editor.draft.text
        change()
        if (text := self._editor.draft.text) == before:
            return
        self._error, self._is_typing = "", dialog.field != "filter"
        if dialog.field == "filter":
            wanted, self._selected = text.casefold().split(), 0
            self._matches = [choice for choice in dialog.choices if choice.has_all(wanted)]

    def _enter(self, dialog: Dialog) -> None:
        if self._pane and not self._pane.was_drawn:  # its drawing is put off, so the user has not seen the question
            return
        text = self._editor.draft.text.strip()
        if dialog.field in ("text", "secret") and self._is_typing:
            if dialog.must_be_read and self._pane and not self._pane.was_read:
                self._error = "Read all of it first: PgDn scrolls."
            elif text or dialog.takes_empty:
                self._finish(lambda: dialog.submit(text))
        elif self._is_on_tick:
            self._matches[self._selected].choose()
        elif self._matches:
            self._finish(self._matches[self._selected].choose)
        elif dialog.field == "filter":
            self._finish(dialog.dismiss)

    def _finish(self, callback: Callable[[], object]) -> None:
        assert self.dialog
        try:
            self._state.answer(self.dialog, callback)
        except PycodedError as error:
            self._error = str(error)
        self.sync()

    def _choice_rows(self, dialog: Dialog, room: int, count: int) -> list[Strip]:
        if dialog.field == "filter" and not self._matches:
            return [line(("  Nothing matches", theme.MUTED))]
        top = max(min(self._selected - count // 2, len(self._matches) - count), 0)
        rows, heading = [], ""
        for index, choice in enumerate(self._matches[top : top + count], top):
            is_current = index == self._selected and not self._is_typing and self.has_keys
            style = theme.ACCENT + theme.STRONG if is_current else theme.PLAIN
            if choice.tick and choice.tick.heading != heading:
                heading = choice.tick.heading
                rows.append(line((one_line(heading, room), theme.WARNING)))
            box = "" if not choice.tick else "[x] " if choice.tick.is_on else "[ ] "
            most_rows = 4 if is_current or len(self._matches) < 6 else 1
            *first, last = wrap_text(box + choice.label, room - 2)[:most_rows] or [""]
            detail = one_line(choice.detail, max(room - cell_len(last) - 4, 0))
            for y, text in enumerate([*first, last]):
                mark = MARK if is_current and not y else "  "
                rows.append(line((mark + text, style), (f"  {detail}" if y == len(first) else "", theme.MUTED)))
        return rows

    def _field_row(self, dialog: Dialog, room: int) -> Strip:
        draft, is_active = self._editor.draft, self._is_typing or dialog.field == "filter"
        label = "Filter: " if dialog.field == "filter" else MARK if is_active else "  "
        if not draft.text and not is_active:
            return line((f"{label}{dialog.invitation}", theme.MUTED))
        shown = "•" * len(draft.text) if dialog.field == "secret" else draft.text
        cell = cell_len(visible(shown[: draft.cursor]))
        row = line((visible(shown), theme.PLAIN))
        row = with_cursor(row, cell) if is_active else row
        return Strip.join([line((label, theme.ACCENT)), row.crop(max(cell + len(label) + 2 - room, 0))])


def _on_one_line(text: str) -> str:
    return " ".join(text.strip().splitlines())


def _key_help(dialog: Dialog, scrolls: bool, is_on_tick: bool) -> str:
    keys = {
        "↑↓ choose": dialog.choices,
        "Space tick": is_on_tick,
        "PgUp/PgDn scroll": scrolls,
        "Tab swap": dialog.choices and dialog.field == "text",
        "Enter accept": (dialog.choices or dialog.field) and not is_on_tick,
        "Esc close": True,
    }
    return " · ".join(key for key, applies in keys.items() if applies)


class OverlayPanel(Rows):
    def __init__(self, source: OverlaySource) -> None:
        super().__init__()
        self._source = source

    def draw(self, width: int) -> list[Strip]:
        rows: list[Strip] = []
        height = max(min(MAX_OVERLAY_ROWS, self.app.size.height // 3), 1)
        self._source(lambda overlay: rows.extend(_overlay_rows(overlay, width, height)))
        return rows[: self.app.size.height // 2 + 1]


def _overlay_rows(overlay: Overlay, width: int, height: int) -> list[Strip]:
    room, count, selected = width - FRAME_WIDTH - len(MARK), len(overlay.rows), overlay.selected
    top = max(min((selected or 0) - height // 2, count - height), 0)
    shown = [
        (one_line(label, room * 2 // 3 if description else room), description)
        for label, description in overlay.rows[top : top + height]
    ]
    column = max((cell_len(label) for label, _ in shown), default=0) + 2
    body = []
    for index, (label, description) in enumerate(shown, top):
        mark, style = (MARK, theme.ACCENT + theme.STRONG) if index == selected else (" " * len(MARK), theme.PLAIN)
        about = one_line(description, room - column)
        body.append(line((mark + set_cell_size(label, column), style), (about, theme.MUTED)))
    position = f"{(selected or 0) + 1} of {count}" if count > height else ""
    title, hint = one_line(f"{overlay.title} {position}", room), one_line(overlay.hint, room)
    return framed(body, width, theme.MUTED, [(title, theme.PLAIN)], [(hint, theme.MUTED)])
