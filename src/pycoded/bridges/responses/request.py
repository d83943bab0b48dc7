"""Writes a request as Responses items, with nothing stored on the server."""

import re
from collections.abc import Iterator, Set

from msgspec import Struct
from msgspec.structs import replace

from pycoded.bridges.bridge import Request, from_json
from pycoded.bridges.history import EncodedHistory, body_ending_with
from pycoded.bridges.portable import EMPTY, CallIds, arguments_of, data_url, name_of
from pycoded.messages import (
    TEXT_ARGUMENT,
    AssistantMessage,
    Json,
    Media,
    Message,
    ToolCall,
    ToolResult,
    ToolSchema,
    UserMessage,
)
from pycoded.patterns import regex

# The replay's key. It holds the reply's items in order, less the text and the calls that the message itself has.
OUTPUT = "responses"
FUNCTION_CALL, CUSTOM_CALL = CALLS = ("function_call", "custom_tool_call")
SEARCH_CALL = "web_search_call"
_INCLUDED = {"include": "reasoning.encrypted_content", "sources": f"{SEARCH_CALL}.action.sources"}
DEFAULT_EFFORT = "medium"  # with none given, many models do not reason at all
SMALLEST_CAP = 16  # tokens
LONGEST_CACHE_KEY = 64
_ITEM_ID = regex(r"[A-Za-z0-9_-]{1,64}")
_DOES_NOT_REASON = regex(r"(ft:)?(chat)?gpt-[34]|.*-(chat|search)", re.IGNORECASE)
_ALWAYS_REASONS = regex(r"-pro\b", re.IGNORECASE)  # their own default is higher than ours
# Any other name would have to be repeated in each call, and in those that another provider made.
_DEFAULT_NAMESPACE = {"type": "namespace", "name": "functions", "description": "The tools of this session."}


class Dialect(Struct, frozen=True):
    """What one route needs, or refuses, that the API does not."""

    fields: Json
    takes_output_cap: bool = False
    groups_tools: bool = False


API = Dialect({}, takes_output_cap=True)
PLAN = Dialect({}, groups_tools=True)
# The backend wants instructions, but newer models put them after the input and outside the cache, so they are short.
CODEX = Dialect({"instructions": "Help the user.", "tool_choice": "auto", "parallel_tool_calls": True})


def reasons(model_id: str) -> bool:
    return not _DOES_NOT_REASON.match(model_id)


def optional_fields(request: Request) -> set[str]:
    """What we ask for unbidden, and can do without if the model or the account refuses it."""
    sources = {"sources"} if request.web_search else set()
    if not reasons(request.model.id):  # these models have no custom tools either
        return sources
    chooses_effort = not (request.effort or _ALWAYS_REASONS.search(request.model.id))
    wanted = {"effort": chooses_effort, "grammar": any(tool.grammar for tool in request.tools)}
    return {"summary", "include", *sources, *(name for name, is_wanted in wanted.items() if is_wanted)}


def with_functions_only(request: Request) -> Request:
    return replace(request, tools=[replace(tool, grammar="") for tool in request.tools])


def request_body(request: Request, dialect: Dialect, history: EncodedHistory, optional: Set[str]) -> bytes:
    body: Json = {"model": request.model.id, "store": False, "stream": True, **dialect.fields}
    if tools := list(map(_tool, request.tools)):
        body["tools"] = [_DEFAULT_NAMESPACE | {"tools": tools}] if dialect.groups_tools else tools
    if request.web_search:
        body["tools"] = [*body.get("tools", ()), {"type": "web_search"}]
    if reasoning := _reasoning(request, optional):
        body["reasoning"] = reasoning
    if included := [value for name, value in _INCLUDED.items() if name in optional]:
        body["include"] = included
    if request.max_tokens and dialect.takes_output_cap:
        body["max_output_tokens"] = max(request.max_tokens, SMALLEST_CAP)
    if request.conversation_id:
        body["prompt_cache_key"] = request.conversation_id[:LONGEST_CACHE_KEY]
    _, pieces = history.update(request)
    return body_ending_with(body, "input", pieces)


def _tool(tool: ToolSchema) -> Json:
    if tool.grammar:
        form = {"type": "grammar", "syntax": "lark", "definition": tool.grammar}
        return {"type": "custom", "name": tool.name, "description": tool.description.partition("\n")[0], "format": form}
    # Unless `strict` is off, the server may make optional arguments required.
    return {"type": "function", **tool.as_function(), "strict": False}


def _reasoning(request: Request, optional: Set[str]) -> Json:
    effort = DEFAULT_EFFORT if "effort" in optional else reasons(request.model.id) and request.effort
    options = {"effort": effort, "summary": "summary" in optional and "auto"}
    return {name: value for name, value in options.items() if value}


class InputItems:
    """A history as Responses items. Adding to it alters no earlier item."""

    def __init__(self, request: Request) -> None:
        # Not in `instructions`, which newer models never cache.
        self.written: list[Json] = [_message("developer", [_text(request.system)])] if request.system else []
        self._request = request
        self._call_ids = CallIds(_ITEM_ID)
        self._item_ids: set[str] = set()
        self._custom_tools = {tool.name for tool in request.tools if tool.grammar}
        self._call_kinds: dict[str, str] = {}  # by the id as it is sent

    def add(self, message: Message) -> None:
        text = "" if message.text.isspace() else message.text
        if isinstance(message, ToolResult):
            output = _parts(text, message.media) if message.media else text or EMPTY
            call_id = self._call_ids.for_result(message.call_id)
            kind = self._call_kinds.pop(call_id, FUNCTION_CALL)
            self.written.append({"type": f"{kind}_output", "call_id": call_id, "output": output})
        elif isinstance(message, UserMessage):
            self.written.append(_message("user", _parts(text, message.media)))
        else:
            items = list(self._reply(message, text))
            while items and items[-1]["type"] == "reasoning":  # refused without the item that it led to
                items.pop()
            self.written += items

    def _reply(self, message: AssistantMessage, text: str) -> Iterator[Json]:
        calls = iter(message.calls)
        for kept in self._request.replay_of(message).get(OUTPUT) or [{"type": "message"}]:
            item = self._with_sound_id(kept)
            if item["type"] in CALLS:
                if call := next(calls, None):
                    yield item | self._call(call, item["type"])
            elif item["type"] != "message":
                yield item
            elif said := item.pop("text", text):
                yield item | _said(said, "id" in item)
        for call in calls:
            yield self._call(call, CUSTOM_CALL if call.name in self._custom_tools else FUNCTION_CALL)

    def _call(self, call: ToolCall, kind: str) -> Json:
        call_id = self._call_ids.for_call(call.id)
        self._call_kinds[call_id] = kind
        given = {"input": _text_argument(call)} if kind == CUSTOM_CALL else {"arguments": arguments_of(call)}
        return {"type": kind, "call_id": call_id, "name": name_of(call), **given}

    def _with_sound_id(self, kept: Json) -> Json:
        """A copy. Gateways repeat ids, or make up ones that OpenAI would refuse, and an item can go without."""
        item, item_id = dict(kept), kept.get("id", "")
        if item_id in self._item_ids or not _ITEM_ID.fullmatch(item_id):
            item.pop("id", None)
        self._item_ids.add(item_id)
        return item


def _text_argument(call: ToolCall) -> str:
    """A call that was made to a function, through another provider, may have any arguments."""
    arguments = from_json(call.arguments)
    text = arguments.get(TEXT_ARGUMENT) if isinstance(arguments, dict) else None
    return text if isinstance(text, str) else call.arguments


def _said(text: str, has_id: bool) -> Json:
    """The model's own message has an id and the shape of output. Any other has the shape of input."""
    if not has_id:
        return _message("assistant", text)
    return _message("assistant", [{"type": "output_text", "text": text, "annotations": []}]) | {"status": "completed"}


def _message(role: str, content: str | list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _parts(text: str, media: tuple[Media, ...]) -> list[Json]:
    parts = [_media(each) for each in media]
    return [_text(text or EMPTY), *parts] if text or not parts else parts


def _media(media: Media) -> Json:
    url = data_url(media)
    if media.is_pdf:
        return {"type": "input_file", "filename": "document.pdf", "file_data": url}
    return {"type": "input_image", "image_url": url, "detail": "auto"}
