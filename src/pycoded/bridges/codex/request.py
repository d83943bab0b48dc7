"""Writes a request as the Codex backend wants it: Responses items, with nothing stored on the server."""

from collections.abc import Iterator

import msgspec

from pycoded.bridges.bridge import Request, to_json
from pycoded.bridges.chat.request import parts_of
from pycoded.bridges.history import EncodedHistory, body_ending_with
from pycoded.messages import Json

OUTPUT = "codex_output"  # in a replay: the reply's items in order, with CALL where each of its calls stood
CALL = {"type": "function_call"}
NO_INSTRUCTIONS = "Help the user."  # the backend refuses a request without any


def codex_body(request: Request, history: EncodedHistory, with_summaries: bool) -> bytes:
    body: Json = {
        "model": request.model.id,
        "instructions": request.system or NO_INSTRUCTIONS,
        "tools": [{"type": "function", **msgspec.structs.asdict(tool), "strict": False} for tool in request.tools],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": reasoning_options(request, with_summaries),
        "store": False,
        "stream": True,
        "include": ["reasoning.encrypted_content"],
    }
    if request.conversation_id:
        body["prompt_cache_key"] = request.conversation_id
    _, pieces = history.update(request)
    return body_ending_with(body, "input", pieces)


def reasoning_options(request: Request, with_summaries: bool) -> Json:
    options = {"summary": "auto" if with_summaries else None, "effort": request.effort}
    return {name: value for name, value in options.items() if value}


def encode_items(message: Json) -> bytes:
    return b",".join(map(to_json, _items(message)))


def reply_item(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def _input(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}


def _items(message: Json) -> Iterator[Json]:
    """From the chat format, in which the history has already been repaired."""
    match message["role"]:
        case "user":
            yield {"type": "message", "role": "user", "content": [_input(part) for part in parts_of(message)]}
        case "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
        case "assistant":
            calls = (CALL | {"call_id": call["id"], **call["function"]} for call in message.get("tool_calls", ()))
            plain = [reply_item(message["content"])] if message["content"] else []
            for item in message.get(OUTPUT, plain):
                yield next(calls) if item == CALL else item
            yield from calls
