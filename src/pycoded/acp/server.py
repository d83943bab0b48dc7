"""The protocol's methods, and the sessions that are open."""

import asyncio
import gc
from argparse import Namespace
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from acp import PROTOCOL_VERSION, WIRE_VALIDATION_CONTEXT, RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from pycoded import __version__
from pycoded.acp import listing, login
from pycoded.acp.editor import Editor
from pycoded.acp.errors import failure, not_found, refusal
from pycoded.acp.opening import Opening, Projects, credentials, open_assistant, usable_model
from pycoded.acp.options import CAPABILITIES
from pycoded.acp.pipes import Answer, Pipes
from pycoded.acp.session import EditorSession
from pycoded.app.assistant import Assistant
from pycoded.crash_log import explain
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import LoginError, PycodedError
from pycoded.messages import Json
from pycoded.store.conversations import Conversations

_LAST_ANSWERS_SECONDS = 1
Method = tuple[type[BaseModel], Callable[[Any], Awaitable[Json | None]]]
Reopening = schema.LoadSessionRequest | schema.ResumeSessionRequest


class Server:
    def __init__(self, pipes: Pipes, flags: Namespace) -> None:
        self._pipes = pipes
        self._flags = flags
        self._connection = Connection(self._handle, pipes)
        self._capabilities = schema.ClientCapabilities()
        self._projects = Projects()
        self._sessions: dict[str, EditorSession] = {}
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._reopening = asyncio.Lock()
        self._handlers: set[asyncio.Task[Any]] = set()
        self._methods: dict[str, Method] = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "authenticate": (schema.AuthenticateRequest, self._authenticate),
            "session/new": (schema.NewSessionRequest, self._new),
            "session/load": (schema.LoadSessionRequest, self._reopen),
            "session/resume": (schema.ResumeSessionRequest, self._reopen),
            "session/list": (schema.ListSessionsRequest, self._list),
            "session/close": (schema.CloseSessionRequest, self._close),
            "session/prompt": (schema.PromptRequest, lambda asked: self._session(asked).prompt(asked)),
            "session/cancel": (schema.CancelNotification, self._cancel),
            "session/set_mode": (
                schema.SetSessionModeRequest,
                lambda asked: self._session(asked).options.set_mode(asked),
            ),
            "session/set_config_option": (
                schema.SetSessionConfigOptionSelectRequest,
                lambda asked: self._session(asked).options.set_option(asked),
            ),
        }

    async def serve(self) -> None:
        """Until the editor has gone. What it asked before that is still answered."""
        await self._connection.main_loop()
        await self._end_all()
        if self._handlers:
            await asyncio.wait(self._handlers, timeout=_LAST_ANSWERS_SECONDS)
        await asyncio.sleep(0.01)  # the SDK sends each answer from a task of its own
        await self._connection.close()
        await self._end_all()  # any that opened meanwhile

    async def _handle(self, name: str, params: object, is_notification: bool) -> Json | None:
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        handler.add_done_callback(self._handlers.discard)
        try:
            return await self._dispatch(name, params)
        except RequestError:
            if is_notification:
                return None  # the protocol has no answer for one
            raise

    async def _dispatch(self, name: str, params: object) -> Json | None:
        if name not in self._methods:
            raise RequestError.method_not_found(name)
        shape, method = self._methods[name]
        asked = _parsed(shape, params)
        try:
            return await method(asked)
        except RequestError:
            raise
        except LoginError as error:
            raise login.login_required(error.advising(login.HOW_TO_LOG_IN)) from None
        except Exception as error:
            raise failure(self._explained(error, asked)) from None

    def _explained(self, error: Exception, asked: BaseModel) -> str:
        if session := self._sessions.get(getattr(asked, "session_id", "")):
            return explain(error, session.assistant.agent.auth.gate)
        return str(error) if isinstance(error, PycodedError) else explain(error, credentials(self._flags).gate)

    async def _initialize(self, asked: schema.InitializeRequest) -> Json:
        self._capabilities = asked.client_capabilities or self._capabilities
        sessions: Json = {"list": {}, "resume": {}, "close": {}, "additionalDirectories": {}}
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "pycoded", "version": __version__},
            "agentCapabilities": {"loadSession": True, "sessionCapabilities": sessions, **CAPABILITIES},
            "authMethods": login.auth_methods(self._capabilities),
        }

    async def _authenticate(self, asked: schema.AuthenticateRequest) -> Json:
        if asked.method_id != login.METHOD:
            raise refusal(f"The only way to log in is {login.METHOD!r}.")
        await usable_model(credentials(self._flags), self._flags)
        return {}

    async def _new(self, asked: schema.NewSessionRequest) -> Json:
        session = await self._open(asked, self._projects.root_at(asked.cwd))
        return Answer({"sessionId": session.editor.session_id, **session.options.described()}, session.begin)

    async def _list(self, asked: schema.ListSessionsRequest) -> Json:
        return await in_daemon_thread(lambda: listing.page(asked, self._projects))

    async def _reopen(self, asked: Reopening) -> Json:
        """One that is open is opened afresh, since the terminal may have gone on with it."""
        root, session = self._projects.root_at(asked.cwd), self._sessions.get(asked.session_id)
        if Conversations(root).has(asked.session_id):
            session = await self._open(asked, root, asked.session_id)
            if isinstance(asked, schema.LoadSessionRequest):
                await session.updates.replay()
        elif not session or session.root != root:  # or else it is open, and nothing has been said in it
            raise not_found(f"No conversation saved in {asked.cwd} has this id.", asked.session_id)
        return Answer(session.options.described(), session.begin)

    async def _open(self, asked: Opening, root: Path, saved_id: str = "") -> EditorSession:
        editor = Editor(self._pipes, self._connection, self._capabilities, saved_id)
        assistant = await open_assistant(asked, root, self._projects, self._flags, editor)
        try:
            if saved_id:
                async with self._reopening:  # the last wait, so that an id has only one session
                    await self._end(saved_id)
                    await _reopen_aside(assistant, saved_id)
            editor.session_id = assistant.agent.conversation.id
            session = EditorSession(editor, assistant)
        except (Exception, asyncio.CancelledError):
            await in_daemon_thread(assistant.close)
            raise
        self._sessions[editor.session_id] = session
        if not gc.isenabled():  # the command line turned it off for start-up
            gc.freeze()
            gc.enable()
        return session

    async def _close(self, asked: schema.CloseSessionRequest) -> Json:
        await self._end(self._session(asked).editor.session_id)
        return Answer({}, gc.collect)  # its conversation, loop and threads are held in cycles

    async def _end(self, session_id: str) -> None:
        """Wait until no session has this id. It goes on closing if the caller is cancelled."""
        while session_id in self._sessions or session_id in self._closing:
            if session := self._sessions.pop(session_id, None):
                self._closing[session_id] = asyncio.create_task(session.close())
                self._closing[session_id].add_done_callback(lambda _: self._closing.pop(session_id))
            await asyncio.wait([self._closing[session_id]])

    async def _end_all(self) -> None:
        await asyncio.gather(*map(self._end, {*self._sessions, *self._closing}))

    async def _cancel(self, asked: schema.CancelNotification) -> None:
        self._session(asked).cancel()

    def _session(self, asked: Any) -> EditorSession:
        if asked.session_id not in self._sessions:
            raise not_found("No open session has this id.", asked.session_id)
        return self._sessions[asked.session_id]


async def _reopen_aside(assistant: Assistant, saved_id: str) -> None:
    """On a thread, as a long conversation would hold up the other sessions. A cancel waits for it to end."""
    opening = asyncio.ensure_future(in_daemon_thread(lambda: assistant.reopen(saved_id)))
    try:
        await asyncio.shield(opening)
    finally:
        await asyncio.wait([opening])


def _parsed(shape: type[BaseModel], params: object) -> BaseModel:
    try:
        return shape.model_validate({} if params is None else params, context=WIRE_VALIDATION_CONTEXT)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, ("params", *first["loc"])))
        raise refusal(f"{place}: {first['msg']}"[:500]) from None
