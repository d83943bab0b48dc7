"""OpenAI's chat completions, and the flavours of it that local servers and OpenRouter speak."""

import json
import re
from contextlib import suppress
from itertools import pairwise

from support.server.protocol import (
    COMMENT,
    FAULT,
    OpenAIProtocol,
    digest,
    paced,
    require,
    require_tool_name,
    texts,
)
from support.server.schemas import check_schemas, refers
from support.server.script import Failure, chunks


def chunk(delta, finish=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call_ids(message):
    return [call["id"] for call in message.get("tool_calls") or []]


class Chat(OpenAIProtocol):
    name = "openai-chat"
    comment = COMMENT
    reasoning_field = "reasoning_content"  # Ollama and vLLM call it "reasoning"

    def describe(self, request):
        def said_by(*roles):
            return ["".join(texts(each["content"])) for each in request.body["messages"] if each["role"] in roles]

        request.system = "\n".join(said_by("system", "developer"))
        request.user_texts = said_by("user")
        request.results = said_by("tool")
        request.tool_names = [tool["function"]["name"] for tool in request.body.get("tools") or []]

    def check(self, request):
        body = request.body
        require(body.get("stream") is True, "This server only streams")
        require(body["messages"], "'messages' is an empty array")
        for name in request.tool_names:
            require_tool_name(name)
        check_schemas(tool["function"].get("parameters") for tool in body.get("tools") or [])
        self._check_pairs(body["messages"])
        if "stral" in body["model"]:
            roles = [message["role"] for message in body["messages"]]
            require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")
        if body["model"].startswith("deepseek"):
            with_calls = [message for message in body["messages"] if call_ids(message)]
            require(
                all("reasoning_content" in each for each in with_calls), "The reasoning_content must be passed back"
            )
        self._check_parameters(body)

    def _check_pairs(self, messages):
        waiting = []
        for message in messages:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A 'tool' message must answer a preceding tool call")
                waiting.remove(message["tool_call_id"])
                parts = message["content"] if isinstance(message["content"], list) else []
                require(all(part["type"] == "text" for part in parts), "A 'tool' message holds only text")
                continue
            require(not waiting, f"'tool_calls' must be followed by tool messages; unanswered: {waiting}")
            waiting = call_ids(message)
            require(waiting or message.get("content") is not None, "A message needs 'content' or 'tool_calls'")
            require(message.get("tool_calls") != [], "'tool_calls' is an empty array")
            for call in message.get("tool_calls") or []:
                require_tool_name(call["function"]["name"])
                require(isinstance(call["function"]["arguments"], str), "'arguments' must be a string")
        require(not waiting, f"'tool_calls' must be followed by tool messages; unanswered: {waiting}")

    def _check_parameters(self, body):
        gpt = re.match(r"gpt-(\d+)(?:\.(\d+))?", body["model"])
        version = (int(gpt[1]), int(gpt[2] or 0)) if gpt else (0, 0)
        if version >= (5, 0) or re.match(r"o\d", body["model"]):
            require("max_tokens" not in body, "Unsupported parameter: 'max_tokens'", code="unsupported_parameter")
        effort = body.get("reasoning_effort", "medium" if version >= (5, 6) else "none")
        if version >= (5, 4) and body.get("tools"):
            require(effort == "none", "Function tools with reasoning are not supported here; use /v1/responses")

    def events(self, request, reply):
        envelope = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": request.body["model"]}
        for event in self._chunks(request, reply):
            yield envelope | event if isinstance(event, dict) else event

    def _chunks(self, request, reply):
        if reply.quirks:
            yield self.comment
        yield chunk({"role": "assistant", "content": ""})
        yield from self._reasoning(reply)
        yield from paced(reply.text, lambda text: chunk({"content": text}))
        if reply.quirks:
            yield self.comment
        begun = set()

        def piece(index, arguments):
            delta = {"index": index, "function": {"arguments": arguments}}
            if index not in begun:
                begun.add(index)
                delta |= {"id": reply.calls[index].id, "type": "function"}
                delta["function"]["name"] = reply.calls[index].name
            return chunk({"tool_calls": [delta]})

        early, late = reply.argument_pieces()
        yield from (piece(*each) for each in early)
        yield FAULT
        yield from (piece(*each) for each in late)
        yield chunk({}, "tool_calls" if reply.calls and reply.finish == "stop" else reply.finish)
        if reply.counts and self._reports_usage(request.body):
            yield {"choices": [], "usage": self._usage(reply.counts)}
        yield "data: [DONE]"

    def _reasoning(self, reply):
        return paced(reply.reasoning, lambda text: chunk({self.reasoning_field: text}))

    def _reports_usage(self, body):
        return (body.get("stream_options") or {}).get("include_usage")

    def _usage(self, counts):
        return {
            "prompt_tokens": counts.prompt,
            "completion_tokens": counts.completion,
            "total_tokens": counts.prompt + counts.completion,
            "prompt_tokens_details": {"cached_tokens": counts.cached, "cache_write_tokens": counts.cache_creation},
            "completion_tokens_details": {"reasoning_tokens": counts.thinking},
        }

    def stream_error(self):
        return self.error_body(Failure(500, "The server is overloaded", "server_is_overloaded"))

    def overflow(self, tokens, window):
        message = f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."
        return Failure(400, message, "context_length_exceeded")


class LocalChat(Chat):
    """llama.cpp, which a request with no key is taken to be meant for."""

    def overflow(self, tokens, window):
        message = f"request ({tokens} tokens) exceeds the available context size ({window} tokens)"
        return Failure(400, message, "exceed_context_size_error")

    def error_body(self, failure):
        return {"error": {"code": failure.status, "message": failure.message, "type": failure.code or "server_error"}}

    def models(self, model, window):
        row = {"id": model, "object": "model", "owned_by": "llamacpp", "meta": {"n_ctx": window}}
        return {"object": "list", "data": [row]}


def joined(details):
    """Reasoning details with the fragments of each index put together; a client may send either form."""
    whole = {}
    for detail in details:
        known = whole.setdefault(detail.get("index"), {})
        known |= detail | {"text": known.get("text", "") + detail.get("text", "")}
    return list(whole.values())


class Cerebras(Chat):
    """Stands for the providers that only LiteLLM knows. LiteLLM does not ask this one for its counts."""

    name = "litellm"

    def _reports_usage(self, body):
        return True


class OpenRouter(Chat):
    name = "openrouter"
    comment = ": OPENROUTER PROCESSING"

    def __init__(self):
        self._details = {}  # by the place in a conversation where they were sent
        self._has_refused_details = False

    def _place(self, body, index, text, ids):
        before = [(each["role"], texts(each.get("content") or [])) for each in body["messages"][:index]]
        return digest(body["model"], body.get("tools"), before, text, ids)

    def _check_parameters(self, body):
        for index, message in enumerate(body["messages"]):
            if message["role"] == "tool" and "gemini" in body["model"]:
                with suppress(ValueError):
                    require(not refers(json.loads(message["content"])), "The referenced name does not match")
            if message["role"] != "assistant":
                continue
            details = joined(message.get("reasoning_details") or [])
            if self._has_refused_details and not details:
                continue
            place = self._place(body, index, "".join(texts(message.get("content"))), call_ids(message))
            require(details == self._details.get(place, details), "reasoning_details must be passed back whole")
            require(not details or details in self._details.values(), "reasoning_details were altered")

    def _fragments(self, reply):
        if not (pieces := chunks(reply.reasoning)):
            return []
        text = {"type": "reasoning.text", "format": "unknown", "index": 0}
        return [
            *(text | {"text": piece} for piece in pieces),
            text | {"signature": digest(pieces)},
            {"type": "reasoning.encrypted", "format": "unknown", "index": 1, "data": digest("encrypted", pieces)},
        ]

    def _reasoning(self, reply):
        return paced(
            self._fragments(reply), lambda each: chunk({"reasoning": each.get("text"), "reasoning_details": [each]})
        )

    def events(self, request, reply):
        yield from super().events(request, reply)
        body, ids = request.body, [call.id for call in reply.calls]
        place = self._place(body, len(body["messages"]), "".join(reply.text), ids)
        self._details[place] = joined(self._fragments(reply))

    def _reports_usage(self, body):
        return True

    def error_body(self, failure):
        self._has_refused_details |= "signature" in failure.message
        metadata = {"error_type": failure.code} if failure.code else {}
        return {"error": {"code": failure.status, "message": failure.message, "metadata": metadata}}

    def stream_error(self):
        return chunk({"content": ""}, "error") | self.error_body(Failure(502, "The provider is overloaded"))

    def overflow(self, tokens, window):
        return Failure(400, f"This endpoint's maximum context length is {window} tokens. You requested {tokens}.")

    lists_vision = False

    def models(self, window):
        prices = {
            "prompt": "0.000002",
            "completion": "0.00001",
            "input_cache_read": "0.0000002",
            "input_cache_write": "0.0000025",
        }
        row = {
            "id": "vendor/mock",
            "name": "Vendor: Mock",
            "context_length": window,
            "architecture": {"input_modalities": ["text"], "output_modalities": ["text"]},
            "pricing": prices,
            "top_provider": {"context_length": window, "max_completion_tokens": 32_000},
            "supported_parameters": ["max_tokens", "reasoning", "tool_choice", "tools"],
        }
        free = {"id": "vendor/mock:free", "name": "Vendor: Mock (free)", "pricing": dict.fromkeys(prices, "0")}
        seeing = {"id": "vendor/mock-vision", "architecture": {"input_modalities": ["text", "image"]}}
        reading = {"id": "vendor/mock-pdf", "architecture": {"input_modalities": ["text", "image", "file"]}}
        return {"data": [row, row | free, *([row | seeing, row | reading] if self.lists_vision else [])]}
