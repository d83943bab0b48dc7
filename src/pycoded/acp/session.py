"""One of the editor's sessions: an assistant, the parts that translate for it, and the life of a prompt."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from acp.schema import PromptRequest

from pycoded.acp.editor import Editor
from pycoded.acp.ending import Ending
from pycoded.acp.options import Options
from pycoded.acp.questions.asking import Asking
from pycoded.acp.showing.updates import Updates
from pycoded.agent.events import Event, QueueEmptied, TurnFinished
from pycoded.app.assistant import Assistant
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import PycodedError
from pycoded.messages import Json


class EditorSession:
    """It lives on the connection's loop."""

    def __init__(self, editor: Editor, assistant: Assistant) -> None:
        self.editor = editor
        self.assistant = assistant
        self.updates = Updates(editor, assistant)
        self.asking = Asking(editor, assistant, self.updates.flush)
        self.options = Options(editor, assistant)
        self.root = assistant.agent.workspace.project.root
        self._has_begun = self._is_closed = False
        self._sending = asyncio.Lock()  # so that prompts keep their order
        self._connecting: asyncio.Future[Any] | None = None
        self._prompts: set[asyncio.Task[str]] = set()  # a second one joins the turn, as a typed message does
        self._cancelled: set[asyncio.Task[str]] = set()
        self._ending = Ending()
        self._turn_ended = asyncio.Event()
        self._named_as = editor.session_id
        assistant.events.subscribe(self._hear)

    def begin(self) -> None:
        """The editor knows the session now. Nothing of an untrusted folder is loaded yet."""
        if self._has_begun or self._is_closed:
            return
        self._has_begun = True
        self.assistant.tell_of_mode()
        self.updates.begin()
        self.options.begin()
        self._start_if_trusted()

    async def prompt(self, request: PromptRequest) -> Json:
        self.begin()  # an editor that resumes knows the id, and need not wait for the answer
        prompt = asyncio.create_task(self._carry_out(request, set(self._prompts)))
        self._prompts.add(prompt)
        try:
            while not prompt.done():
                try:
                    await asyncio.wait([prompt])
                except asyncio.CancelledError:  # `$/cancel_request`
                    self.cancel()
            await self.updates.flush()
            if prompt in self._cancelled:  # then never an error
                with suppress(Exception, asyncio.CancelledError):
                    prompt.result()
                return {"stopReason": "cancelled"}
            return {"stopReason": prompt.result()}
        finally:
            self._prompts.discard(prompt)
            self._cancelled.discard(prompt)

    def cancel(self) -> None:
        self._cancelled |= self._prompts
        self.asking.cancel()  # and the turn
        if self._connecting:
            self._connecting.cancel()
        if not self.assistant.session.has_started:  # they wait only for the answer about trust
            for prompt in self._prompts:
                prompt.cancel()

    async def close(self) -> None:
        """End all that it started. An open prompt is answered as cancelled."""
        self._is_closed = True
        self._cancelled |= self._prompts
        self.asking.close()
        self.options.close()
        await in_daemon_thread(self.assistant.close)
        await self.updates.flush()
        for prompt in self._prompts:
            prompt.cancel()
        self.updates.close()

    async def _carry_out(self, request: PromptRequest, earlier: set[asyncio.Task[str]]) -> str:
        async with self._sending:
            if ending := earlier & self._cancelled:  # a message that joined their turn would go with it
                await asyncio.wait(ending)
            sent = await self._send(request, is_alone=all(each.done() for each in earlier))
        if sent:
            await asyncio.wait([asyncio.wrap_future(sent)])
        await self._idle()
        while not self._is_cancelled and await self.asking.settle():
            await self._idle()
        self._tell_where_saved()
        return self._ending.stop_reason()

    async def _send(self, request: PromptRequest, *, is_alone: bool) -> Future[Any] | None:
        """First comes all that the screen has behind it by the time that a message is typed."""
        steps = [self._require_trust, self._take_new_login, self._connect, self.asking.catch_up]
        for step in (*steps, self._idle) if is_alone else steps:
            if not self._is_cancelled:
                await step()
        if self._is_cancelled:
            return None
        if is_alone:
            self._ending = Ending()
        return self.options.send(request)

    @property
    def _is_cancelled(self) -> bool:
        return asyncio.current_task() in self._cancelled

    async def _require_trust(self) -> None:
        if not self._start_if_trusted():
            if not await self.asking.ask_trust():
                raise PycodedError(f"{self.root} is not trusted, so nothing was sent.")
            self.assistant.agent.auth.config.trust(self.root)
            self._start_if_trusted()

    def _start_if_trusted(self) -> bool:
        """Another session may have got the answer meanwhile."""
        session, config = self.assistant.session, self.assistant.agent.auth.config
        if not session.has_started:
            config.refresh()
            if config.is_trusted(self.root):
                session.start()
        return session.has_started

    async def _connect(self) -> None:
        """Or else the first message would go before a review that was left, and without the servers' tools."""
        session = self.assistant.session
        if not self._connecting:
            self.asking.begin()
            ready = asyncio.wrap_future(session.spawn(self.assistant.plugins.ready()))
            both = asyncio.gather(session.offered(), ready, return_exceptions=True)
            self._connecting = asyncio.shield(both)  # a cancel ends only the wait
            await asyncio.wait([self._connecting])

    async def _take_new_login(self) -> None:
        if self._ending.needs_login:
            agent = self.assistant.agent
            agent.auth.config.refresh()
            await asyncio.wrap_future(self.assistant.session.switch_model(agent.connection.model))

    def _tell_where_saved(self) -> None:
        """A session's id cannot change, but a second pycoded that has the conversation open moves it to a copy."""
        if (saved_as := self.assistant.agent.conversation.saved_as) and saved_as != self._named_as:
            self._named_as = saved_as
            self.assistant.state.notify(f"This is now saved as {saved_as}. To go on later, open that session.")

    async def _idle(self) -> None:
        while True:
            self._turn_ended.clear()
            await self.assistant.session.caught_up()
            if self.assistant.state.activity is None:
                return
            await self._turn_ended.wait()

    def _hear(self, event: Event) -> None:
        self._ending(event)
        if isinstance(event, TurnFinished):
            self.editor.soon(self._turn_ended.set)
        elif isinstance(event, QueueEmptied):  # the screen puts them back in its prompt
            for message in event.unsent:
                start = self.assistant.agent.auth.gate.mask(message).partition("\n")[0][:200]
                self.assistant.state.notify(f"Not sent: {start}", "warning")
