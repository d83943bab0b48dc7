"""Questions for the user. A Dialog is a value in State, which a front end draws and answers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.session import Session
from pycoded.errors import PycodedError
from pycoded.extensions.plugin import Wanted
from pycoded.workspace.edit.changes import ChangeSet

if TYPE_CHECKING:
    from pycoded.app.state import State
    from pycoded.forms import Answer, Form

T = TypeVar("T")
CONSENT_WORD = "allow"
Stance = Literal["yes", "no", "never"]


class Tick(Struct):
    """A box before a choice, which Space toggles."""

    heading: str  # drawn above the first ticked choice in view
    is_on: bool = True

    def toggle(self) -> None:
        self.is_on = not self.is_on


class Choice(Struct, frozen=True):
    label: str
    choose: Callable[[], object]
    detail: str = ""  # muted, after the label
    keywords: Sequence[str] = ()  # what a filter looks at; the label if there are none
    tick: Tick | None = None  # with one, choosing leaves the dialog open
    stance: Stance | None = None  # where the dialog asks for leave to do something, and is no mere list to pick from

    def has_all(self, words: Sequence[str]) -> bool:
        """Whether it passes a filter of these case-folded words, in any order."""
        searched = " ".join(self.keywords or [self.label]).casefold()
        return all(word in searched for word in words)

    @classmethod
    def of(
        cls, value: object, label: str, detail: str = "", keywords: Sequence[str] = (), stance: Stance | None = None
    ) -> "Choice":
        """A choice that only answers with `value`."""
        return cls(label, lambda: value, detail, keywords, stance=stance)


class WholeForm(NamedTuple):
    """For a front end that can show all of a form at once. A PycodedError from `send` says what is wrong."""

    form: "Form"
    send: Callable[["Answer"], object]


class Dialog(Struct, frozen=True, eq=False):
    """It closes before a callback runs, so a callback may open the next one.

    A PycodedError from a callback keeps it open and shows the error until the next edit.
    """

    title: str  # "{count}" stands for the number of choices that pass the filter
    text: str = ""
    choices: Sequence[Choice] = ()
    field: Literal["filter", "text", "secret"] | None = None  # with choices and "text", Tab swaps between them
    submit: Callable[[str], object] = lambda text: None  # given what was typed in a text or secret field
    dismiss: Callable[[], object] = lambda: None  # on Esc, or when a turn or another dialog takes its place
    selected: int = 0
    is_unasked: bool = False  # it opens by itself, so it leaves keys to a draft in the prompt
    gives_way: bool = False  # it takes only the keys that choose, so that typing starts a draft
    is_waiting: bool = False  # it asks nothing yet, so what is typed is kept for whatever follows it
    changes: ChangeSet | None = None  # drawn under the text; the two then scroll together
    invitation: str = "Or type your own answer"  # in the empty field, under choices
    must_be_read: bool = False  # with `changes`: nothing typed is taken until every row has been in view
    takes_empty: bool = False  # Enter in the empty field is an answer
    yes_word: str = ""  # submitting it is the only way to agree
    whole: WholeForm | None = None  # what this dialog and those that it opens fill in


def ask(state: "State", dialog: Dialog) -> Future[object]:
    """Show the dialog. The future gets what its callback returns, and is cancelled if it is dismissed."""
    answer: Future[object] = Future()

    def settle(callback: Callable[..., object], *typed: str) -> None:
        result = callback(*typed)
        with suppress(InvalidStateError):  # it was dismissed or answered meanwhile
            answer.set_result(result)

    state.ask(replace(_answering(dialog, settle), dismiss=answer.cancel))
    return answer


async def ask_consent(state: "State", title: str, text: str) -> bool | None:
    """Yes, never, or None for "not now". So that no stray key is a yes, the user must see all and type a word."""

    def submit(typed: str) -> bool:
        if typed.lower() != CONSENT_WORD:
            raise PycodedError(f"Type {CONSENT_WORD} to agree, or press Esc.")
        return True

    dialog = Dialog(
        title,
        text,
        [Choice.of(None, "Not now", stance="no"), Choice.of(False, "No, and stop asking", stance="never")],
        field="text",
        invitation=f"Or type {CONSENT_WORD} and press Enter",
        submit=submit,
        changes=ChangeSet(),  # so that a long text scrolls
        must_be_read=True,
        yes_word=CONSENT_WORD,
    )
    answer = await ask_when_free(state, dialog)
    return None if answer is None else bool(answer)


async def ask_value(state: "State", wanted: Wanted) -> str | None:
    """None if the user backs out. The answer may be empty."""
    field: Literal["text", "secret"] = "secret" if wanted.is_secret else "text"
    choices = [Choice.of(each, each) for each in wanted.choices]
    dialog = Dialog(wanted.title, wanted.text, choices, None if choices else field, str, takes_empty=True)
    answer = await ask_when_free(state, dialog)
    return None if answer is None else str(answer)


async def ask_when_free(state: "State", dialog: Dialog) -> object:
    """For a question that the user did not bring about. Return what its callback does, or None on Esc."""
    loop = asyncio.get_running_loop()
    answers: asyncio.Queue[object] = asyncio.Queue()

    def settle(callback: Callable[..., object], *typed: str) -> None:
        result = callback(*typed)
        state.withdraw(shown)
        loop.call_soon_threadsafe(answers.put_nowait, result)

    shown = replace(_answering(dialog, settle), dismiss=partial(settle, dialog.dismiss), is_unasked=True)
    state.ask_when_free(shown)
    try:
        return await answers.get()
    finally:
        state.withdraw(shown)


def _answering(dialog: Dialog, settle: Callable[..., None]) -> Dialog:
    """The same dialog, with each callback that closes it called through `settle`."""
    choices = [each if each.tick else replace(each, choose=partial(settle, each.choose)) for each in dialog.choices]
    return replace(dialog, choices=choices, submit=partial(settle, dialog.submit))


class WaitingDialog(Generic[T]):
    """Network work behind a dialog. Each step holds State's lock, so nothing is shown or stored after Esc."""

    def __init__(self, state: "State", title: str) -> None:
        self._state = state
        self._title = title
        self._result: Future[T] = Future()

    def start(self, text: str, work: Callable[[Callable[[str], None]], Awaitable[T]], session: Session) -> Future[T]:
        """The future is cancelled if the dialog is dismissed."""
        with self._state.lock:
            self._running = session.spawn(self._run(work))
            self._state.ask(Dialog(self._title, text, dismiss=self._cancel, is_waiting=True))
        return self._result

    async def _run(self, work: Callable[[Callable[[str], None]], Awaitable[T]]) -> None:
        try:
            self._close(partial(self._result.set_result, await work(self._show)))
        except PycodedError as error:
            self._close(partial(self._result.set_exception, PycodedError(f"{self._title} failed. {error}")))
        except Exception as error:
            self._close(partial(self._result.set_exception, error))

    def _show(self, text: str) -> None:
        with self._state.lock:
            if not self._result.done():
                self._state.ask(None)  # or the new dialog would dismiss the old one, and so cancel the work
                self._state.ask(Dialog(self._title, text, dismiss=self._cancel, is_waiting=True))

    def _close(self, settle: Callable[[], object]) -> None:
        with self._state.lock:
            if not self._result.done():
                self._state.ask(None)
                settle()

    def _cancel(self) -> None:
        def stop() -> None:
            self._running.cancel()
            self._state.notify(f"{self._title} cancelled.")
            self._result.cancel()

        self._close(stop)
