"""One reply as it streams in, with its retries, its deadline and the cures for a refusal, told as events."""

import asyncio
import re
from contextlib import aclosing

from msgspec.structs import replace

from pycoded.agent.events import Listener, ModelGone, Notice, Retrying
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.requests.withholding import (
    REPLAY,
    media_in,
    names_of,
    remedies,
    unanswered,
    without_refused,
)
from pycoded.bridges.bridge import Bridge, Request
from pycoded.bridges.failures import with_retries
from pycoded.errors import (
    ContextOverflowError,
    LowCreditError,
    MediaRefusedError,
    ModelGoneError,
    ProviderError,
    ReplayRefusedError,
)
from pycoded.messages import AssistantMessage, Completed, TextDelta, Usage
from pycoded.patterns import regex
from pycoded.searches import Search
from pycoded.text.masking import encodable

SHORTEST_AFFORDABLE = 256  # tokens; a shorter reply would only be cut off
_ABOUT_THE_CAP = regex(r"max\w{0,12}tokens|output (limit|tokens)|in the (output|completion)", re.IGNORECASE)


class ReplyStream:
    def __init__(
        self, emit: Listener, seconds: float | None = None, *, ceiling: int | None = None, may_drop_media: bool = False
    ) -> None:
        """`ceiling` caps the output of a request that has no cap, if the provider lets it.

        With `may_drop_media`, an overflow is first blamed on new images and PDFs.
        """
        self._ceiling = ceiling
        self._may_drop_media = may_drop_media
        self._seconds = seconds
        self._emit = emit
        self._shown: list[str] = []
        self._searches: list[Search] = []
        self._deadline: float | None = None
        self.extra_usage: list[Usage] = []  # billed, but not in the usage of the reply that `receive` returns

    @property
    def partial(self) -> AssistantMessage:
        """What has been shown of a reply that broke off."""
        return AssistantMessage(encodable("".join(self._shown)), searches=tuple(self._searches))

    async def receive(self, model: ActiveModel, request: Request) -> Completed:
        await model.bridge()
        try:
            async with asyncio.timeout(self._seconds) as timeout:
                self._deadline = timeout.when()
                fitted = await model.fit(request)
                offered, kept = (len(media_in(unanswered(each.messages))) for each in (request, fitted))
                if kept < offered:
                    self._emit(Notice(f"Only {kept} of the {offered} new images and PDFs can be sent.", "warning"))
                return await self._past_refusals(model, fitted)
        except TimeoutError:
            raise ProviderError(f"The request timed out: no complete reply within {self._seconds:g} s.") from None
        except ModelGoneError:
            self._emit(ModelGone())
            raise

    async def _past_refusals(self, model: ActiveModel, request: Request, left_out: tuple[str, ...] = ()) -> Completed:
        """Something is dropped for good only once a request without it has been answered."""
        try:
            return await self._within_ceiling(model, request)
        except ProviderError as error:
            # Leaving media out changes what came before signed thinking, so that refusal may follow the other.
            if self._shown or (left_out and not isinstance(error, ReplayRefusedError)):
                raise
            refusal = error
        for remedy in remedies(request.messages, refusal):
            reduced = replace(request, messages=without_refused(request.messages, remedy))
            try:
                completed = await self._past_refusals(model, reduced, () if remedy == (REPLAY,) else remedy)
            except ProviderError as error:
                if remedy != (REPLAY,) and (isinstance(error, MediaRefusedError) or error.is_bad_request):
                    continue
                raise
            if names := names_of(request.messages, remedy):
                self._emit(Notice(f"{refusal}\nDropped {names} from the conversation.", "warning"))
            reply = replace(completed.message, sent_without=(*completed.message.sent_without, *remedy))
            return replace(completed, message=reply)
        raise refusal

    async def _within_ceiling(self, model: ActiveModel, request: Request) -> Completed:
        """A model with a lower limit or a small window refuses the ceiling. With no cap, its own limit holds."""
        bridge = await model.bridge()
        if request.max_tokens or not (cap := model.output_cap(self._ceiling)):
            return await self._within_credit(bridge, request)
        try:
            return await self._within_credit(bridge, replace(request, max_tokens=cap))
        except ProviderError as error:
            if self._shown or isinstance(error, LowCreditError) or not _ABOUT_THE_CAP.search(str(error)):
                raise
        completed = await self._within_credit(bridge, request)
        model.drop_output_cap()
        return completed

    async def _within_credit(self, bridge: Bridge, request: Request) -> Completed:
        try:
            return await self._persist(bridge, request)
        except ContextOverflowError as error:
            error.is_bad_request = self._may_drop_media
            raise
        except LowCreditError as error:
            if error.tokens < SHORTEST_AFFORDABLE:
                raise
            self._emit(Notice(f"Your credit is low, so this reply is limited to {error.tokens:,} tokens.", "warning"))
            return await self._persist(bridge, replace(request, max_tokens=error.tokens))

    async def _persist(self, bridge: Bridge, request: Request) -> Completed:
        return await with_retries(lambda: self._stream(bridge, request), self._on_retry, deadline=self._deadline)

    async def _stream(self, bridge: Bridge, request: Request) -> Completed:
        counted: list[Usage] = []
        request = replace(request, on_extra_usage=counted.append, warn=lambda text: self._emit(Notice(text, "warning")))
        has_begun, searches = False, 0
        try:
            async with aclosing(bridge.stream(request)) as deltas:
                async for delta in deltas:
                    if isinstance(delta, Completed):
                        has_begun, searches = False, 0  # its own usage has all that
                        return delta
                    has_begun = True
                    if isinstance(delta, TextDelta):
                        self._shown.append(delta.text)
                    elif isinstance(delta, Search):
                        self._searches.append(delta)
                        searches += delta.is_billed
                    self._emit(delta)
        finally:
            self.extra_usage += (replace(each, searches=0) for each in counted)
            if has_begun:  # even where the prompt was counted, the output's count comes only at the end
                self.extra_usage.append(Usage(searches=searches, uncounted=1))
        raise ProviderError("The reply ended without finishing.")

    def _on_retry(self, attempt: int, attempts: int, delay: float, reason: str) -> None:
        self._shown.clear()
        self._searches.clear()
        self._emit(Retrying(attempt, attempts, delay, reason))
