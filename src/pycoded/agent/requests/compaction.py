"""Decides when the conversation must shrink, and how: by stubs for old results, or by a summary from the model."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.conversation import Conversation, Stubbed, tokens_of, with_stubs
from pycoded.agent.events import Event, Listener, Notice, Retrying
from pycoded.agent.requests.accounting import Accounting
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.requests.streaming import ReplyStream
from pycoded.agent.requests.summary import KEPT_SHARE, MAX_KEPT_TOKENS, Cut
from pycoded.bridges.bridge import Request
from pycoded.errors import ContextOverflowError, ProviderError
from pycoded.messages import AssistantMessage, Completed, Message, Usage, UserMessage
from pycoded.models.model import Model, Prices
from pycoded.settings.config import UserConfig

FULL_SHARE = 0.8  # of the window
TIER_SHARE = 0.9  # of the size at which prices rise; the rest is for the error of our estimate
USUAL_LIMIT = 250_000  # tokens; every request pays for them all again, however large the window
STUBS_AT = 120_000  # tokens
STUBBED_OVER = 250  # tokens
# A batch has all that stays written to the cache anew. If half goes, that is repaid within 12 to 24 requests.
LEAST_STUBBED_SHARE = 0.5
CACHE_SECONDS = 270  # the shortest-lived caches last five minutes
USUAL_READ_PRICE = 0.1  # of a cached token, as a share of the input price
GROWTH_SHARE = 0.1  # since the last attempt; a window that the prompt alone fills must not compact at each step
MAX_ATTEMPTS = 3
SHRINK = 3  # each attempt assumes a window this many times smaller
ASSUMED_WINDOW = 32_000  # tokens, when none is known and nothing has overflowed
SMALLEST_ROOM = 2000  # tokens
LOOK_UP_TOKENS = 6000  # a shorter conversation is not worth a request for the model list
LOWEST_TIER = 30_000  # tokens; under this, prices do not rise
LOOK_UP_SECONDS = 3


class Exchange(Protocol):
    """How this front end talks to the model."""

    request_seconds: float | None

    def present(self, request: Request) -> Request: ...


class _Cached(Struct, frozen=True):
    """The latest request, which a provider with a working cache now holds."""

    request: Request
    length: int  # how many messages it had; the list has grown since
    tokens: int
    at: float  # on the wall clock, which also runs while the machine sleeps


class Compactor:
    def __init__(self, connection: ActiveModel, accounting: Accounting, config: UserConfig, emit: Listener) -> None:
        self._connection = connection
        self._accounting = accounting
        self._config = config
        self._emit = emit
        self._looked_up: set[Model] = set()
        self.reset()

    def reset(self) -> None:
        self._unseen: int | None = None  # the tokens of a request that the conversation's own estimate misses
        self._floor = self._stub_floor = 0
        self._cached: _Cached | None = None

    @property
    def limit(self) -> int:
        """The size of a request, in tokens, past which the conversation is summarized."""
        tiers = prices.tiers if (prices := self._prices) else ()
        usual = min([USUAL_LIMIT, *(tier.above * TIER_SHARE for tier in tiers)])
        wanted = self._config.compact_at(self._connection.model) or usual
        return int(min(wanted, window * FULL_SHARE) if (window := self._window) else wanted)

    def calibrate(self, conversation: Conversation, request: Request, usage: Usage) -> None:
        """The provider has counted this request, which was for the conversation as it stands."""
        if usage.prompt_tokens:
            self._unseen = usage.prompt_tokens - conversation.tokens
        cached = _Cached(request, len(conversation.messages), usage.prompt_tokens, time.time())
        self._cached = cached if usage.cached_tokens else None

    async def measure(self, conversation: Conversation, request: Request) -> int:
        """The request's tokens, as far as they can be foretold. If they are many, the model's limits are looked up."""
        if self._unseen is None:
            self._unseen = conversation.prefix.tokens if conversation.prefix else 0
        size = conversation.tokens + self._unseen
        is_known = self._window and (self._prices or size < LOWEST_TIER)
        if not is_known and size > LOOK_UP_TOKENS and request.model not in self._looked_up:
            self._looked_up.add(request.model)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._connection.look_up(lambda unlisted: None), LOOK_UP_SECONDS)
        return size

    def is_due(self, conversation: Conversation, size: int) -> bool:
        if size <= (limit := self.limit) or conversation.tokens - self._floor <= limit / FULL_SHARE * GROWTH_SHARE:
            return False
        # What the model has yet to read is never summarized merely to save money.
        is_full = (window := self._window) and size > window * FULL_SHARE
        return bool(is_full) or any(isinstance(message, AssistantMessage) for message in conversation.messages)

    def stub(self, conversation: Conversation, size: int) -> int | None:
        """Stub the old results if that pays. If so, return how many replies still have theirs."""
        limit, before = self.limit, conversation.tokens
        if size <= max(min(STUBS_AT, limit), limit / 2):
            return None
        if before - self._stub_floor < limit * GROWTH_SHARE and not self.is_due(conversation, size):
            return None  # the search below is not for every request
        self._stub_floor, messages = before, conversation.messages
        batch = Stubbed(_recent(messages, min(limit / FULL_SHARE * KEPT_SHARE, MAX_KEPT_TOKENS)), STUBBED_OVER)
        saved = before - sum(map(tokens_of, with_stubs(messages, batch)))
        if saved < before * LEAST_STUBBED_SHARE or size - saved > limit * (1 - GROWTH_SHARE):
            return None
        conversation.add(batch)
        self.reset()
        self._accounting.context_tokens = size - saved
        self._emit(Notice(f"Shortened old tool results: from about {before:,} tokens to {conversation.tokens:,}."))
        return sum(isinstance(each, AssistantMessage) and bool(each.calls) for each in messages[-batch.kept :])

    async def compact(
        self,
        conversation: Conversation,
        settle_focus: Callable[[], Awaitable[str | None]],
        overflows: int,
        exchange: Exchange,
    ) -> bool:
        """Return whether anything shrank. An error, a cancel, or None for a focus leaves the history as it was."""
        focus = ""
        before = self._floor = conversation.tokens
        size = before + max(self._unseen or 0, 0)
        # A request that overflowed is a better bound than a catalog, which may be wrong or silent.
        room = min(self._window or size, size) if overflows else self._window or max(size, ASSUMED_WINDOW)
        room //= SHRINK ** max(overflows - 1, 0)
        for attempt in range(MAX_ATTEMPTS):
            window = max(room // SHRINK**attempt, SMALLEST_ROOM)
            cut = Cut(conversation, max(min(window, int(self.limit / FULL_SHARE)), SMALLEST_ROOM), window)
            if not cut.has_older and cut.clip is None:
                return False
            if not attempt:
                if (settled := await settle_focus()) is None:
                    return False
                focus = conversation.gate.mask(settled)  # a hook may have added to it
                self._emit(Notice("Compacting the conversation…"))
            if overflows or attempt:
                self._cached = None  # too long to send again
            with suppress(ContextOverflowError):
                summary = await self._summarize(conversation, cut, focus, exchange) if cut.has_older else ""
                break
        else:
            raise ContextOverflowError("Even a short request for a summary does not fit the model's context window.")
        conversation.add(cut.record(summary))
        self.reset()
        self._floor = conversation.tokens
        self._emit(Notice(f"Compacted from about {before:,} tokens to {conversation.tokens:,}."))
        if cut.clip is not None:
            self._emit(Notice("The latest message was too long for the window. The model sees its ends.", "warning"))
        return True

    @property
    def _window(self) -> int | None:
        return self._connection.window

    @property
    def _prices(self) -> Prices | None:
        info = self._connection.infos.get(self._connection.model)
        return info.prices if info else None

    async def _summarize(self, conversation: Conversation, cut: Cut, focus: str, exchange: Exchange) -> str:
        record = UserMessage(cut.older_text())
        if in_place := self._request_in_place(conversation, cut, focus, tokens_of(record)):
            with suppress(ContextOverflowError):
                completed = await self._ask(conversation, exchange.present(in_place), exchange)
                if completed.stop == "done" and (summary := cut.summary_in(completed.message)):
                    return summary
        model, infos = self._connection.model, self._connection.infos
        apart = Request(model, cut.instruction(focus), [record], (), conversation.cache_key, info=infos.get(model))
        completed = await self._ask(conversation, apart, exchange)
        if completed.stop == "refusal" or not completed.message.text.strip():
            raise ProviderError("The model sent no summary, so the conversation was not compacted.")
        return completed.message.text.strip()

    def _request_in_place(self, conversation: Conversation, cut: Cut, focus: str, apart: int) -> Request | None:
        """The latest request again, with a note that asks for the summary, if that costs less than `apart` tokens."""
        cached, messages, active = self._cached, conversation.messages, self._connection
        if not cached or cached.request.messages is not messages or time.time() - cached.at > CACHE_SECONDS:
            return None
        if (cached.request.model, cached.request.effort) != (active.model, active.effort):
            return None
        if cached.request.web_search and not self._config.wants_web_search:
            return None
        end = max(cached.length, len(messages) - cut.kept)
        if end < len(messages) and isinstance(reply := messages[end], AssistantMessage) and not reply.calls:
            end += 1  # or the note would be joined to the user's message, which the cache has without it
        sent = [*messages[:end], cut.note_asking(focus)]
        added, prices = sum(map(tokens_of, sent[cached.length :])), self._prices
        share = prices.cache_read / prices.input if prices and prices.cache_read and prices.input else USUAL_READ_PRICE
        if cached.tokens + added > self.limit / TIER_SHARE or cached.tokens * share + added >= apart:
            return None
        return replace(cached.request, messages=sent)

    async def _ask(self, conversation: Conversation, request: Request, exchange: Exchange) -> Completed:
        stream = ReplyStream(self._tell_retries, exchange.request_seconds)
        try:
            completed = await stream.receive(self._connection, request)
        finally:
            for extra in stream.extra_usage:
                conversation.add(self._accounting.record(request.model, extra))
        if usage := completed.message.usage:
            conversation.add(self._accounting.record(request.model, usage))
        return completed

    def _tell_retries(self, event: Event) -> None:
        if isinstance(event, Retrying):
            self._emit(Notice(f"{event.reason}\nRetrying the summary in {event.delay:g} s.", "warning", event.delay))


def _recent(messages: Sequence[Message], budget: float) -> int:
    """How many of the latest messages fit, from a reply on. The last reply's results are unread, so they always do."""
    kept = 0
    for count, message in enumerate(reversed(messages), 1):
        if (budget := budget - tokens_of(message)) < 0 and kept:
            break
        if isinstance(message, AssistantMessage):
            kept = count
    return kept
