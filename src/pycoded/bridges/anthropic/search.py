"""Anthropic's web search: its tool, its results, and the searches that it puts off.

A search that is asked for beside a call does not run at once. It runs with the next request, whose reply starts with
its result, but only if nothing except the calls' results was added. Otherwise every later request is refused.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from pycoded.bridges.anthropic.request import REPLAY_KEY, THINKING_BLOCKS, layout_of
from pycoded.bridges.bridge import Request
from pycoded.bridges.sources import one_line, sources_in
from pycoded.messages import AssistantMessage, Json, Message, UserMessage
from pycoded.searches import Search

MOST_SEARCHES = 10  # in one request
# Later versions run code on Anthropic's side by default, which not every model or account allows.
TOOL = {"type": "web_search_20250305", "name": "web_search", "max_uses": MOST_SEARCHES}
USE, RESULT = "server_tool_use", "web_search_tool_result"
_SEALED_CHARACTERS_PER_TOKEN = 4


def search_of(use: Json, result: Json, at: int) -> Search:
    given, content = use.get("input"), result.get("content")
    query = one_line(given.get("query")) if isinstance(given, dict) else ""
    if not isinstance(content, list):
        code = one_line(content.get("error_code")) if isinstance(content, dict) else ""
        return Search(query, error=code.replace("_", " ") or "failed", at=at)
    sealed = sum(len(str(each.get("encrypted_content") or "")) for each in content if isinstance(each, dict))
    return Search(query, found=sources_in(content), at=at, tokens=sealed // _SEALED_CHARACTERS_PER_TOKEN)


def put_off(request: Request) -> Iterator[Json]:
    """The searches of the latest reply, whose results may start the next."""
    replies = (each for each in reversed(request.messages) if isinstance(each, AssistantMessage))
    if latest := next(replies, None):
        yield from (block for block in _blocks(request, latest) if block["type"] == USE)


def without_dead_searches(request: Request) -> Request:
    """Leave out the searches that never ran and no longer can. The model asks again for what it still needs."""
    messages: list[Message] = []
    later: set[str] | None = None  # the searches that the next reply answers; None while it may answer any
    for message in reversed(request.messages):
        if isinstance(message, UserMessage):
            later = set()
        elif isinstance(message, AssistantMessage):
            if later is not None:
                message = _with_only(request, message, later | _answered(request, message))
            later = _answered(request, message)
        messages.append(message)
    return replace(request, messages=messages[::-1])


def _blocks(request: Request, message: AssistantMessage) -> list[Json]:
    replay = request.replay_of(message).get(REPLAY_KEY)
    return layout_of(message, replay) if replay else []


def _answered(request: Request, message: AssistantMessage) -> set[str]:
    return {str(block["tool_use_id"]) for block in _blocks(request, message) if "tool_use_id" in block}


def _with_only(request: Request, message: AssistantMessage, answered: set[str]) -> AssistantMessage:
    blocks = _blocks(request, message)
    dead = [
        place for place, block in enumerate(blocks) if block["type"] == USE and str(block.get("id")) not in answered
    ]
    if not dead:
        return message
    if any(block["type"] in THINKING_BLOCKS for block in blocks[dead[0] :]):  # which is signed for its place
        return replace(message, replay=None)
    kept = [block for place, block in enumerate(blocks) if place not in dead]
    replay = request.new_replay({REPLAY_KEY: {"blocks": kept, "length": len(message.text)}})
    return replace(message, replay=replay)
