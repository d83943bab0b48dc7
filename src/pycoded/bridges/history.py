"""Keeps a bridge's encoded history between requests, so that a turn encodes only what is new."""

from collections.abc import Callable, Iterable

from pycoded.bridges.bridge import Request, to_json
from pycoded.bridges.chat.request import ChatMessages
from pycoded.messages import Json, Message


class EncodedHistory:
    def __init__(self, encode: Callable[[Json], bytes] = to_json) -> None:
        self._encode = encode
        self._start: object = None
        self._seen: list[Message] = []
        self._pieces: list[bytes] = []
        self._chat: ChatMessages | None = None

    def update(self, request: Request) -> tuple[list[Json], list[bytes]]:
        """The request's chat messages, and each one encoded. The next call reuses both lists: alter neither."""
        messages = list(request.messages)
        chat, self._chat = self._chat, None  # if this call fails, the next one starts afresh
        if chat is None or request.start != self._start or messages[: len(self._seen)] != self._seen:
            chat, self._seen, self._pieces = ChatMessages(request), [], []
        for message in messages[len(self._seen) :]:
            chat.add(message)
        settled = max(len(self._pieces) - 1, 0)  # a new user message may have been joined to the last one
        self._pieces[settled:] = map(self._encode, chat.written[settled:])
        self._chat, self._start, self._seen = chat, request.start, messages
        return chat.written, self._pieces


def body_ending_with(options: Json, name: str, pieces: Iterable[bytes]) -> bytes:
    """The history comes last, so each request starts with the bytes of the one before."""
    return b"".join([to_json(options | {name: []}).removesuffix(b"]}"), b",".join(filter(None, pieces)), b"]}"])
