"""Network work behind a dialog, which Esc stops."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from pycoded.agent.session import Session
from pycoded.app.questions import Dialog
from pycoded.app.state import State
from pycoded.errors import PycodedError

T = TypeVar("T")


class WaitingDialog:
    """Each step takes State's lock, so nothing is shown or stored once the user has cancelled."""

    def __init__(self, state: State, session: Session, title: str) -> None:
        self._state = state
        self._session = session
        self._title = title

    def start(self, text: str, work: Callable[[], Awaitable[T]], then: Callable[[T], None]) -> None:
        with self._state.lock:
            self._future = self._session.spawn(self._run(work, then))
            self.show(text)

    def show(self, text: str) -> None:
        with self._state.lock:
            if not self._future.cancelled():
                self._state.ask(Dialog(self._title, text, dismiss=self._cancel))

    async def _run(self, work: Callable[[], Awaitable[T]], then: Callable[[T], None]) -> None:
        try:
            result = await work()
            with self._state.lock:
                if not self._future.cancelled():
                    self._state.ask(None)
                    then(result)
        except Exception as error:
            self._state.ask(None)
            if isinstance(error, PycodedError):
                raise PycodedError(f"{self._title} failed. {error}") from error
            raise

    def _cancel(self) -> None:
        with self._state.lock:
            if self._future.cancel():
                self._state.ask(None)
                self._state.notify(f"{self._title} cancelled.")
