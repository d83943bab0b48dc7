"""The Textual application. It composes the screen and routes events, and decides nothing."""

import asyncio
import gc
import threading
from pathlib import Path

from textual import events
from textual.message import Message

from pycoded.agent.session import EXIT_SIGNALS, Session
from pycoded.app.state import State
from pycoded.extensions.commands import CommandHandler
from pycoded.extensions.plugin_host import PluginHost
from pycoded.tui.early_prompt import EarlyPrompt
from pycoded.tui.frames import FramePacer
from pycoded.tui.keys import KeyRouter
from pycoded.tui.render.markdown import warm_up
from pycoded.tui.screen import Alerts, ChatScreen
from pycoded.tui.textual_private import TerminalApp
from pycoded.tui.theme import apply_theme

HEAD_START = 0.3  # seconds for what a request needs to load, before what draws its reply


class PycodedApp(TerminalApp, inherit_bindings=False):
    TITLE = "pycoded"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        state: State,
        session: Session,
        commands: CommandHandler,
        plugins: PluginHost,
        root: Path,
        early: EarlyPrompt | None = None,
    ) -> None:
        super().__init__(early)
        apply_theme(self)
        self._state = state
        self._session = session
        self._commands = commands
        self.alerts = Alerts(self.write_to_terminal)
        self.chat = ChatScreen(state, session, plugins.show_overlays, root)
        self.keys = KeyRouter(self.chat, state, session, commands, plugins.take_key)

    def get_default_screen(self) -> ChatScreen:
        return self.chat

    def on_load(self) -> None:
        if not self.is_headless:
            for number in EXIT_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, self._exit_on, number)

    def on_mount(self) -> None:
        self._state.subscribe(FramePacer(self._draw_frame).wake)
        self.chat.sync()
        self._replay()

    def on_ready(self) -> None:
        # Behind the first paint. `call_after_refresh` waits for a timer that a layout can leave paused.
        self.chat.call_later(self._start_loading)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppFocus | events.AppBlur):
            self.alerts.set_focus(isinstance(event, events.AppFocus))
            self.chat.title_bar.read_branch()  # the user may have switched it in another window
        if isinstance(event, events.Resize | events.AppFocus):  # the terminal is also resized on a return to it
            self.chat.paint_afresh()
        if not self._route(event):
            await super().on_event(event)

    def _replay(self) -> None:
        """Before the first paint, which would otherwise take the early prompt's echo away."""
        for message in self.typed_early():
            if isinstance(message, events.Key) and not (message.is_printable or message.key in ("enter", "backspace")):
                self._commands.finish_loading()  # it may be a plugin's key, as Tab is
            if not self._route(message):
                self.post_message(message)

    def _route(self, message: Message) -> bool:
        """Return whether it was a key or a paste for the chat."""
        if isinstance(message, events.Key) and self.screen is self.chat:
            self.keys.press(message)
        elif isinstance(message, events.Paste) and self.screen is self.chat:
            self.keys.paste(message.text)
        else:
            return False
        return True

    def _start_loading(self) -> None:
        if not gc.isenabled():  # the command line turned it off for start-up
            gc.freeze()
            gc.enable()
        self._session.start()
        warming = threading.Timer(HEAD_START, warm_up)
        warming.daemon = True
        warming.start()

    def _draw_frame(self) -> None:
        self.call_at_once(self._sync)

    def _sync(self) -> None:
        self.chat.sync()
        self.keys.catch_up()
        self.chat.paint_now()
        self.alerts.sync(self._state)
        if self._state.is_quitting:
            self.exit()

    def _exit_on(self, signal_number: int) -> None:
        self.exit(return_code=128 + signal_number)
