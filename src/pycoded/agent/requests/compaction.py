"""Decides when the conversation must shrink, and asks the model for the summary."""

import asyncio
from contextlib import suppress

import msgspec

from pycoded.agent.conversation import BYTES_PER_TOKEN, Conversation, size_of
from pycoded.agent.events import Event, Listener, Notice, Retrying
from pycoded.agent.requests.accounting import Accounting
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.requests.streaming import ReplyStream
from pycoded.agent.requests.summary import Cut
from pycoded.bridges.bridge import Request
from pycoded.errors import ContextOverflowError, ProviderError
from pycoded.messages import UserMessage
from pycoded.models.model import Model

FULL_SHARE = 0.8  # of the window
GROWTH_SHARE = 0.1  # since the last attempt; a window that the prompt alone fills must not compact at each step
MAX_ATTEMPTS = 3
SHRINK = 3  # each attempt assumes a window this many times smaller
ASSUMED_WINDOW = 32_000  # tokens, when none is known and nothing has overflowed
SMALLEST_ROOM = 2000  # tokens
LOOK_UP_TOKENS = 6000  # a shorter conversation is not worth a request for the model list
LOOK_UP_SECONDS = 3


class Compactor:
    def __init__(self, connection: ActiveModel, accounting: Accounting, emit: Listener) -> None:
        self._connection = connection
        self._accounting = accounting
        self._emit = emit
        self._looked_up: set[Model] = set()
        self.reset()

    def reset(self) -> None:
        self._unseen: int | None = None  # the tokens of a request that the conversation's own estimate misses
        self._floor = 0

    def calibrate(self, conversation: Conversation, prompt_tokens: int) -> None:
        """The provider has counted a request for the conversation as it stands."""
        if prompt_tokens:
            self._unseen = prompt_tokens - conversation.tokens

    async def is_due(self, conversation: Conversation, request: Request) -> bool:
        if self._unseen is None:
            self._unseen = (size_of(request.system) + len(msgspec.json.encode(request.tools))) // BYTES_PER_TOKEN
        size = conversation.tokens + self._unseen
        if not self._window and size > LOOK_UP_TOKENS and request.model not in self._looked_up:
            self._looked_up.add(request.model)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._connection.look_up(lambda unlisted: None), LOOK_UP_SECONDS)
        if not (window := self._window):
            return False
        return size > window * FULL_SHARE and conversation.tokens - self._floor > window * GROWTH_SHARE

    async def compact(self, conversation: Conversation, focus: str, overflows: int, seconds: float | None) -> bool:
        """Return whether there was anything to shrink. An error or a cancel leaves the history as it was."""
        before = self._floor = conversation.tokens
        size = before + max(self._unseen or 0, 0)
        # A request that overflowed is a better bound than a catalog, which may be wrong or silent.
        room = min(self._window or size, size) if overflows else self._window or max(size, ASSUMED_WINDOW)
        room //= SHRINK ** max(overflows - 1, 0)
        for attempt in range(MAX_ATTEMPTS):
            cut = Cut(conversation, max(room // SHRINK**attempt, SMALLEST_ROOM))
            if not cut.has_older and cut.clip is None:
                return False
            if not attempt:
                self._emit(Notice("Compacting the conversation…"))
            with suppress(ContextOverflowError):
                summary = await self._summarize(conversation, cut, focus, seconds) if cut.has_older else ""
                break
        else:
            raise ContextOverflowError("Even a short request for a summary does not fit the model's context window.")
        conversation.add(cut.record(summary))
        self._floor = conversation.tokens
        self._unseen = None
        self._emit(Notice(f"Compacted from about {before:,} tokens to {conversation.tokens:,}."))
        if cut.clip is not None:
            self._emit(Notice("The latest message was too long for the window. The model sees its ends.", "warning"))
        return True

    @property
    def _window(self) -> int | None:
        return self._connection.window

    async def _summarize(self, conversation: Conversation, cut: Cut, focus: str, seconds: float | None) -> str:
        model = self._connection.model
        request = Request(
            model, cut.instruction(conversation.gate.mask(focus)), [UserMessage(cut.older_text())], (), conversation.id
        )
        stream = ReplyStream(self._tell_retries, seconds)
        completed = await stream.receive(self._connection, request)
        if usage := completed.message.usage:
            conversation.add(self._accounting.record(model, usage))
        if completed.stop == "refusal" or not completed.message.text.strip():
            raise ProviderError("The model sent no summary, so the conversation was not compacted.")
        return completed.message.text.strip()

    def _tell_retries(self, event: Event) -> None:
        if isinstance(event, Retrying):
            self._emit(Notice(f"{event.reason}\nRetrying the summary in {event.delay:g} s.", "warning", event.delay))
