"""What a request leaves out of the history: media that the model cannot take, and whatever a provider has refused.

A reply that was got by leaving something out names it in `sent_without`, and later requests then leave it out too.
"""

import hashlib
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence

from msgspec import structs

from pycoded.agent.conversation import Conversation, tokens_of
from pycoded.errors import MediaRefusedError, ProviderError, ReplayRefusedError
from pycoded.messages import AssistantMessage, Media, Message, ToolResult, UserMessage

MAX_MEDIA_BYTES = 14_000_000  # under 20 MB as base64
MAX_MEDIA = 20  # with more, Anthropic accepts only small images
MOST_TRIED_ALONE = 5
MUCH_SHARE = 0.25
REPLAY = "replay"  # in `sent_without`, beside the marks of media

Carrier = UserMessage | ToolResult


class Fitter:
    """Keeps its last result, so that a turn that brings no media and no refusal looks only at what is new."""

    def __init__(self, takes: Callable[[Media], Awaitable[bool]]) -> None:
        self._takes = takes
        self._source: Sequence[Message] = ()
        self._fitted: list[Message] = []
        self._samples: dict[str, Media] = {}  # one of each kind
        self._closed: set[str] = set()

    async def fit(self, messages: Sequence[Message]) -> Sequence[Message]:
        closed = await self._closed_among(self._samples) if messages is self._source else None
        new = messages[len(self._fitted) :]  # the same list only ever grows
        if closed == self._closed and _is_plain(new):
            self._fitted += new
            return self._fitted
        kept = without_refused(messages)
        samples = {media.kind: media for media in media_in(kept)}
        closed = await self._closed_among(samples)
        self._source, self._samples, self._closed = messages, samples, closed
        self._fitted = within_limits(_without_kinds(kept, closed)) if samples else kept
        return self._fitted

    async def _closed_among(self, samples: dict[str, Media]) -> set[str]:
        return {kind for kind, media in samples.items() if not await self._takes(media)}


def mark_of(media: Media) -> str:
    return hashlib.sha256(media.data).hexdigest()[:16]


def _is_plain(messages: Sequence[Message]) -> bool:
    return not any(each.sent_without if isinstance(each, AssistantMessage) else each.media for each in messages)


def media_in(messages: Sequence[Message]) -> list[Media]:
    return [media for each in messages if not isinstance(each, AssistantMessage) for media in each.media]


def unanswered(messages: Sequence[Message]) -> Sequence[Message]:
    """Those after the last reply, which no provider has accepted yet."""
    replies = (index for index in reversed(range(len(messages))) if isinstance(messages[index], AssistantMessage))
    return messages[next(replies, -1) + 1 :]


def is_much_new(conversation: Conversation) -> bool:
    """A summary would then swallow new media that the model has never seen, rather than make room for it."""
    return sum(map(tokens_of, unanswered(conversation.messages))) > conversation.tokens * MUCH_SHARE


def without_refused(messages: Sequence[Message], just_refused: Collection[str] = ()) -> list[Message]:
    refused, kept = set(just_refused), []
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            if REPLAY in refused and (message.replay or message.reasoning_field):
                message = structs.replace(message, replay=None, reasoning_field="")
            refused.update(message.sent_without)
        elif message.media and refused - {REPLAY}:
            gone = [media for media in message.media if mark_of(media) in refused]
            message = _without(message, gone, "the provider refused it")
        kept.append(message)
    return kept[::-1]


def _without_kinds(messages: Sequence[Message], kinds: Collection[str]) -> list[Message]:
    def fitted(message: Carrier) -> Carrier:
        gone = [media for media in message.media if media.kind in kinds]
        return _without(message, gone, "this model cannot read one")

    return [each if isinstance(each, AssistantMessage) or not each.media else fitted(each) for each in messages]


def within_limits(messages: Sequence[Message]) -> list[Message]:
    """Leaving media out loses the cached prefix, so each time enough goes to free half of the room.

    It decides at each reply as it did when that reply was asked for, so that a resumed conversation is sent the same.
    """
    kept, fitted = deque[tuple[int, Media]](), list(messages)
    answered = 0  # the messages up to the latest reply

    def exceeds(share: float) -> bool:
        return len(kept) > MAX_MEDIA * share or sum(len(media.data) for _, media in kept) > MAX_MEDIA_BYTES * share

    for position, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            answered = position
        elif message.media:
            kept.extend((position, media) for media in message.media)
            is_full = exceeds(1)
            while is_full and exceeds(0.5 if kept and kept[0][0] < answered else 1):
                index, media = kept.popleft()
                carrier = fitted[index]
                assert not isinstance(carrier, AssistantMessage)
                fitted[index] = _without(carrier, [media], "there is no room for it")
    return fitted


def remedies(messages: Sequence[Message], refusal: ProviderError) -> Iterator[tuple[str, ...]]:
    """What leaving out might cure this refusal, the least first."""
    if isinstance(refusal, ReplayRefusedError):
        if any(isinstance(each, AssistantMessage) and (each.replay or each.reasoning_field) for each in messages):
            yield (REPLAY,)
    elif isinstance(refusal, MediaRefusedError) or refusal.is_bad_request:  # some never say what was wrong
        new = _marks(unanswered(messages))
        suspects = (new or _marks(messages)) if isinstance(refusal, MediaRefusedError) else new
        alone = [(mark,) for mark in suspects] if len(suspects) <= MOST_TRIED_ALONE else []
        everything = _marks(messages) if isinstance(refusal, MediaRefusedError) else ()
        yield from filter(None, dict.fromkeys([*alone, suspects, everything]))


def names_of(messages: Sequence[Message], marks: Collection[str]) -> str:
    names = (
        (isinstance(message, UserMessage) and message.attached) or f"a tool's {media.kind}"
        for message in messages
        for media in media_in([message])
        if mark_of(media) in marks
    )
    return ", ".join(dict.fromkeys(names))


def _marks(messages: Sequence[Message]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(mark_of, media_in(messages))))


def _without(message: Carrier, gone: Sequence[Media], reason: str) -> Carrier:
    if not gone:
        return message
    notes = "".join(f"\n[The {media.kind} is left out: {reason}.]" for media in gone)
    media = tuple(each for each in message.media if not any(each is other for other in gone))
    return structs.replace(message, text=message.text.rstrip("\n") + notes, media=media)
