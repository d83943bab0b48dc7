"""Gets the model's next reply: builds the request, makes room for it, and streams the answer."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.conversation import Conversation, tokens_of
from pycoded.agent.events import Listener, Notice, RequestStarted
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.requests.accounting import Accounting
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.requests.budget import Budget
from pycoded.agent.requests.compaction import MAX_ATTEMPTS, Compactor
from pycoded.agent.requests.prompts import PromptBuilder
from pycoded.agent.requests.streaming import ReplyStream
from pycoded.agent.requests.web_search import WebSearch, is_about_search
from pycoded.agent.requests.withholding import is_much_new
from pycoded.bridges.bridge import Request
from pycoded.errors import ContextOverflowError, ModelRefusedError, ProviderError, PycodedError
from pycoded.messages import Completed


class ReplyProtocol:
    """What a front end may change about the exchanges with the model. A PycodedError from it fails the turn."""

    request_seconds: float | None = None  # for one request, with its retries
    output_ceiling: int | None = None  # tokens in a reply, unless the model's own limit is lower
    when_too_long = "Use /clear to start a new conversation"

    def present(self, request: Request) -> Request:
        """The form in which the model gets the conversation, in a request for a summary too."""
        return request

    def prepare(self, request: Request) -> Request:
        return self.present(request)

    async def accept(self, completed: Completed) -> Completed | None:
        """Return the reply as history will hold it, or None to drop it and ask again."""
        return completed


class Requester(Struct, frozen=True):
    connection: ActiveModel
    policy: ExecutionPolicy
    prompts: PromptBuilder
    accounting: Accounting
    compactor: Compactor
    make_room: Callable[[int], Awaitable[bool]]  # from the overflows so far, to whether anything shrank
    forget_reads: Callable[[int], None]  # all but those of this many of the latest replies
    protocol: ReplyProtocol
    budget: Budget
    web_search: WebSearch
    emit: Listener

    async def next_reply(self, conversation: Conversation) -> Completed:
        await self.budget.check(self.connection, self.accounting)  # before a summary is paid for, too
        if warning := await self.connection.measure_window(self.protocol.request_seconds):
            self.emit(Notice(warning, "warning"))
        await self.web_search.settle()
        size = await self.compactor.measure(conversation, self._request(conversation))
        if (kept_replies := self.compactor.stub(conversation, size)) is not None:
            self.forget_reads(kept_replies)
        elif self.compactor.is_due(conversation, size):
            try:
                await self.make_room(0)
            except ProviderError as error:  # the request may fit all the same
                self.emit(Notice(f"Compaction failed: {error}", "warning"))
        try:
            received = await self._ask_until_it_fits(conversation)
        except ContextOverflowError as error:
            advice = f"{self.protocol.when_too_long}, or choose a model with a larger window."
            raise ContextOverflowError(f"{error}\nCompaction cannot make it fit. {advice}") from None
        self.budget.note_reply(received.message.usage)
        if usage := received.message.usage:
            conversation.add(self.accounting.record(self.connection.model, usage))
        if received.message.searches:  # the prompt was counted again after each, so the count is no measure of it
            size = await self.compactor.measure(conversation, self._as_it_stands(conversation))
            self.accounting.context_tokens = size + tokens_of(received.message)
        elif usage:
            self.accounting.note_count(conversation.messages, usage)
            self.compactor.calibrate(conversation, self._as_it_stands(conversation), usage)
        return received

    async def _ask_until_it_fits(self, conversation: Conversation) -> Completed:
        for overflows in range(1, MAX_ATTEMPTS + 1):
            try:
                return await self._ask(conversation, may_drop_media=overflows > 1 or is_much_new(conversation))
            except ContextOverflowError:
                if not await self.make_room(overflows):
                    raise
        return await self._ask(conversation, may_drop_media=True)

    async def _ask(self, conversation: Conversation, *, may_drop_media: bool) -> Completed:
        await self.budget.check(self.connection, self.accounting)
        if note := self.budget.take_request():
            conversation.add_note(note)
        seconds, ceiling = self.protocol.request_seconds, self.protocol.output_ceiling
        stream = ReplyStream(self.emit, seconds, ceiling=ceiling, may_drop_media=may_drop_media)
        request = self.protocol.prepare(self._request(conversation))
        self.emit(RequestStarted())
        try:
            return await self._receive(stream, request)
        except ModelRefusedError as refused:
            self.emit(Notice(f"{refused}\nUsing {refused.fallback} instead.", "warning"))
            await self.connection.switch(refused.fallback)
            request = replace(request, model=refused.fallback, effort=None)
            return await self._receive(stream, request)
        except (PycodedError, asyncio.CancelledError):
            # The user has read this much, and may refer to it.
            conversation.add_reply(stream.partial)
            raise
        finally:
            for usage in stream.extra_usage:
                conversation.add(self.accounting.record(self.connection.model, usage))

    async def _receive(self, stream: ReplyStream, request: Request) -> Completed:
        """An account, a model or a gateway may refuse the search, which must not cost the turn."""
        try:
            return await stream.receive(self.connection, request)
        except ProviderError as refusal:
            if not (request.web_search and is_about_search(refusal)) or stream.partial.text:
                raise
            completed = await stream.receive(self.connection, replace(request, web_search=False))
            self.web_search.give_up(refusal)
            return completed

    def _request(self, conversation: Conversation) -> Request:
        self.prompts.brief(conversation, self.policy.mode, self.policy.offer_to(self.connection.model))
        self.prompts.guide.add_note(conversation)
        return self._as_it_stands(conversation)

    def _as_it_stands(self, conversation: Conversation) -> Request:
        prefix, active = conversation.prefix, self.connection
        assert prefix
        return Request(
            active.model,
            prefix.system,
            conversation.messages,
            prefix.tools,
            conversation.cache_key,
            active.effort,
            info=active.infos.get(active.model),
            web_search=self.web_search.is_offered,
        )
