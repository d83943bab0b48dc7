"""Gemini's streamGenerateContent."""

import base64
import json
import re
from urllib.parse import parse_qs, urlsplit

from support.server.protocol import FAULT, Protocol, digest, paced, require, texts
from support.server.schemas import check_gemini_json_schema, check_gemini_schema, refers
from support.server.script import Failure

STAND_IN = "skip_thought_signature_validator"
BYPASS = base64.b64encode(STAND_IN.encode()).decode()  # Google takes either spelling
LARGEST_REQUEST = 20 * 2**20
PAGE_TOKEN = "a+b/c="  # it needs escaping
ENDS_WITH_MODEL = "Requests ending with a model turn are not supported."
BODY_FIELDS = ("contents", "system_instruction", "tools", "tool_config", "generation_config", "continuation_token")
PART_FIELDS = ("text", "thought", "thought_signature", "inline_data", "function_call", "function_response")
STOPS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def camel(name):
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def field(value, name):
    """The API takes each field in snake case or camel case."""
    return value.get(name) or value.get(camel(name))


def require_known(value, names):
    unknown = value.keys() - {*names, *map(camel, names)}
    require(not unknown, f"Invalid JSON payload received. Unknown name {unknown}: Cannot find field.")


def having(name, parts):
    return [part for part in parts if field(part, name)]


def candidate(*parts, **fields):
    return {"candidates": [{"index": 0, "content": {"role": "model", "parts": list(parts)}, **fields}]}


def model_of(request):
    return re.search(r"/models/([^/]+):", request.path)[1]


def is_before_3(model):
    return model.startswith(("gemini-1.", "gemini-2.", "gemma-"))


def place(request, index):
    body = request.body
    return digest(model_of(request), field(body, "system_instruction"), body.get("tools"), body["contents"][:index])


def listed(name, window=1_048_576, methods=("generateContent", "countTokens")):
    limits = {"inputTokenLimit": window, "outputTokenLimit": 65_536}
    return {"name": f"models/{name}", **limits, "thinking": True, "supportedGenerationMethods": list(methods)}


def check_thinking(model, config):
    level, budget = field(config, "thinking_level"), config.get("thinkingBudget")
    require(not config or not model.startswith(("gemini-2.0", "gemma-3")), "Thinking is not enabled for this model.")
    if model.startswith("gemini-2.5"):
        least, most = (128, 32_768) if "pro" in model else (512 if "lite" in model else 1, 24_576)
        is_off = budget == 0 and "pro" not in model and not config.get("includeThoughts")
        require(not level, "Thinking level is not supported for this model.")
        require(budget is None or is_off or least <= budget <= most, f"The thinking budget {budget} is invalid.")
    else:
        levels = ["LOW", "MEDIUM", "HIGH"]
        levels += ["MINIMAL"] if re.match(r"gemini-3(\.[1-6])?-flash", model) else []
        levels += ["XHIGH"] if model in ("gemini-4-neon", "gemini-4-hydrogen") else []
        require(budget is None or not (level or model.startswith("gemini-4")), "Thinking budget is not supported.")
        require(not level or level.upper() in levels, f"Thinking level {level} is not supported for this model.")


def check_declarations(declarations):
    require(declarations, "tools: required one_of 'tool_type' must have one initialized field")
    for each in declarations:
        require(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}", each["name"]), "Invalid function name.")
        check_gemini_schema(each.get("parameters"))
        if schema := field(each, "parameters_json_schema"):
            require("parameters" not in each, "parameters and parameters_json_schema exclude each other")
            check_gemini_json_schema(schema)
    require(len({each["name"] for each in declarations}) == len(declarations), "Duplicate function declaration found")


def check_answers(calls, parts):
    answers = [field(part, "function_response") for part in having("function_response", parts)]
    require(len(answers) == len(calls), "Function responses must match the calls before them in number")
    # What Gemini 3.6 is reported to say to any other part beside a response.
    require(len(answers) in (0, len(parts)), ENDS_WITH_MODEL)
    asked, answered = (sorted((each.get("id", ""), each["name"]) for each in side) for side in (calls, answers))
    require(asked == answered, "Function responses must match the calls before them in id and name")
    for answer in answers:
        require(isinstance(answer["response"], dict), "function_response.response: expected an object")
        require(not refers(answer), "The referenced name in function_response does not match a display_name")


def result_text(response):
    return next((response[key] for key in ("output", "error", "content") if response.keys() == {key}), None)


def parsed(call):
    try:
        return json.loads(call.raw)
    except ValueError:
        return None


class Gemini(Protocol):
    name = "gemini"

    def __init__(self):
        self.listed = [
            listed("gemini-3.5-flash"),
            listed("gemini-embedding-9", 2048, ["embedContent"]),
            listed("gemini-3.1-pro-preview"),
        ]
        self.page_size = 2  # a page may hold fewer than were asked for
        self._signed = {}  # by signature, the kind of part that it came on; none for an empty one
        self._has_refused_one = False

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
        request.results = [result_text(each) or json.dumps(each) for each in responses]
        request.tool_names = [
            each["name"] for tool in body.get("tools") or [] for each in field(tool, "function_declarations") or []
        ]

    def check(self, request):
        body, model = request.body, model_of(request)
        require(parse_qs(urlsplit(request.path).query).get("alt") == ["sse"], "Without alt=sse the reply is one array")
        require(len(request.raw) <= LARGEST_REQUEST, "Request payload size exceeds the limit: 20971520 bytes.")
        require_known(body, BODY_FIELDS)
        check_thinking(model, field(field(body, "generation_config") or {}, "thinking_config") or {})
        for tool in body.get("tools") or []:
            check_declarations(field(tool, "function_declarations"))
        contents = body["contents"]
        require(contents and contents[-1].get("role") != "model", ENDS_WITH_MODEL)
        calls, turn_start = [], 0
        for index, content in enumerate(contents):
            parts, is_models = content["parts"], content.get("role") == "model"
            require(content.get("role") in ("user", "model", None), "Please use a valid role: user, model.")
            require(parts, "contents.parts must not be empty.")
            for part in parts:
                self._check_part(part, model)
            check_answers(calls, parts)
            calls = [field(part, "function_call") for part in having("function_call", parts)]
            if calls:
                is_after_user = index and contents[index - 1].get("role") != "model"
                require(is_models and is_after_user, "A function call turn must come immediately after a user turn")
            if not is_models and texts(parts):
                turn_start = index
        for index in range(turn_start, len(contents) if not is_before_3(model) else 0):
            for first in having("function_call", contents[index]["parts"])[:1]:
                self._check_signature(field(first, "thought_signature"), place(request, index))

    def _check_part(self, part, model):
        require_known(part, PART_FIELDS)
        signature = field(part, "thought_signature")
        kinds = [name for name in ("text", "inline_data", "function_call", "function_response") if field(part, name)]
        require(len(kinds) == 1 or (signature and not kinds), "required oneof field 'data' must have one field")
        if signature and signature not in (STAND_IN, BYPASS):
            require(self._signed.get(signature) == kinds, "Corrupted thought_signature, or not on its own part")
        call, response = field(part, "function_call") or {}, field(part, "function_response") or {}
        require(isinstance(call.get("args", {}), dict), "function_call.args: expected an object")
        if is_before_3(model):
            require("id" not in call | response, 'Unknown name "id": Cannot find field.')
            require("parts" not in response, "Multimodal function responses are not supported for this model.")

    def _check_signature(self, signature, expected):
        # Google takes the bypass value anywhere. Here it may not replace a signature, or losing one would go unseen.
        is_foreign = signature in (STAND_IN, BYPASS) and (expected not in self._signed or self._has_refused_one)
        require(signature in self._signed or is_foreign, "Function call is missing its thought_signature")

    def listing(self, request):
        query = {name: value for name, (value,) in parse_qs(urlsplit(request.path).query).items()}
        start = int(query.get("pageToken", PAGE_TOKEN + "0").removeprefix(PAGE_TOKEN))
        end = start + min(int(query.get("pageSize", 50)), self.page_size)
        more = {"nextPageToken": f"{PAGE_TOKEN}{end}"} if end < len(self.listed) else {}
        return {"models": self.listed[start:end], **more}

    def events(self, request, reply):
        yield from paced(reply.reasoning, lambda text: candidate({"text": text, "thought": True}))
        yield from paced(reply.text, lambda text: candidate({"text": text}))
        # Calls come whole and parsed, so broken arguments end the reply instead.
        is_malformed = any(not isinstance(parsed(call), dict) for call in reply.calls)
        signature = place(request, len(request.body["contents"]))
        if reply.calls and not is_malformed:
            parts = [{"functionCall": {"name": call.name, "args": parsed(call)}} for call in reply.calls]
            if not is_before_3(model_of(request)):
                for part, call in zip(parts, reply.calls, strict=True):
                    part["functionCall"]["id"] = call.id
            parts[0]["thoughtSignature"] = signature
            self._signed[signature] = ["function_call"]
            yield candidate(*parts)
        yield FAULT
        stop = "MALFORMED_FUNCTION_CALL" if is_malformed and reply.finish == "stop" else STOPS[reply.finish]
        last = {"text": ""}
        if reply.text and not reply.calls:  # without calls, the signature comes on an empty last part
            last["thoughtSignature"] = digest(signature)
            self._signed[digest(signature)] = []
        ending = candidate(last, finishReason=stop)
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
        self._has_refused_one |= "signature" in failure.message  # so that a client may go on without
        return {"error": {"code": failure.status, "message": failure.message, "status": status, **failure.fields}}

    def stream_error(self):
        return self.error_body(Failure(503, "The model is overloaded"))

    def overflow(self, tokens, window):
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        return Failure(400, message)
