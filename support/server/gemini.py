"""Gemini's streamGenerateContent."""

import base64
import json
from urllib.parse import parse_qs, urlsplit

from support.server.protocol import FAULT, Protocol, digest, paced, require, texts
from support.server.schemas import check_gemini_schema, refers
from support.server.script import Failure

BYPASS = base64.b64encode(b"skip_thought_signature_validator").decode()
STOPS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def field(value, name):
    """The API takes each field in snake case or camel case."""
    first, *rest = name.split("_")
    return value.get(name) or value.get(first + "".join(map(str.title, rest)))


def having(name, parts):
    return [part for part in parts if field(part, name)]


def candidate(*parts, **fields):
    return {"candidates": [{"index": 0, "content": {"role": "model", "parts": list(parts)}, **fields}]}


def place(body, index):
    return digest(field(body, "system_instruction"), body.get("tools"), body["contents"][:index])


def parsed(call):
    try:
        return json.loads(call.raw)
    except ValueError:
        return None


class Gemini(Protocol):
    name = "gemini"

    def __init__(self):
        self._signatures = set()

    def presented_key(self, request):
        return request.headers.get("x-goog-api-key") or parse_qs(urlsplit(request.path).query).get("key", [""])[0]

    def bad_key(self):
        return Failure(400, "API key not valid. Please pass a valid API key.")

    def describe(self, request):
        body = request.body
        said = [part for each in body["contents"] if each.get("role") != "model" for part in each["parts"]]
        responses = [field(part, "function_response")["response"] for part in having("function_response", said)]
        request.system = "\n".join(texts((field(body, "system_instruction") or {}).get("parts")))
        request.user_texts = texts(said)
        request.results = [each["content"] if each.keys() == {"content"} else json.dumps(each) for each in responses]
        request.tool_names = [
            each["name"] for tool in body.get("tools") or [] for each in field(tool, "function_declarations") or []
        ]

    def check(self, request):
        for tool in request.body.get("tools") or []:
            for declaration in field(tool, "function_declarations") or []:
                check_gemini_schema(declaration.get("parameters"))
        contents = request.body["contents"]
        unanswered, turn_start = 0, 0
        for index, content in enumerate(contents):
            answers = having("function_response", content["parts"])
            require(len(answers) == unanswered, "Function responses must match the calls before them in number")
            for answer in answers:
                require(not refers(answer), "The referenced name in function_response does not match a display_name")
            unanswered = len(having("function_call", content["parts"]))
            if content.get("role") != "model" and texts(content["parts"]):
                turn_start = index
        require(not unanswered, "Function responses must match the calls before them in number")
        for index in range(turn_start, len(contents)):
            for first in having("function_call", contents[index]["parts"])[:1]:
                self._check_signature(field(first, "thought_signature"), place(request.body, index))

    def _check_signature(self, signature, expected):
        # Google takes the bypass value anywhere. Here it may not replace a signature, or losing one would go unseen.
        is_foreign = signature == BYPASS and expected not in self._signatures
        require(signature in self._signatures or is_foreign, "Function call is missing its thought_signature")

    def events(self, request, reply):
        yield from paced(reply.reasoning, lambda text: candidate({"text": text, "thought": True}))
        yield from paced(reply.text, lambda text: candidate({"text": text}))
        # Calls come whole and parsed, so broken arguments end the reply instead.
        is_malformed = any(not isinstance(parsed(call), dict) for call in reply.calls)
        signature = place(request.body, len(request.body["contents"]))
        if reply.calls and not is_malformed:
            parts = [{"functionCall": {"name": call.name, "args": parsed(call)}} for call in reply.calls]
            parts[0]["thoughtSignature"] = signature
            self._signatures.add(signature)
            yield candidate(*parts)
        yield FAULT
        stop = "MALFORMED_FUNCTION_CALL" if is_malformed and reply.finish == "stop" else STOPS[reply.finish]
        ending = candidate({"text": ""}, finishReason=stop)
        if counts := reply.counts:
            ending["usageMetadata"] = {
                "promptTokenCount": counts.prompt,
                "cachedContentTokenCount": counts.cached,
                "candidatesTokenCount": counts.output,
                "thoughtsTokenCount": counts.thinking,
                "totalTokenCount": counts.prompt + counts.completion,
            }
        yield ending

    def error_body(self, failure):
        status = failure.code or STATUSES.get(failure.status, "INTERNAL")
        return {"error": {"code": failure.status, "message": failure.message, "status": status}}

    def stream_error(self):
        return self.error_body(Failure(503, "The model is overloaded"))

    def overflow(self, tokens, window):
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        return Failure(400, message)
