"""Approvals and dialogs, as requests to the editor: when they are put, and what becomes of the answers."""

import asyncio
from collections.abc import Awaitable, Callable

from pycoded.acp.editor import Editor
from pycoded.acp.questions.dialogs import Dialogs
from pycoded.acp.questions.permissions import NoAnswerError, Option, PermissionRow, details_of, options_for, row_for
from pycoded.acp.showing.markdown import literal
from pycoded.acp.showing.tool_calls import text_content
from pycoded.agent.events import ApprovalClosed, ApprovalRequested, Event
from pycoded.agent.permissions.approval import Approval, Decision
from pycoded.app.assistant import Assistant
from pycoded.app.questions import Dialog
from pycoded.app.words.answers import Answer
from pycoded.app.words.trust import TRUST_QUESTION, about_trusting
from pycoded.errors import PycodedError

MAX_FORM_TRIES = 3  # a client that answers by itself would give the same wrong values for ever


class Asking:
    """It lives on the connection's loop. Nothing is asked before the first prompt, as an editor may not know the
    session until then, and may fail a request that it cannot place."""

    def __init__(self, editor: Editor, assistant: Assistant, flush: Callable[[], Awaitable[None]]) -> None:
        self._editor = editor
        self._flush = flush  # a question comes after the text and the rows that led to it
        self._state, self._session, self._agent = assistant.state, assistant.session, assistant.agent
        self._root = assistant.agent.workspace.project.root
        self._dialogs = Dialogs(editor, self._root, assistant.agent.auth.gate.mask, self._state.notify)
        self._may_ask = self._is_settling = False
        self._holds_dialogs = False  # from a cancel until the next prompt
        self._trust: asyncio.Task[bool | None] | None = None
        self._approval: tuple[Approval, asyncio.Task[None]] | None = None
        self._dialog: tuple[Dialog, asyncio.Task[None]] | None = None
        assistant.events.subscribe(self._hear)
        self._state.watch_dialogs(lambda: self._editor.soon(self._follow))

    async def ask_trust(self) -> bool:
        """At a prompt in an untrusted folder, whose session has not started. The caller stores a yes."""
        text, is_advisable = about_trusting(self._root)
        yes, no = Option("trust", "Trust", "allow_always", True), Option("no", "Do not trust", "reject_once", False)
        details = {"content": [text_content(literal(text))]}
        row = PermissionRow(self._editor, TRUST_QUESTION)
        asked = row.ask(details, [yes, no] if is_advisable else [no, yes])
        self._trust = asyncio.create_task(asked)
        await asyncio.wait([self._trust])
        return not self._trust.cancelled() and bool(self._trust.result())

    def begin(self) -> None:
        """A prompt has come, and the session runs."""
        self._may_ask, self._holds_dialogs = True, False
        self._follow()

    async def catch_up(self) -> None:
        """Ask what has waited for a prompt, as the turn may depend on it."""
        self.begin()
        if review := self._session.review_put_off():
            await asyncio.wrap_future(review)
        await self._answer_dialogs()

    async def settle(self) -> bool:
        """The turn has ended, and its prompt is still open. Return whether an answer may have started more work."""
        self._is_settling = True
        try:
            return await self._answer_dialogs()
        finally:
            self._is_settling = False

    def cancel(self) -> None:
        """The editor has cancelled the prompt, and waits for its answer. So no question may hold that up."""
        self._session.cancel(puts_review_off=True)
        self._holds_dialogs = True
        if self._trust:
            self._trust.cancel()
        if self._dialog:
            self._dialog[1].cancel()
            self._reply(self._dialog[0], self._dialog[0].dismiss)
        self._state.dismiss()

    def close(self) -> None:
        self._may_ask = False
        for task in filter(None, (self._trust, *(each and each[1] for each in (self._approval, self._dialog)))):
            task.cancel()

    def _hear(self, event: Event) -> None:
        if isinstance(event, ApprovalRequested | ApprovalClosed):
            self._editor.soon(self._follow)

    def _follow(self) -> None:
        """Withdraw the requests that State no longer holds, and send those that are new."""
        with self._state.lock:
            approval, dialog = self._state.approval, self._state.dialog
            takes_message = self._state.takes_message
            is_withdrawn = self._dialog and not self._state.is_open(self._dialog[0])
        if self._approval and self._approval[0] is not approval:
            self._approval[1].cancel()
            self._approval = None
        if self._dialog and (is_withdrawn or self._dialog[1].done()):
            self._dialog[1].cancel()
            self._dialog = None
        if not self._may_ask:
            return
        if approval and not self._approval:
            self._approval = approval, asyncio.create_task(self._put_approval(approval))
        is_due = dialog and (dialog.choices or dialog.field) and (self._is_settling or not takes_message)
        if dialog and is_due and not (self._dialog or self._holds_dialogs):
            self._dialog = dialog, asyncio.create_task(self._put_dialog(dialog, takes_message))

    async def _answer_dialogs(self) -> bool:
        was_asked = False
        self._follow()
        while self._dialog:
            await asyncio.wait([self._dialog[1]])
            await self._session.caught_up()  # the answer may bring the next question
            self._follow()
            was_asked = True
        return was_asked

    async def _put_approval(self, approval: Approval) -> None:
        decision: Decision | None = Answer.NO.value
        try:
            await self._flush()
            decision = await self._ask_approval(approval)
        except ConnectionError:  # the session is closing, which leaves a review to the next start
            return
        except Exception as error:
            self._session.report(error)
        if decision is None and approval.occasion != "grant":  # a job may ask for one between turns
            self._session.cancel(puts_review_off=True)
        else:
            self._session.decide(approval, decision or Answer.NO.value)

    async def _ask_approval(self, approval: Approval) -> Decision | None:
        row, is_open = row_for(self._editor, approval), True

        def show_errors() -> None:
            if is_open:
                row.change(**details_of(approval, self._root))

        errors = approval.errors.found if approval.errors else ()
        details = await asyncio.to_thread(details_of, approval, self._root)
        try:
            if approval.errors:
                approval.errors.watch(lambda: self._editor.soon(show_errors))
                if approval.errors.found != errors:
                    self._editor.soon(show_errors)
            options = options_for(approval, self._state.status.mode)
            return await row.ask(details, options)
        finally:
            is_open = False

    async def _put_dialog(self, dialog: Dialog, takes_message: bool) -> None:
        problem = ""
        try:
            await self._flush()
            for _ in range(MAX_FORM_TRIES):
                reply = await self._dialogs.ask(dialog, takes_message=takes_message, problem=problem)
                if not (problem := self._reply(dialog, reply)):
                    return
            raise NoAnswerError(f"{problem} The question was closed.")
        except ConnectionError:
            self._may_ask = False
        except Exception as error:
            self._session.report(error)
            self._reply(dialog, dialog.dismiss)

    def _reply(self, dialog: Dialog, callback: Callable[[], object]) -> str:
        """Return why the dialog did not take it. A late answer is dropped."""
        try:
            self._state.answer(dialog, callback)
        except PycodedError as error:
            return str(error)
        return ""
