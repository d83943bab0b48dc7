"""The scripted server is only worth having if it refuses what the real services refuse."""

import json
from http.client import HTTPConnection
from pathlib import Path

import pytest
from support.server import KEY_ROUTES, ROUTES, Call, Failure, Reply
from support.server.anthropic import BINDING_BETA
from support.server.chat import joined
from support.server.codex import UNSUPPORTED, UNSUPPORTED_ON_PLAN
from support.server.gemini import BYPASS

HI = {"role": "user", "content": "hi"}
MARK = {"cache_control": {"type": "ephemeral"}}
ENDPOINTS = {
    "openai-chat": ("/v1/chat/completions", {"model": "mock", "messages": [HI]}),
    "litellm": ("/cerebras/v1/chat/completions", {"model": "mock", "messages": [HI]}),
    "openrouter": ("/api/v1/chat/completions", {"model": "vendor/mock", "messages": [HI]}),
    "openai-responses": ("/v1/responses", {"model": "gpt-6.2-sol", "input": [HI]}),
    "chatgpt": ("/v1/responses", {"model": "gpt-6.2-sol", "input": [HI], "store": False}),
    "codex": (
        "/backend-api/codex/responses",
        {"model": "gpt-6.2-sol", "input": [HI], "instructions": "rules", "store": False},
    ),
    "anthropic": ("/v1/messages", {"model": "claude-sonnet-5-5", "max_tokens": 9, "messages": [HI]}),
    "gemini": (
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]},
    ),
}
FINISHES = {
    "codex": "response.completed",
    "chatgpt": "response.completed",
    "openai-responses": "response.completed",
    "anthropic": "message_stop",
    "gemini": "finishReason",
}
every_route = pytest.mark.parametrize("route", ROUTES)


class Client:
    def __init__(self, server):
        self.server = server
        self.connection = HTTPConnection(server.origin.removeprefix("http://"))

    def open(self, route, key=None, headers=(), **fields):
        path, body = ENDPOINTS[route]
        body = {name: value for name, value in (body | {"stream": True} | fields).items() if value is not None}
        if route == "chatgpt":
            key = self.server.oauth.sign_in(Path.home(), registered=True)["access_token"]
        if route == "gemini":
            del body["stream"]  # its path says so
        if route == "codex":
            key = self.server.oauth.sign_in(Path.home())["access_token"] if key is None else key
            headers = {"ChatGPT-Account-Id": self.server.oauth.account_id} | dict(headers)
        key = self.server.key if key is None else key
        auth = {"anthropic": {"x-api-key": key, "anthropic-version": "2023-06-01"}, "gemini": {"x-goog-api-key": key}}
        bearer = {"Authorization": f"Bearer {key}"} if key else {}
        self.connection.request("POST", path, json.dumps(body), auth.get(route, bearer) | dict(headers))
        return self.connection.getresponse()

    def text(self, route, step=None, **fields):
        self.server.script(step or Reply("ok"))
        response = self.open(route, **fields)
        text = response.read().decode()
        assert response.status == 200, text
        return text

    def events(self, route, step=None, **fields):
        lines = self.text(route, step, **fields).split("\n")
        return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]

    def is_refused(self, route, reason, status=400, **fields):
        response = self.open(route, **fields)
        assert (response.status, len(self.server.violations)) == (status, 1)
        assert reason in response.read().decode()
        self.server.violations.clear()


@pytest.fixture
def client(server):
    client = Client(server)
    yield client
    client.connection.close()


def chat_calls(*ids, name="f"):
    calls = [{"id": each, "type": "function", "function": {"name": name, "arguments": "{}"}} for each in ids]
    return {"role": "assistant", "tool_calls": calls}


def chat_result(call_id):
    return {"role": "tool", "tool_call_id": call_id, "content": "result"}


def chat_tools(name="f"):
    return [{"type": "function", "function": {"name": name}}]


def text(words="more"):
    return {"type": "text", "text": words}


def user(*blocks):
    return {"role": "user", "content": blocks}


def assistant(*blocks):
    return {"role": "assistant", "content": blocks}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "f", "input": {}}


def result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": "result"}


def gemini_answer(*parts):
    return {"contents": [*gemini_turn(thoughtSignature=BYPASS)[:2], {"role": "user", "parts": parts}]}


def gemini_tool(parameter, name="f"):
    schema = {"type": "object", "properties": {"a": parameter}}
    return {"tools": [{"functionDeclarations": [{"name": name, "parametersJsonSchema": schema}]}]}


def gemini_turn(**signature):
    call = {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}, **signature}]}
    answer = {"role": "user", "parts": [{"function_response": {"name": "f", "response": {"content": "result"}}}]}
    return [*ENDPOINTS["gemini"][1]["contents"], call, answer]


FUNCTION_CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
FUNCTION_OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "result"}
REFUSALS = {
    "openai-chat": [
        ("unanswered", {"messages": [HI, chat_calls("a", "b"), chat_result("a")]}),
        ("unanswered", {"messages": [HI, chat_calls("a"), HI, chat_result("a")]}),
        ("preceding tool call", {"messages": [HI, chat_result("a")]}),
        ("preceding tool call", {"messages": [HI, chat_calls("a"), chat_result("a"), chat_result("a")]}),
        ("Invalid tool name", {"tools": chat_tools("a.b")}),
        ("Invalid tool name", {"tools": chat_tools("a" * 65)}),
        ("Invalid tool name", {"messages": [HI, chat_calls("a", name=""), chat_result("a")]}),
        ("max_tokens", {"model": "o3", "max_tokens": 9}),
        ("max_tokens", {"model": "gpt-5", "max_tokens": 9}),
        ("tools with reasoning", {"model": "gpt-5.4", "tools": chat_tools(), "reasoning_effort": "low"}),
        ("tools with reasoning", {"model": "gpt-6.2-sol", "tools": chat_tools()}),
        ("lone surrogate", {"messages": [{"role": "user", "content": "\udce9"}]}),
        ("Invalid request", {"messages": None}),
    ],
    "openrouter": [("unanswered", {"messages": [HI, chat_calls("a")]})],
    "openai-responses": [
        ("No tool output found", {"input": [HI, FUNCTION_CALL]}),
        ("No tool call found", {"input": [HI, FUNCTION_OUTPUT]}),
        ("tools[0].name", {"tools": chat_tools()}),
        ("not found", {"input": [HI, {"type": "reasoning", "id": "rs_1"}], "status": 404}),
        ("invalid_encrypted_content", {"input": [HI, {"type": "reasoning", "encrypted_content": "foreign"}]}),
        ("Unknown parameter", {"max_tokens": 99}),
        ("prompt_cache_key", {"prompt_cache_key": "k" * 65}),
        ("'none' is not supported", {"reasoning": {"effort": "none"}}),
        ("Duplicate item", {"input": [HI | {"id": "msg_1"}] * 2}),
        ("string too long", {"input": [HI | {"id": "m" * 65}]}),
        ("Invalid value: 'input_text'", {"input": [assistant({"type": "input_text", "text": "hi"})]}),
        ("filename", {"input": [user({"type": "input_file", "file_data": "data:application/pdf;base64,JVBER"})]}),
    ],
    "anthropic": [
        ("immediately after", {"messages": [HI, assistant(use("a"))]}),
        ("immediately after", {"messages": [HI, assistant(use("a")), HI, user(result("a"))]}),
        ("unexpected tool_use_id", {"messages": [user(result("a"))]}),
        ("must come first", {"messages": [HI, assistant(use("a")), user(text(), result("a"))]}),
        ("unique", {"messages": [HI, *[assistant(use("a")), user(result("a"))] * 2]}),
        ("pattern", {"messages": [HI, assistant(use("a:1")), user(result("a:1"))]}),
        ("non-empty", {"messages": [user(text(""))]}),
        ("At most 4", {"system": [text() | MARK], "messages": [user(*[text() | MARK] * 3)], **MARK}),
        ("set on thinking", {"messages": [HI, assistant({"type": "thinking", "thinking": ""} | MARK), HI]}),
        ("max_tokens", {"max_tokens": None}),
        ("prefill", {"messages": [HI, assistant(text())]}),
        ("sampling", {"temperature": 0}),
        ("forced tool choice", {"tool_choice": {"type": "any"}}),
    ],
    "gemini": [
        ("thought_signature", {"contents": gemini_turn()}),
        ("thought_signature", {"contents": gemini_turn(thoughtSignature="altered")}),
        ("model turn", {"contents": gemini_turn(thoughtSignature=BYPASS)[:2]}),
        ("model turn", gemini_answer({"functionResponse": {"name": "f", "response": {}}}, {"text": "note"})),
        ("id and name", gemini_answer({"functionResponse": {"id": "other", "name": "f", "response": {}}})),
        ("display_name", gemini_answer({"functionResponse": {"name": "f", "response": {"$ref": "#/a"}}})),
        ("after a user turn", {"contents": gemini_turn(thoughtSignature=BYPASS)[1:]}),
        ("oneof", {"contents": [{"parts": [{"text": ""}]}]}),
        ("own part", {"contents": [{"parts": [{"text": "hi", "thoughtSignature": "bW92ZWQ="}]}]}),
        ("Unknown name", {"max_tokens": 5}),
        ("not supported", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "XHIGH"}}}),
        ("function name", gemini_tool({}, "1f")),
        ("const", gemini_tool({"const": "a"})),
        ("undefined schema", gemini_tool({"$ref": "#/definitions/a"})),
        ("must match", {"contents": [*gemini_turn(thoughtSignature=BYPASS)[:2], gemini_turn()[0]]}),
    ],
}
REFUSALS["codex"] = [
    *REFUSALS["openai-responses"],
    ("ChatGPT-Account-Id", {"headers": {"ChatGPT-Account-Id": ""}}),
    ("Store must be set to false", {"store": None}),
    ("only streams", {"stream": False}),
    ("Instructions", {"instructions": None}),
    *((f"Unsupported parameter: {name}", {name: 1}) for name in UNSUPPORTED),
    ("System messages", {"input": [{"role": "system", "content": "rules"}, HI]}),
    ("must be a list", {"input": "hi"}),
    ("not supported when using Codex", {"model": "gpt-5.4"}),
]
REFUSALS["chatgpt"] = [
    *((name, {name: 1}) for name in UNSUPPORTED_ON_PLAN),
    ("unsupported_capability", {"tools": [{"type": "function", "name": "f"}]}),
    ("configuration_update", {"input": [HI, {"type": "configuration_update"}]}),
    ("Store must be set to false", {"store": None}),
    ("System messages", {"input": [{"role": "system", "content": "rules"}, HI]}),
    (
        "Missing namespace",
        {
            "tools": [{"type": "namespace", "name": "own", "tools": [{"type": "function", "name": "f"}]}],
            "input": [HI, FUNCTION_CALL, FUNCTION_OUTPUT],
        },
    ),
]
REFUSALS["openai-responses"] += [
    ("max_output_tokens", {"max_output_tokens": 15}),
    ("reasoning.effort", {"model": "gpt-4.1", "reasoning": {"effort": "low"}}),
    ("Encrypted content", {"model": "gpt-4.1", "include": ["reasoning.encrypted_content"]}),
]
ROUND_TRIPS = {
    "openai-chat": {
        "messages": [{"role": "system", "content": "rules"}, HI, chat_calls("a"), chat_result("a")],
        "tools": chat_tools(),
    },
    "openai-responses": {
        "instructions": "rules",
        "input": [HI, FUNCTION_CALL, FUNCTION_OUTPUT],
        "tools": [{"type": "function", "name": "f"}],
    },
    "anthropic": {
        "system": "rules",
        "messages": [HI, assistant(use("a")), user(result("a"))],
        "tools": [{"name": "f"}],
    },
    "gemini": {
        "system_instruction": {"parts": [{"text": "rules"}]},
        "contents": gemini_turn(thoughtSignature=BYPASS),
        "tools": [{"function_declarations": [{"name": "f"}]}],
    },
}


@pytest.mark.parametrize(("route", "reason", "fields"), [(r, *case) for r, cases in REFUSALS.items() for case in cases])
def test_an_invalid_request_is_refused_and_recorded(client, route, reason, fields):
    client.is_refused(route, reason, **fields)


@pytest.mark.parametrize("route", ROUND_TRIPS)
def test_a_valid_round_trip_reads_the_same_in_every_protocol(client, server, route):
    client.text(route, **ROUND_TRIPS[route])

    [seen] = server.requests
    assert (seen.system, seen.tool_names, seen.user_texts, seen.results) == ("rules", ["f"], ["hi"], ["result"])


def test_codex_takes_only_tokens_of_its_issuer(client, server):
    assert client.open("codex", key=server.key).status == 401


@pytest.mark.parametrize("route", KEY_ROUTES)
def test_a_wrong_key_is_refused(client, route):
    client.is_refused(route, "key", status=400 if route == "gemini" else 401, key="sk-wrong")


def test_only_the_local_model_needs_no_key(client):
    client.text("openai-chat", key="")
    client.is_refused("openai-chat", "key", status=401, key="", model="gpt-4o")
    client.is_refused("openrouter", "key", status=401, key="", model="mock")


def test_a_request_past_the_end_of_the_script_is_a_violation(client):
    client.is_refused("openai-chat", "no step left")


def test_thinking_is_bound_to_its_text_and_to_all_before_it_except_cache_marks(client):
    shown = {"type": "adaptive", "display": "summarized"}
    events = client.events("anthropic", Reply("ok", reasoning="hm"), system="rules", thinking=shown)
    [signature] = [each["delta"]["signature"] for each in events if "signature" in each.get("delta", {})]
    thinking = {"type": "thinking", "thinking": "hm", "signature": signature}
    same = {"system": "rules", "messages": [user(text("hi") | MARK), assistant(thinking, text("ok")), HI]}

    client.text("anthropic", **same)
    altered = [HI, assistant(thinking | {"thinking": "ha"}), HI]
    client.is_refused("anthropic", "Invalid signature", **same | {"messages": altered})
    for change in (
        {"system": "new"},
        {"tools": [{"name": "f"}]},
        {"messages": [user(text()), assistant(thinking), HI]},
    ):
        client.is_refused("anthropic", "bound to a different conversation", **same | change)
    dropping = {"thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}, "system": "new"}
    client.text("anthropic", headers={"anthropic-beta": BINDING_BETA}, **same | dropping)


def test_openrouter_wants_its_reasoning_details_back_whole(client):
    events = client.events("openrouter", Reply(calls=[Call("f", id="a")], reasoning=["h", "m"]))
    details = [d for each in events for choice in each["choices"] for d in choice["delta"].get("reasoning_details", [])]

    def history(replayed):
        return [HI, chat_calls("a") | {"reasoning_details": replayed}, chat_result("a")]

    for whole in (details, joined(details)):
        client.text("openrouter", messages=history(whole))
    for partial in ([], details[1:], details[:-1]):
        client.is_refused("openrouter", "passed back whole", messages=history(partial))


def test_only_the_finished_encrypted_reasoning_can_be_replayed(client):
    events = client.events("openai-responses", Reply(reasoning="hm"), include=["reasoning.encrypted_content"])
    added, done = (each["item"] for each in events if "item" in each)

    assert events[-1]["response"]["output"] == []
    client.text("openai-responses", input=[HI, done, FUNCTION_CALL, FUNCTION_OUTPUT])
    client.is_refused("openai-responses", "required following item", input=[HI, done, HI])
    client.is_refused("openai-responses", "invalid_encrypted_content", input=[HI, added, HI])


def test_a_gemini_call_needs_its_own_signature_until_the_turn_ends(client):
    events = client.events("gemini", Reply(calls=[Call("f"), Call("f")]))
    first, sibling = events[0]["candidates"][0]["content"]["parts"]

    assert "thoughtSignature" not in sibling
    client.text("gemini", contents=gemini_turn(thoughtSignature=first["thoughtSignature"]))
    client.is_refused("gemini", "thought_signature", contents=gemini_turn(thoughtSignature=BYPASS))
    client.text("gemini", contents=[*gemini_turn(), {"role": "user", "parts": [{"text": "next"}]}])


@pytest.mark.parametrize(
    ("route", "key", "reason"),
    [
        ("openai-chat", None, "context_length_exceeded"),
        ("openai-chat", "", "exceed_context_size_error"),
        ("openrouter", None, "maximum context length"),
        ("openai-responses", None, "context_length_exceeded"),
        ("anthropic", None, "prompt is too long"),
        ("gemini", None, "exceeds the maximum number of tokens"),
    ],
)
def test_overflow_is_an_error_but_no_violation(client, server, route, key, reason):
    server.window = 5

    response = client.open(route, key)

    assert response.status == 400
    assert reason in response.read().decode()


@every_route
def test_a_failure_carries_its_status_message_and_delay(client, server, route):
    server.script(lambda request: Failure(429, f"Not now, {request.protocol}", retry_after=2))

    response = client.open(route)

    assert (response.status, response.headers["Retry-After"]) == (429, "2")
    assert json.load(response)["error"]["message"] == f"Not now, {route}"


@every_route
@pytest.mark.parametrize("fault", [None, "eof", "error"])
def test_a_fault_strikes_after_the_text_and_before_the_finish(client, route, fault):
    stream = client.text(route, Reply("begun", [Call("f", {"a": 1})], fault=fault))

    assert "begun" in stream
    assert (FINISHES.get(route, "[DONE]") in stream) == (fault is None)
    assert ("overloaded" in stream) == (fault == "error")


def test_a_stall_holds_until_the_client_hangs_up(client, server):
    server.script(Reply("begun", fault="stall"))
    response = client.open("openai-chat")
    assert any(b"begun" in line for line in response)
    assert server.hangups == 0

    client.connection.close()

    server.wait_for_hangup()


def test_quirks_split_characters_add_comments_and_interleave_calls(client, server):
    server.script(Reply("漢", [Call("f", {"a": 1}), Call("g", {"b": 2})], usage=None, content_type=False))

    response = client.open("openai-chat", stream_options={"include_usage": True})
    pieces = list(iter(response.read1, b""))

    stream = b"".join(pieces).decode()
    assert "Content-Type" not in response.headers
    assert any(piece.endswith("漢".encode()[:1]) for piece in pieces)
    assert stream.startswith(":")
    assert [part[0] for part in stream.split('"tool_calls": [{"index": ')[1:]] == list("0101")
    assert "usage" not in stream


def test_one_connection_serves_many_requests(client, server):
    client.connection.request("GET", "/v1/models")
    [model] = json.load(client.connection.getresponse())["data"]
    for route in ROUTES:
        client.text(route)

    assert (model["id"], model["meta"]["n_ctx"]) == ("mock", server.window)
    assert server.connections == 1
