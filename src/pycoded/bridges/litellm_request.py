"""The arguments that make LiteLLM send each provider the right request."""

import re

import msgspec

from pycoded.bridges.bridge import Request
from pycoded.bridges.chat_request import CACHE_MARK, cache_points, chat_options
from pycoded.bridges.codex_request import reasoning_options
from pycoded.bridges.history import EncodedHistory, body_ending_with
from pycoded.messages import Json

# Left alone, LiteLLM moves these to the Responses API for some requests only, and only on api.openai.com.
_RESPONSES_MODEL = re.compile(r"(gpt-([5-9]|\d\d(?!-turbo))|o\d|codex)(?!.*-(chat|search))", re.IGNORECASE)


def completion_arguments(request: Request, history: EncodedHistory, with_summaries: bool) -> Json:
    model = request.model
    _, pieces = history.update(request)
    # A copy that is safe to encode and to alter.
    arguments: Json = msgspec.json.decode(body_ending_with(chat_options(request), "messages", pieces))
    arguments |= {"model": f"{model.provider}/{model.id}", "max_retries": 0, "drop_params": True}
    if request.tools:
        arguments["allowed_openai_params"] = ["tools"]  # or a model missing from the table may silently lose them
    if request.effort:
        arguments["reasoning_effort"] = request.effort
    if model.provider == "anthropic":
        for index in cache_points(arguments["messages"]):
            message = arguments["messages"][index]
            (message if isinstance(message["content"], str) else message["content"][-1]).update(CACHE_MARK)
    elif model.provider == "openai" and _RESPONSES_MODEL.match(model.id):
        _use_responses(arguments, request, with_summaries)
    return arguments


def _use_responses(arguments: Json, request: Request, with_summaries: bool) -> None:
    arguments["model"] = f"openai/responses/{request.model.id}"
    for tool in arguments.get("tools", ()):
        tool["function"]["strict"] = False  # or the server may make optional arguments required
    arguments.pop("reasoning_effort", None)
    arguments["extra_body"] = {
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": reasoning_options(request, with_summaries),
    }
    if request.conversation_id:
        arguments["extra_body"]["prompt_cache_key"] = request.conversation_id
