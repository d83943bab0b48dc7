"""Who gets each key. They all pass through here, in the order typed, so no change of focus can misdirect one."""

import threading
from collections.abc import Callable
from functools import partial

from textual.events import Key

from pycoded.agent.input.dragged import are_media, dragged_files, is_media_from_elsewhere
from pycoded.agent.input.mentions import Typed
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.session import Session
from pycoded.app.state import State
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import PycodedError
from pycoded.extensions.commands import CommandHandler
from pycoded.text.masking import MASK
from pycoded.tui.prompt.box import APPROVAL_OPEN, REVIEW_OPEN, SHELL_MARK, TURN_RUNNING
from pycoded.tui.prompt.editor import MAX_MESSAGE, edit_externally
from pycoded.tui.screen import ChatScreen

AUTO_HELD = "Auto mode (edits run unasked) starts with your next message, or /auto on."
WAS_MASKED = "A credential in this message was masked when it was saved"
DROPPED = "Attached when you send. Ctrl+Z leaves only the path"
ONLY_THE_PATH = "Not attached. To send the file, type @ and paste again"
NOT_HERE = "Not attached: this machine has no such file"
NOT_SENT = "Not sent yet: Enter sends it"
_KEYS_OF_A_WAIT = ("escape", "ctrl+c", "super+c", "pageup", "pagedown")


class _Fetch:
    """A reading of the clipboard. What is typed meanwhile waits, so that Enter cannot send without the image."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.held: list[Key | str] = []  # keys and pastes

    def hold(self, event: Key) -> None:
        if event.key in ("escape", "ctrl+c") and not self.cancelled.is_set():
            self.cancelled.set()
        else:
            self.held.append(event)


class KeyRouter:
    def __init__(
        self,
        screen: ChatScreen,
        state: State,
        session: Session,
        commands: CommandHandler,
        offer_to_plugins: Callable[[str], bool],
    ) -> None:
        self._offer_to_plugins = offer_to_plugins
        self._screen = screen
        self._prompt = screen.prompt
        self._editor = screen.prompt.editor
        self._state = state
        self._session = session
        self._commands = commands
        self._fetch: _Fetch | None = None
        self._typed_ahead: list[Key | str] = []  # keys and pastes that came while a dialog waited

    def press(self, event: Key) -> None:
        if event.key == "ctrl+l":
            self._screen.paint_afresh()
            self._take_plugin_key(event)
            self._screen.echo()
            return
        self.catch_up()
        if self._fetch:
            self._fetch.hold(event)
            return
        self._prompt.hint = ""
        if self._screen.dialog.is_waiting and event.key not in _KEYS_OF_A_WAIT:
            self._keep(event)
        elif event.key in ("ctrl+c", "super+c") and (selected := self._screen.get_selected_text()):
            self._screen.app.copy_to_clipboard(selected)
            self._screen.clear_selection()
            self._prompt.hint = "Copied"
        elif not any(
            hook(event)
            for hook in (
                self._screen.dialog.take_key,
                self._take_plugin_key,
                self._screen.review.take_key,
                self._take_view_key,
            )
        ):
            self._warm_for(event.character or "")
            self._take_prompt_key(event)
            self._screen.review.typed()
        self.catch_up()  # Esc may have ended a wait
        self._screen.echo()

    def catch_up(self) -> None:
        """Once a wait has ended, hand what was typed during it to the dialog that follows, or else to the prompt.

        There Enter sends nothing, since the words may have been meant for a list that never came.
        """
        panel = self._screen.dialog
        panel.sync()
        if panel.is_waiting or not self._typed_ahead:
            return
        typed, self._typed_ahead = self._typed_ahead, []
        is_for_dialog, was_held_back = panel.has_keys and not (panel.dialog and panel.dialog.is_unasked), False
        with self._screen.app.batch_update():
            for each in typed:
                if isinstance(each, str):
                    self.paste(each)
                elif each.key != "enter" or is_for_dialog:
                    self.press(each)
                elif self._editor.draft.text:
                    self.press(Key("ctrl+j", None))
                    was_held_back = True
        if was_held_back:
            self._prompt.show_hint(NOT_SENT)

    def _keep(self, typed: Key | str) -> None:
        if [getattr(each, "key", "") for each in (*self._typed_ahead[-1:], typed)] == ["enter", "backspace"]:
            self._typed_ahead.pop()
        else:
            self._typed_ahead.append(typed)
        self._screen.dialog.show_typed_ahead(typed)

    def paste(self, text: str) -> None:
        self.catch_up()
        if self._fetch:
            self._fetch.held.append(text)
            return
        if self._screen.dialog.is_waiting:
            self._keep(text)
            return
        if self._screen.dialog.take_paste(text):
            return
        self._screen.review.return_letter()
        if len(self._editor.message) + len(text) > MAX_MESSAGE:
            self._prompt.hint = f"Not pasted: the limit is {MAX_MESSAGE:,} characters"
        else:
            self._prompt.hint = self._take_paste(text)
        self._screen.review.typed()
        self._screen.echo()

    def _take_paste(self, text: str) -> str:
        """Return the hint."""
        may_attach = not (self._editor.wants_plain_path or self._prompt.purpose)
        files = dragged_files(text) if may_attach else []
        # A drop cannot be told from a path that was pasted to be talked about, whose file must not be sent unasked.
        if files and (self._editor.wants_mention or are_media(files)):
            self._warm_for("@")
            self._editor.attach(files, text)
            return DROPPED
        self._warm_for(text.lstrip()[:1])
        self._editor.paste(text)
        if files:
            return ONLY_THE_PATH
        return NOT_HERE if may_attach and is_media_from_elsewhere(text) else ""

    def _paste_image(self) -> None:
        if self._prompt.purpose:
            self._prompt.hint = "A comment holds only text"
            return
        self._prompt.hint = "Reading the clipboard…"
        self._warm_for("@")
        self._fetch = _Fetch()
        self._screen.run_worker(self._fetch_image(self._fetch))

    async def _fetch_image(self, fetch: _Fetch) -> None:
        from pycoded.tui.prompt.clipboard import clipboard_files

        shell = self._session.agent.workspace.project.shell
        try:
            self._editor.attach(await in_daemon_thread(partial(clipboard_files, shell, fetch.cancelled)))
            problem = ""
        except PycodedError as error:
            problem = str(error)
        self._fetch, self._prompt.hint = None, "Attached when you send"
        self._screen.review.typed()
        for each in fetch.held:
            if isinstance(each, str):
                self.paste(each)
            elif not (problem and each.key == "enter"):
                self.press(each)
        self._prompt.hint = problem or self._prompt.hint
        self._screen.echo()

    def _search_history(self) -> None:
        if self._state.dialog:  # it would be dismissed
            self._prompt.hint = "Answer the question first"
        elif search := self._state.history.search(self._recall):
            self._state.ask(search)
            self._screen.dialog.sync()
        else:
            self._prompt.hint = "No earlier messages to search"

    def _recall(self, message: Typed) -> None:
        self._editor.recall(message)
        self._screen.review.typed()
        self._point_out_mask()

    def _point_out_mask(self) -> None:
        if MASK in self._editor.draft.text:
            self._prompt.hint = WAS_MASKED

    def _warm_for(self, character: str) -> None:
        """The start of a message, and not of a command, is the moment to connect."""
        is_start = self._state.activity is None and not self._editor.draft.text
        if is_start and character.isprintable() and character not in ("", "/", SHELL_MARK):
            self._session.warm()

    def _take_plugin_key(self, event: Key) -> bool:
        """Ctrl+C is never offered, so that there is always a way out."""
        return self._screen.is_for_plugins(event.key) and event.key != "ctrl+c" and self._offer_to_plugins(event.key)

    def _take_view_key(self, event: Key) -> bool:
        if event.key == "pageup":
            self._screen.transcript.page_up()
        elif event.key == "pagedown":
            self._screen.transcript.page_down()
        elif event.key == "ctrl+o":
            self._screen.transcript.toggle_details()
        else:
            return False
        return True

    def _take_prompt_key(self, event: Key) -> None:
        if event.key == "enter":
            self._submit()
        elif event.key == "shift+tab":
            self._cycle_mode()
        elif event.key == "ctrl+t":
            self._review_last_turn()
        elif event.key == "ctrl+g":
            self._prompt.hint = edit_externally(self._screen.app, self._editor)
        elif event.key == "ctrl+s":
            self._search_history()
        elif event.key == "ctrl+v":
            self._paste_image()
        elif event.key not in ("escape", "ctrl+c"):
            self._editor.press(event.key, event.character)
            if event.key in ("up", "down"):
                self._point_out_mask()
        elif self._state.activity is not None:
            self._session.cancel()
        elif self._editor.draft.text:
            self._editor.draft.set("")
            self._prompt.hint = "Cleared: Ctrl+Z brings it back"
        elif event.key == "ctrl+c":
            self._commands.handle("/exit")

    def _review_last_turn(self) -> None:
        if self._state.activity is None:
            self._screen.transcript.follow()
            self._commands.handle("/diff turn")
        elif self._state.approval is None:
            self._prompt.hint = "Ctrl+T reviews a turn once it has ended"

    def _cycle_mode(self) -> None:
        """A hint, and not a notice, since the user may be only passing through."""
        self._session.cycle_mode()
        if self._session.mode is RuntimeMode.AUTO:
            self._prompt.hint = self._state.status.about_auto if self._state.activity is None else AUTO_HELD

    def _submit(self) -> None:
        message = self._editor.typed()
        is_shell = self._editor.draft.text.startswith(SHELL_MARK)
        if not message or message == SHELL_MARK:
            return
        if refusal := self._why_not_now(message, is_shell):
            self._prompt.hint = refusal
            return
        self._editor.finish(message)
        self._screen.transcript.follow()
        if is_shell:
            self._session.run_command(message.removeprefix(SHELL_MARK).strip())
        elif not self._commands.handle(message):
            self._session.send_or_queue(message)

    def _why_not_now(self, message: str, is_shell: bool) -> str | None:
        if self._state.approval and self._state.approval.occasion == "later":
            return REVIEW_OPEN
        if self._state.activity is None or self._commands.runs_during_turn(message):
            return None
        if self._state.approval is not None:
            return APPROVAL_OPEN  # a queued "yes" would look as if it had answered the approval
        is_command = is_shell or self._commands.catalog.find(message.split(maxsplit=1)[0])
        return TURN_RUNNING if is_command else None
