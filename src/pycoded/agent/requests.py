"""Gets the model's next reply: builds the request, makes room for it, and streams the answer."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from pycoded.agent.accounting import Accounting
from pycoded.agent.active_model import ActiveModel
from pycoded.agent.compaction import MAX_ATTEMPTS, Compactor
from pycoded.agent.conversation import Conversation
from pycoded.agent.events import Listener, Notice, RequestStarted
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.prompts import PromptBuilder
from pycoded.agent.streaming import ReplyStream
from pycoded.bridges.bridge import Request
from pycoded.errors import ContextOverflowError, ModelRefusedError, ProviderError, PycodedError
from pycoded.messages import AssistantMessage, Completed
from pycoded.tools.registry import sources_note
from pycoded.tools.tool import Reach


class ReplyProtocol:
    """Any method may raise a PycodedError, which fails the turn."""

    request_seconds: float | None = None  # for one request, with its retries

    def prepare(self, request: Request) -> Request:
        return request

    async def accept(self, completed: Completed) -> Completed | None:
        """Return the reply as history will hold it, or None to drop it and ask again."""
        return completed

    def object_to(self, final: AssistantMessage) -> str | None:
        """Return why the turn may not end with this reply; the model is told and goes on."""
        return None


@dataclass(frozen=True)
class Requester:
    connection: ActiveModel
    policy: ExecutionPolicy
    prompts: PromptBuilder
    accounting: Accounting
    compactor: Compactor
    make_room: Callable[[int], Awaitable[bool]]  # from the overflows so far, to whether anything shrank
    clean: Callable[[str], str]
    emit: Listener

    async def next_reply(self, conversation: Conversation, protocol: ReplyProtocol) -> Completed:
        if await self.compactor.is_due(conversation, self._request(conversation)):
            try:
                await self.make_room(0)
            except ProviderError as error:  # the request may fit all the same
                self.emit(Notice(f"Compaction failed: {self.clean(str(error))}", "warning"))
        try:
            received = await self._ask_until_it_fits(conversation, protocol)
        except ContextOverflowError as error:
            less = "Use /clear to start a new conversation" if self.policy.is_attended else "Send less"
            advice = f"Compaction cannot make it fit. {less}, or choose a model with a larger window."
            raise ContextOverflowError(f"{error}\n{advice}") from None
        if usage := received.message.usage:
            conversation.add(self.accounting.record(self.connection.model, usage))
            self.accounting.context_tokens = usage.total
            self.compactor.calibrate(conversation, usage.prompt_tokens)
        return received

    async def _ask_until_it_fits(self, conversation: Conversation, protocol: ReplyProtocol) -> Completed:
        for overflows in range(1, MAX_ATTEMPTS + 1):
            try:
                return await self._ask(conversation, protocol)
            except ContextOverflowError:
                if not await self.make_room(overflows):
                    raise
        return await self._ask(conversation, protocol)

    async def _ask(self, conversation: Conversation, protocol: ReplyProtocol) -> Completed:
        stream = ReplyStream(self.emit, self.clean, protocol.request_seconds)
        request = protocol.prepare(self._request(conversation))
        self.emit(RequestStarted())
        try:
            return await stream.receive(self.connection, request)
        except ModelRefusedError as refused:
            self.emit(Notice(f"{self.clean(str(refused))}\nUsing {refused.fallback} instead.", "warning"))
            await self.connection.switch(refused.fallback)
            request = replace(request, model=refused.fallback, effort=None)
            return await stream.receive(self.connection, request)
        except (PycodedError, asyncio.CancelledError):
            # The user has read this much, and may refer to it.
            conversation.add_reply(AssistantMessage(stream.partial_text))
            raise

    def _request(self, conversation: Conversation) -> Request:
        return Request(
            self.connection.model,
            self.prompts.system(self.policy.mode) + sources_note(self.policy.allowed_tools(Reach.PROGRAM)),
            conversation.messages,
            [tool.schema for tool in self.policy.allowed_tools(Reach.REQUEST)],
            conversation.id,
            self.connection.effort,
        )
