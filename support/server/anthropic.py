"""Anthropic's Messages API."""

import re

from support.server.protocol import COMMENT, FAULT, Protocol, digest, paced, require, require_tool_name, texts
from support.server.schemas import check_schemas
from support.server.script import Counts, Failure, halves

MAX_CACHE_MARKS = 4
BINDING_BETA = "thinking-binding-controls-2026-08-01"
STOPS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def of_type(kind, content):
    return [block for block in blocks(content) if block["type"] == kind]


def unmarked(content):
    """Content in one canonical form, as a cache mark can turn a string into a list of blocks."""
    return [
        {key: unmarked(value) if key == "content" else value for key, value in block.items() if key != "cache_control"}
        for block in blocks(content)
    ]


def binding(body, index):
    """What a thinking block in the message at `index` is bound to."""
    before = [(message["role"], unmarked(message["content"])) for message in body["messages"][:index]]
    return digest(unmarked(body.get("system")), unmarked(body.get("tools")), before)


class Anthropic(Protocol):
    name = "anthropic"
    call_prefix = "toolu_"
    names_events = True
    hides_thinking = False  # as the newer models do, unless they are asked for a summary

    def presented_key(self, request):
        return request.headers.get("x-api-key", "")

    def bad_key(self):
        return Failure(401, "invalid x-api-key")

    def describe(self, request):
        body = request.body
        said = [block for each in body["messages"] if each["role"] == "user" for block in blocks(each["content"])]
        request.system = "\n".join(texts(body.get("system")))
        request.user_texts = texts(said)
        request.results = ["".join(texts(block.get("content"))) for block in of_type("tool_result", said)]
        request.tool_names = [tool["name"] for tool in body.get("tools") or []]

    def check(self, request):
        body = request.body
        require(request.headers.get("anthropic-version"), "anthropic-version: header is required")
        require(body.get("stream") is True, "This server only streams")
        require("max_tokens" in body, "max_tokens: Field required")
        require(body["messages"], "messages: at least one message is required")
        for name in request.tool_names:
            require_tool_name(name)
        check_schemas(tool.get("input_schema") for tool in body.get("tools") or [])
        budget = (body.get("thinking") or {}).get("budget_tokens")
        require(budget is None or 1024 <= budget < body["max_tokens"], "max_tokens must be greater than budget_tokens")
        self._check_blocks(body)
        self._check_pairs(body["messages"])
        self._check_thinking(request)
        if body["model"].startswith("claude-sonnet-5-5"):
            require(body["messages"][-1]["role"] != "assistant", "This model does not support prefill")
            require(not body.keys() & {"temperature", "top_p", "top_k"}, "This model takes no sampling parameters")
            forced = (body.get("tool_choice") or {}).get("type") in {"any", "tool"}
            require(not forced, "This model does not support forced tool choice")

    def _check_blocks(self, body):
        content = [*blocks(body.get("system"))]
        for message in body["messages"]:
            require(blocks(message["content"]), "messages must have non-empty content")
            content += blocks(message["content"])
        for block in of_type("text", content):
            require(block["text"].strip(), "text content blocks must be non-empty")
        nested = [inner for block in of_type("tool_result", content) for inner in blocks(block.get("content"))]
        marked = [each for each in [body, *(body.get("tools") or []), *content, *nested] if each.get("cache_control")]
        require(len(marked) <= MAX_CACHE_MARKS, f"At most {MAX_CACHE_MARKS} blocks may have cache_control")
        for block in marked:
            require("thinking" not in block.get("type", ""), "cache_control cannot be set on thinking")
            require(block.get("text") != "", "cache_control cannot be set on empty text")

    def _check_pairs(self, messages):
        seen, waiting = set(), []
        for message in messages:
            content = blocks(message["content"])
            results = of_type("tool_result", content)
            for result in results:
                require(result["tool_use_id"] in waiting, f"unexpected tool_use_id {result['tool_use_id']}")
                waiting.remove(result["tool_use_id"])
            require(not waiting, f"tool_use ids without tool_result blocks immediately after: {waiting}")
            require(content[: len(results)] == results, "tool_result blocks must come first in their message")
            for call in of_type("tool_use", content):
                require(re.fullmatch(r"[A-Za-z0-9_-]+", call["id"]), "tool_use.id: does not match the pattern")
                require(call["id"] not in seen, "tool_use ids must be unique")
                require(isinstance(call["input"], dict), "tool_use.input: must be an object")
                seen.add(call["id"])
                waiting.append(call["id"])
        require(not waiting, f"tool_use ids without tool_result blocks immediately after: {waiting}")

    def _check_thinking(self, request):
        body = request.body
        on_mismatch = (body.get("thinking") or {}).get("block_binding", {}).get("prefix_mismatch_behavior")
        drops = on_mismatch == "drop_block" and BINDING_BETA in request.headers.get("anthropic-beta", "")
        for index, message in enumerate(body["messages"]):
            for block in of_type("thinking", message["content"]):
                signed, bound = halves(block.get("signature") or "")
                require(signed == digest(block["thinking"]), "Invalid signature in thinking block")
                require(drops or bound == binding(body, index), "thinking is bound to a different conversation")

    def events(self, request, reply):
        counts = reply.counts or Counts()
        usage = {
            "input_tokens": counts.input,
            "cache_read_input_tokens": counts.cached,
            "cache_creation_input_tokens": counts.cache_creation,
            "output_tokens": counts.completion,
        }
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.body["model"], "content": []}
        message["usage"] = usage | {"output_tokens": min(1, counts.completion)}
        yield {"type": "message_start", "message": message}
        if reply.quirks:
            yield from (COMMENT, {"type": "ping"}, {"type": "not_yet_invented"})
        for index, (block, deltas) in enumerate(self._content(request.body, reply)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                is_event = isinstance(delta, dict)
                yield {"type": "content_block_delta", "index": index, "delta": delta} if is_event else delta
            yield {"type": "content_block_stop", "index": index}
        yield FAULT
        stop = "tool_use" if reply.calls and reply.finish == "stop" else STOPS[reply.finish]
        usage["output_tokens_details"] = {"thinking_tokens": counts.thinking}
        ending = {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}}
        yield ending | ({"usage": usage} if reply.counts else {})
        yield {"type": "message_stop"}

    def _content(self, body, reply):
        """Each block as it starts, with its deltas."""
        if reply.reasoning:
            shown = "" if self.hides_thinking else reply.reasoning
            signature = digest("".join(shown)) + binding(body, len(body["messages"]))
            deltas = paced(shown, lambda text: {"type": "thinking_delta", "thinking": text})
            signed = {"type": "signature_delta", "signature": signature}
            yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signed]
        if reply.text:
            yield {"type": "text", "text": ""}, paced(reply.text, lambda text: {"type": "text_delta", "text": text})
        for call in reply.calls:
            first, second = ({"type": "input_json_delta", "partial_json": piece} for piece in halves(call.raw))
            yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, [first, FAULT, second]

    def error_body(self, failure):
        kind = failure.code or ERROR_TYPES.get(failure.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}

    def stream_error(self):
        return self.error_body(Failure(529, "Overloaded"))

    def overflow(self, tokens, window):
        return Failure(400, f"prompt is too long: {tokens} tokens > {window} maximum")
