"""The question that a waiting call puts to the user, or the review that they opened, as it is drawn."""

from collections.abc import Callable, Iterable
from typing import Literal

from rich.cells import cell_len
from rich.style import Style
from textual.strip import Strip

from pycoded.agent.permissions.approval import Approval, RuntimeMode
from pycoded.app.cells import one_line, wrap
from pycoded.app.words.answers import CAUTION, VERBS, Answer, further_answers, is_of_work, what_is_asked
from pycoded.tools.tool import Risk
from pycoded.tui import theme
from pycoded.tui.panels.comments import Comments
from pycoded.tui.panels.file_list import FileList
from pycoded.tui.panels.panes import ALARM, STEP_ROWS, ArgumentLines, Scroller, prose_rows
from pycoded.tui.panels.picker import HunkPicker
from pycoded.tui.panels.rows import FRAME_HEIGHT, FRAME_WIDTH, Rows, StyledText, framed, line, spread
from pycoded.tui.render.diff import ERROR_MARK, DiffLayout, DiffLines, off_the_diff
from pycoded.wording import counted
from pycoded.workspace.diagnostics.source import Finding
from pycoded.workspace.edit.changes import ChangeSet
from pycoded.workspace.edit.selection import ChangePart, Selection

Readiness = Literal["waiting", "behind draft", "behind dialog", "ready", "answering", "giving reason", "commenting"]
_KEY = theme.ACCENT + theme.STRONG
_CAUTION = f" · {CAUTION}"
_FURTHER_KEYS = {Answer.APPROVE_ALL: ("a", "a"), Answer.AUTO: ("m", "m"), Answer.ALWAYS: ("plus", "+")}
SHARE_OF_SCREEN = 2 / 3
MAX_COMMAND_ROWS = 3  # above a diff
MAX_ERROR_ROWS = 3  # above a diff, for the errors that it has no line for
LIST_SHARE = 1 / 7  # of the screen's height, for the list of files, and again for a review's notes
HEADER_HEIGHT = 1
USUAL_LEGEND_ROWS = 2
ASKER_CELLS = 24


def question(approval: Approval) -> str:
    asker = f"{one_line(approval.subagent, ASKER_CELLS)} asks: " if approval.subagent else ""
    return asker + what_is_asked(approval)


def _title(approval: Approval, colour: Style, width: int) -> list[StyledText]:
    """Red is also said in words, for a terminal with no colour."""
    label, caution = question(approval), ""
    room = width - cell_len(label) - 3
    if approval.risk is Risk.DANGEROUS:
        caution = _CAUTION if cell_len(approval.title + _CAUTION) <= room else " · risky"
    name = one_line(approval.title, room - len(caution))
    return [(label, colour + theme.STRONG), (name and f" {name}", theme.STRONG), (caution, colour)]


def further_keys(approval: Approval, mode: RuntimeMode) -> dict[str, str]:
    """What is offered beside yes and no, with each key's hint."""
    keys = {"r": "r reason"} if is_of_work(approval) else {}
    for answer, words in further_answers(approval, mode).items():
        key, shown = _FURTHER_KEYS[answer]
        keys[key] = f"{shown} {words}"
    return keys


def _flow(hints: Iterable[str], width: int) -> list[Strip]:
    """As many hints to a row as fit. A hint that is too long for one gets rows of its own."""
    rows: list[Strip] = []
    for hint in hints:
        if rows and rows[-1].cell_length + cell_len(hint) <= width:
            rows[-1] = Strip.join([rows[-1], _keys(hint)])
        else:
            key, effect = hint.split(" ", 1)
            first, *rest = wrap(effect, max(width - len(key) - 1, 2))
            rows += [_keys(f"{key} {first}"), *(line((f"  {row}  ", theme.PLAIN)) for row in rest)]
    return rows


def _keys(*hints: str) -> Strip:
    """Each hint is a key, a space, and what it does."""
    pairs = (hint.split(" ", 1) for hint in hints)
    return line(*(span for key, effect in pairs for span in ((key, _KEY), (f" {effect}  ", theme.PLAIN))))


class ApprovalPanel(Rows):
    DEFAULT_CSS = f"ApprovalPanel.whole {{ layer: whole; margin-top: {HEADER_HEIGHT}; }}"

    def __init__(self, rows_below: Callable[[bool], int], on_first_drawn: Callable[[Approval], None]) -> None:
        """`rows_below` says what to leave uncovered when the panel takes the whole screen."""
        super().__init__()
        self._on_first_drawn = on_first_drawn
        self._rows_below = rows_below
        self.readiness: Readiness = "waiting"
        self.offered: dict[str, str] = {}
        self._commands = ArgumentLines({}, 0)  # those that made the changes
        self._open(None)

    def _open(self, approval: Approval | None) -> None:
        self.approval = approval
        self.was_drawn = False  # that is put off while a lexer loads, or a large diff is measured
        self._layout = DiffLayout(approval.changes if approval else ChangeSet())
        self.selection = Selection(self._layout.changes)
        self.comments = Comments(self.selection)
        self._files = FileList(self.selection)
        self._errors: tuple[Finding, ...] = ()
        self._errors_elsewhere: list[Finding] = []
        self._body = Scroller(ArgumentLines({}, 0))
        self._room: int | None = None  # the width that the body was made for
        self._uncovered = 0  # the rows that it leaves below it, while it has the whole screen
        self._is_whole: bool | None = None  # None until it is first drawn

    @property
    def is_partial(self) -> bool:
        return 0 < len(self.selection.rejected) < len(self.selection.parts)

    @property
    def part(self) -> ChangePart:
        return self._body.part if isinstance(self._body, HunkPicker) else self.selection.parts[0]

    def show(self, approval: Approval | None, readiness: Readiness, mode: RuntimeMode) -> None:
        offered, below = further_keys(approval, mode) if approval else {}, self._rows_to_leave()
        if (approval, readiness, offered, below) == (self.approval, self.readiness, self.offered, self._uncovered):
            return
        if approval is not self.approval:
            self._open(approval)
        self.readiness, self.offered = readiness, offered
        self.redraw()

    def follow_errors(self) -> None:
        """Draw those that have arrived, and leave the user's place and marks alone."""
        if not (self.approval and self.approval.errors) or (errors := self.approval.errors.found) == self._errors:
            return
        self._errors, self._errors_elsewhere = errors, off_the_diff(errors, self.selection.items.values())
        self._files = FileList(self.selection, errors)
        if self._room:
            before, self._body = self._body, self._make_body(self.approval, self._room)
            if isinstance(before, HunkPicker) and isinstance(self._body, HunkPicker):
                self._body.stay_as(before)
        self.redraw()

    def show_comment(self) -> None:
        if self.approval and self._room and self.comments.texts and not isinstance(self._body, HunkPicker):
            self._body = self._make_body(self.approval, self._room)
        if isinstance(self._body, HunkPicker):
            self._body.show_comment()

    def redraw(self) -> None:
        super().redraw()
        is_whole = bool(self._is_whole) and self.readiness != "behind dialog"
        if is_whole != self.has_class("whole"):
            self.set_class(is_whole, "whole")

    def take_key(self, key: str) -> bool:
        """Until the panel is ready it takes only PgUp and PgDn, which mean nothing to the prompt."""
        body, is_ready = self._body, self.readiness == "ready"
        is_taken = is_ready and isinstance(body, HunkPicker) and body.press(key)
        if key == "ctrl+o":  # it opens the calls in the conversation, which must then be in view
            self._is_whole = False
        elif is_ready and key == "z" and (body.overflows or self._is_whole):
            self._is_whole, is_taken = not self._is_whole, True
        elif not is_taken and body.overflows and (is_ready or key in ("pageup", "pagedown")):
            is_taken = body.scroll_by_key(key)
        if is_taken or key == "ctrl+o":
            self.redraw()
        return is_taken

    def on_mouse_scroll_up(self) -> None:
        self._body.scroll_by(-STEP_ROWS)
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self._body.scroll_by(STEP_ROWS)
        self.redraw()

    def draw(self, width: int) -> list[Strip]:
        if not (approval := self.approval):
            return []
        if self.readiness == "behind dialog":
            return [line((one_line(f"Next question: {question(approval)}", width), theme.WARNING))]
        room = max(width - FRAME_WIDTH, 8)
        if self._room != room:
            self._body, self._room = self._make_body(approval, room), room
            self._commands = ArgumentLines(
                approval.arguments if approval.changes else {}, room, approval.shell_argument
            )
        rows = self._rows_inside(approval, room)
        colour = theme.ERROR if approval.risk is Risk.DANGEROUS else theme.WARNING
        colour = theme.ACCENT if approval.occasion == "later" else colour
        style = theme.MUTED if self.readiness in ("waiting", "behind draft") else colour
        errors = f" · {counted(len(self._errors), 'new error')}" if self._errors else ""
        title = [*_title(approval, colour, room - len(errors)), (errors, theme.FINDING)]
        if len(self._files) > 1:
            totals = ((span.text, span.style or theme.PLAIN) for span in self._files.totals)
            title += [(f" · {len(self._files):,} files", theme.PLAIN), *totals]
        if not self.was_drawn:
            self.was_drawn = True
            self._on_first_drawn(approval)
        return framed(rows, width, style, title, self._footer())

    def _rows_inside(self, approval: Approval, room: int) -> list[Strip]:
        screen_height, is_listed = self.app.size.height, len(self._files) > 1
        above, below = self._preface(approval, room), self._legend(approval, room)
        list_height = min(self._files.height(room), max(int(screen_height * LIST_SHARE), 1)) if is_listed else 0
        fixed = FRAME_HEIGHT + len(above) + list_height + 1  # and the row that says where the cursor is
        height = int(screen_height * SHARE_OF_SCREEN) - fixed
        if self._is_whole is None:
            is_cramped = len(self._body.rows) > height - USUAL_LEGEND_ROWS
            self._is_whole = is_cramped and (is_listed or approval.occasion == "later")
        self._uncovered = self._rows_to_leave()
        if self._is_whole:
            height = screen_height - HEADER_HEIGHT - self._uncovered - fixed
        shown = self._body.fit(height - len(below))
        if self._is_whole:
            shown += [line()] * (height - len(below) - len(shown))
        place = self._place(approval, room)
        if not is_listed:
            return [*above, *shown, place, *below]
        rule = spread(place, line(), room, ("─", theme.MUTED))
        return [*above, *self._files.draw(self.part.path, room, list_height), rule, *shown, *below]

    def _rows_to_leave(self) -> int:
        return self._rows_below(self.readiness not in ("ready", "answering")) if self._is_whole else 0

    def _preface(self, approval: Approval, room: int) -> list[Strip]:
        """What stays in view above the body."""
        warning = "" if approval.occasion == "grant" else approval.warning  # a grant's is its body
        notes, most = prose_rows(warning, room), max(int(self.app.size.height * LIST_SHARE), 2)
        if approval.occasion == "later" and len(notes) > most:  # a question's warning is never cut
            notes[most - 1 :] = [f"… {len(notes) - most + 1:,} more rows"]
        count = len(self._commands)
        shown = count if count <= MAX_COMMAND_ROWS else MAX_COMMAND_ROWS - 1
        rest = [line((f"… {count - shown:,} more rows; Ctrl+O shows each call", theme.MUTED))] if shown < count else []
        return [
            *(line((row, ALARM)) for row in notes),
            *(self._commands[y] for y in range(shown)),
            *rest,
            *self._error_rows(room),
        ]

    def _error_rows(self, room: int) -> list[Strip]:
        errors = self._errors_elsewhere
        texts = [str(error) for error in errors[:MAX_ERROR_ROWS]]
        if len(errors) > MAX_ERROR_ROWS:
            texts[-1] = f"and {len(errors) - MAX_ERROR_ROWS + 1:,} more outside this diff"
        return [line((ERROR_MARK + one_line(text, room - len(ERROR_MARK)), theme.FINDING)) for text in texts]

    def _legend(self, approval: Approval, room: int) -> list[Strip]:
        verbs = VERBS[approval.occasion]
        escape = [_keys(f"Esc {verbs.no}")] if escape_is_urgent(approval) else []
        match self.readiness:
            case "waiting":
                return [Strip.join([line(("Keys go to the prompt until you pause  ", theme.MUTED)), *escape])]
            case "behind draft":
                return [Strip.join([_keys("Tab to answer (your draft is kept)"), *escape])]
            case "answering":
                return [line(("Taking your answer, unless you go on typing", theme.MUTED))]
            case "giving reason":
                keys = _flow([f"Enter {verbs.partly if self.is_partial else verbs.no} and send it", "Esc back"], room)
                return [line(("Type your reason in the prompt below.", theme.STRONG)), *keys]
            case "commenting":
                return _flow(["Enter/Esc back to the review, keeping the comment"], room)
        moves, comment = ["↑↓ hunk", "←→ file", "Space toggle hunk", "f toggle file"], ["c comment"]
        answers = [f"y/Enter {self._yes(approval)}", f"n/Esc {verbs.no}", *self.offered.values()]
        if isinstance(self._body, HunkPicker):
            return _flow(moves + comment, room) + _flow(answers, room)
        return _flow(answers + comment if approval.changes else answers, room)

    def _yes(self, approval: Approval) -> str:
        verbs = VERBS[approval.occasion]
        if approval.occasion != "later":
            return verbs.partly if self.is_partial else verbs.yes
        effects = [
            verbs.partly if self.selection.rejected else "",
            self._comment_count and f"send {self._comment_count}",
        ]
        return ", ".join(filter(None, effects)) or verbs.yes

    @property
    def _comment_count(self) -> str:
        count = len(self.comments.texts)
        return counted(count, "comment") if count else ""

    def _make_body(self, approval: Approval, room: int) -> Scroller:
        parts = self.selection.parts
        if len(parts) > 1 or self.comments.texts or (parts and approval.occasion == "later"):
            cursor = self._body.cursor if isinstance(self._body, HunkPicker) else 0
            return HunkPicker(self._layout, self.selection, self.comments, room, cursor, self._errors)
        if approval.changes:
            return Scroller(DiffLines(self._layout, room, self._errors), self._body.top)
        text = approval.warning if approval.occasion == "grant" else ""
        return Scroller(ArgumentLines(approval.arguments, room, approval.shell_argument, text), self._body.top)

    def _place(self, approval: Approval, room: int) -> Strip:
        """Where the cursor is, since its file's heading may be out of view."""
        if not isinstance(body := self._body, HunkPicker):
            return line()
        fate = "to take back" if approval.occasion == "later" else "rejected"
        if body.spared:
            return line((one_line(f"Also {fate}, to lose nothing: {', '.join(body.spared)}", room), theme.WARNING))
        rejected, total, files = len(self.selection.rejected), len(self.selection.parts), self._files
        tally = line(
            (f"{rejected:,} {fate} · " if rejected else "", theme.ERROR + theme.STRONG),
            (self._comment_count and f"{self._comment_count} · ", theme.ACCENT),
        )
        file = f"file {files.index_of[body.part.path] + 1:,} of {len(files):,} · " if len(files) > 1 else ""
        place = one_line(f"{file}hunk {body.cursor + 1:,} of {total:,} · {body.part.path}", room - tally.cell_length)
        return Strip.join([tally, line((f"{place} ", theme.MUTED))])

    def _footer(self) -> list[StyledText]:
        body = self._body
        spans: list[StyledText] = []
        if body.overflows:
            place = f"rows {body.top + 1}-{body.end} of {len(body.rows):,}"
            spans = [(place, theme.STRONG), (" · PgUp/PgDn scroll", theme.MUTED)]
        if self.readiness == "ready" and (body.overflows or self._is_whole):
            zoom = "z show the conversation" if self._is_whole else "z whole screen"
            spans.append((f" · {zoom}" if spans else zoom, theme.MUTED))
        return spans


def escape_is_urgent(approval: Approval) -> bool:
    """Whether Esc says no before the panel is ready. Putting files back must not follow from stopping a turn twice."""
    return approval.occasion != "after"
