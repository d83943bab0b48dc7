"""Turns the Codex backend's events into deltas, and at the end into one message."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from pycoded.bridges.bridge import Request, from_json
from pycoded.bridges.chat.chunk import CalledFunction, CallPart, ChunkDelta, TokenCounts, TokenDetails
from pycoded.bridges.chat.reply import ChatReply
from pycoded.bridges.codex.request import CALL, OUTPUT, reply_item
from pycoded.bridges.failures import Endpoint
from pycoded.masking import encodable
from pycoded.messages import CallDelta, Delta, Json, Stop

_STOPS: dict[str | None, Stop] = {"max_output_tokens": "length", "content_filter": "refusal"}


class _Part(Struct):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    phase: str | None = None
    content: list[_Part] | None = None
    summary: list[Json] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | Json | None = None

    @property
    def text(self) -> str:
        return "".join(part.text or part.refusal or "" for part in self.content or ())


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: TokenDetails | None = None
    output_tokens_details: TokenDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    id: Any = None
    error: Any = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None


class _Event(Struct):
    type: str = ""
    delta: str = ""
    output_index: int | None = None
    summary_index: int | None = None
    item: _Item | None = None
    response: _Response | None = None


_EVENT = msgspec.json.Decoder(_Event)


class CodexReply:
    """Deltas are shown as they come, but calls and the replay are built from finished items alone."""

    def __init__(self, request: Request, endpoint: Endpoint, headers: Mapping[str, str]) -> None:
        self._reply = ChatReply(request)
        self._endpoint = endpoint
        self._headers = headers
        self._items: list[tuple[int, _Item]] = []
        self._is_in_message = False
        self._has_text = False
        self._summary: tuple[int | None, int | None] | None = None  # the part that is being shown

    @property
    def is_finished(self) -> bool:
        return self._reply.stop is not None

    def add(self, data: bytes) -> list[Delta]:
        event = self._read(data)
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                return self._show_text(event.delta)
            case "response.reasoning_summary_text.delta":
                part, before = (event.output_index, event.summary_index), self._summary
                self._summary = part
                gap = "" if before in (None, part) else "\n\n"
                return self._reply.apply(ChunkDelta(reasoning=gap + event.delta))
            case "response.output_item.added" if event.item and event.item.type == "function_call":
                return [CallDelta(encodable(event.item.name or ""))]
            case "response.output_item.done" if event.item:
                self._reply.count(len(data))
                self._items.append((len(self._items) if event.output_index is None else event.output_index, event.item))
                return self._close_message(event.item) if event.item.type == "message" else []
            case "response.completed" | "response.incomplete":
                self._end(event.type, event.response or _Response())
            case "response.failed":
                response = event.response or _Response()
                error = {"error": response.error or "the reply ended in an error", "id": response.id}
                raise self._endpoint.failure(None, error, self._headers)
            case "error":
                raise self._endpoint.failure(None, from_json(data), self._headers)
        return []

    def finish(self) -> list[Delta]:
        """The last deltas, ending with `Completed`."""
        output: list[Json] = []
        for index, (_, item) in enumerate(sorted(self._items, key=lambda placed: placed[0])):
            if item.type == "function_call":
                call = CallPart(index, item.call_id, CalledFunction(item.name, item.arguments))
                self._reply.apply(ChunkDelta(tool_calls=[call]))
                output.append(CALL)
            elif item.type == "reasoning" and (content := item.encrypted_content):
                output.append({"type": "reasoning", "summary": item.summary or [], "encrypted_content": content})
            elif item.type == "message" and item.text.strip():
                output.append(reply_item(item.text) | ({"phase": item.phase} if item.phase else {}))
        # If the last message was cut off, the items lack its text, so later requests send the plain text instead.
        return self._reply.finish({} if self._is_in_message else {OUTPUT: output})

    def _show_text(self, text: str) -> list[Delta]:
        if self._has_text and not self._is_in_message:
            text = "\n\n" + text
        self._is_in_message = self._has_text = True
        return self._reply.apply(ChunkDelta(text))

    def _close_message(self, item: _Item) -> list[Delta]:
        deltas = self._show_text(item.text) if item.text and not self._is_in_message else []
        self._is_in_message = False
        return deltas

    def _end(self, kind: str, response: _Response) -> None:
        reason = (response.incomplete_details or _Incomplete()).reason
        if kind == "response.incomplete" and reason not in _STOPS:
            raise self._endpoint.failure(None, f"the reply is incomplete: {reason or 'no reason given'}", self._headers)
        counts = TokenCounts(*msgspec.structs.astuple(response.usage or _Usage()))
        self._reply.end(_STOPS.get(reason, "done"), counts.usage())

    def _read(self, data: bytes) -> _Event:
        """Skip what is not an event of ours, but never drop a finished item unnoticed."""
        try:
            return _EVENT.decode(data)
        except (ValueError, RecursionError):
            pass
        try:
            return msgspec.convert(from_json(data), _Event, strict=False)
        except ValueError as error:
            if b'"response.output_item.done"' in data:
                raise self._endpoint.unreadable(error) from error
            return _Event()
