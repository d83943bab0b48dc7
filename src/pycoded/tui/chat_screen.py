"""The main screen: its widgets, and their drawing from State."""

from pathlib import Path

from textual.app import ComposeResult
from textual.screen import Screen

from pycoded.agent.session import Session
from pycoded.tui.approval.review import Review
from pycoded.tui.prompt.box import PromptBox
from pycoded.tui.state import State
from pycoded.tui.transcript.view import TranscriptView
from pycoded.tui.widgets.dialog_panel import DialogPanel
from pycoded.tui.widgets.overlay_panel import OverlayPanel, OverlaySource
from pycoded.tui.widgets.pinned_prompt import PinnedPrompt
from pycoded.tui.widgets.rows import Rows
from pycoded.tui.widgets.status_bar import StatusBar
from pycoded.tui.widgets.thinking_panel import ThinkingPanel
from pycoded.tui.widgets.title_bar import TitleBar


class ChatScreen(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = ""
    DEFAULT_CSS = "ChatScreen { overflow: hidden hidden; }"

    def __init__(self, state: State, session: Session, overlays: OverlaySource, root: Path) -> None:
        super().__init__()
        self._state = state
        self._title = TitleBar(state, root)
        self._pinned = PinnedPrompt()
        self._thinking = ThinkingPanel(state)
        self._status = StatusBar(state)
        self.transcript = TranscriptView(state)
        self.prompt = PromptBox()
        self.review = Review(self.prompt, session.decide)
        self.dialog = DialogPanel(state, self.prompt.editor, self.sync)
        self._overlays = OverlayPanel(lambda show: overlays(show) if self.is_at_rest else None)

    @property
    def is_at_rest(self) -> bool:
        """Plugins have keys and overlays only while no turn runs and nothing is asked."""
        return self._state.activity is None and self._state.approval is None and self._state.dialog is None

    def compose(self) -> ComposeResult:
        yield from (self._title, self._pinned, self.transcript)
        yield from (self._thinking, self.review.panel, self.dialog, self._overlays, self._status, self.prompt)

    def on_mount(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        for widget in self.query(Rows):
            widget.redraw()

    def on_transcript_view_question_changed(self, message: TranscriptView.QuestionChanged) -> None:
        self._pinned.pin(message.text)

    def sync(self) -> None:
        """Draw one frame from State."""
        self.transcript.sync(self._state.take_changes())
        self._title.redraw()
        self._thinking.redraw()
        self._status.sync()
        self.review.ask(approval := self._state.approval)
        self.dialog.sync()
        self._overlays.redraw()
        self._follow_keys()
        self._pinned.display = approval is None and not self.dialog.has_keys  # a short terminal has no room for both
        if self._state.activity is None:
            self.prompt.turn_ended()

    def echo(self) -> None:
        """Paint the prompt now. Textual has no public way to: its own repaint waits for a 60 Hz timer."""
        self._follow_keys()
        self.prompt.redraw()
        self._overlays.redraw()
        if self.is_current:
            self._compositor.update_widgets({self.prompt, self.dialog, self._overlays})
            self.app._display(self, self._compositor.render_update())

    def _follow_keys(self) -> None:
        if self.prompt.is_covered != self.dialog.has_keys:
            self.prompt.is_covered = self.dialog.has_keys
            self.prompt.redraw()
            self.dialog.redraw()
