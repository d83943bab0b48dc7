"""The Gemini bridge, beyond what every bridge must do."""

import base64
import json
from itertools import groupby

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.server import Call, Failure, Reply
from support.server.gemini import STAND_IN, candidate, listed
from support.server.schemas import check_gemini_json_schema

from pycoded.bridges.bridge import Request
from pycoded.bridges.gemini.bridge import MOST_CONTINUATIONS
from pycoded.bridges.gemini.failures import GeminiEndpoint
from pycoded.bridges.gemini.reply import GeminiReply
from pycoded.bridges.gemini.request import Contents
from pycoded.bridges.gemini.schemas import repaired
from pycoded.errors import MediaRefusedError, ProviderError, ReplayRefusedError, TransientError
from pycoded.messages import (
    AssistantMessage,
    Media,
    ReasoningDelta,
    Replay,
    TextDelta,
    ToolCall,
    ToolResult,
    ToolSchema,
    Usage,
    UserMessage,
)
from pycoded.models.model import Model, find

HI = UserMessage("Hi")
PNG, PDF = Media("image/png", b"\x89PNG\r\n\x1a\nabc"), Media("application/pdf", b"%PDF-1.7 abc")
TWO_CALLS = AssistantMessage("Looking", calls=(ToolCall("a", "read_file", "{}"), ToolCall("b", "grep", '{"n": 1}')))
REQUEST = Request(Model("gemini", "gemini-3.5-flash"), "", [HI])


@pytest.fixture
def route():
    return "gemini"


async def sent(client, server, *messages, **options):
    server.script(Reply("Fine"))
    await client.reply(*messages, **options)
    return server.requests[-1].body


async def failure(client, server, step):
    server.script(step)
    with pytest.raises(ProviderError) as raised:
        await client.reply()
    return raised.value


def ending(reason, *parts, counts=None, **fields):
    return Reply(events=[candidate(*parts, finishReason=reason, **fields) | {"usageMetadata": counts}])


def inline(media):
    return {"inlineData": {"mimeType": media.media_type, "data": base64.b64encode(media.data).decode()}}


def read(events):
    reply = GeminiReply(REQUEST, GeminiEndpoint("Gemini"))
    deltas = [delta for event in events for delta in reply.add(json.dumps(event).encode())]
    return deltas, reply.finish().message


def written(message):
    contents = Contents(REQUEST)
    contents.add(HI)
    contents.add(message)
    return contents.written[-1]["parts"]


signatures = st.text("abc", min_size=4, max_size=4)
text_parts = st.fixed_dictionaries(
    {"text": st.text('aé😀"\\', max_size=3)}, optional={"thought": st.just(True), "thoughtSignature": signatures}
)
calls = st.fixed_dictionaries({"name": st.just("f"), "args": st.dictionaries(st.text(), st.integers() | st.text())})
call_parts = st.fixed_dictionaries({"functionCall": calls}, optional={"thoughtSignature": signatures})


def joined(parts):
    """With the unsigned texts of one kind that follow each other as one."""

    def kind(part):
        return part.get("thought", False) if part.keys() <= {"text", "thought"} else object()

    kept = [part for part in parts if part.get("text") != "" or "thoughtSignature" in part]
    runs = [list(run) for _, run in groupby(kept, kind)]
    return [run[0] | {"text": "".join(part["text"] for part in run)} if "text" in run[0] else run[0] for run in runs]


@given(st.lists(st.lists(text_parts | call_parts, max_size=3), max_size=6))
def test_any_parts_go_back_in_order_each_with_its_own_signature_even_after_saving(pieces):
    pieces = json.loads(json.dumps([*pieces, [{"text": "end"}]]))
    parts = [part for piece in pieces for part in piece]
    called = [part for part in parts if "functionCall" in part]
    for number, part in enumerate(called):
        part["functionCall"]["id"] = f"id{number}"

    deltas, message = read(candidate(*piece) for piece in pieces)

    for kind, is_thought, whole in ((TextDelta, None, message.text), (ReasoningDelta, True, message.reasoning)):
        expected = "".join(part.get("text", "") for part in parts if part.get("thought") == is_thought)
        assert "".join(delta.text for delta in deltas if type(delta) is kind) == whole == expected
    for first in called[:1]:
        first.setdefault("thoughtSignature", STAND_IN)
    assert written(msgspec.json.decode(msgspec.json.encode(message), type=AssistantMessage)) == joined(parts)


KEYS = "candidates content parts text thought thoughtSignature functionCall name args id finishReason usageMetadata"
leaves = st.none() | st.booleans() | st.integers() | st.sampled_from(["", "STOP", "\ud83d", "x"])
keys = st.sampled_from(KEYS.split())
junk = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3), max_leaves=6
)


@given(st.lists(junk | st.builds(candidate, junk), max_size=4))
def test_any_event_is_read_or_is_a_providers_error(events):
    try:
        _, message = read(events)
    except ProviderError:
        return
    assert msgspec.json.encode([message, written(message)])


def test_the_replay_holds_neither_text_nor_arguments():
    call = {"functionCall": {"name": "f", "args": {"path": "needle"}}, "thoughtSignature": "c2ln"}
    _, message = read([candidate({"text": "needle", "thought": True}, {"text": "needle"}, call)])
    assert "c2ln" in str(message.replay) and "needle" not in str(message.replay)


@pytest.mark.parametrize(
    "data",
    [
        {"message": {"provider_specific_fields": {"thought_signatures": ["old"]}}, "calls": {}},  # as 0.1.0 saved it
        {"anthropic": [{"type": "thinking", "signature": "old"}]},
        {"gemini": "old"},
        {"gemini": [{"text": 3}, {"functionCall": 0}, {"functionCall": 1}]},
        {"gemini": [{"text": "old"}, {"functionCall": 0}, {"functionCall": 1}]},
        {"gemini": [{"text": 7}, {"functionCall": 5, "thoughtSignature": "old"}]},
    ],
)
def test_a_foreign_or_damaged_replay_is_not_sent(data):
    parts = written(msgspec.structs.replace(TWO_CALLS, replay=Replay(REQUEST.prefix, data)))
    assert parts == written(TWO_CALLS)


async def test_another_models_calls_get_the_stand_in_signature_on_the_first_alone(client, server):
    body = await sent(client, server, HI, TWO_CALLS, ToolResult("a", "text"), ToolResult("b", "No", is_error=True))
    assert [each["parts"] for each in body["contents"][1:]] == [
        [
            {"text": "Looking"},
            {"functionCall": {"id": "a", "name": "read_file", "args": {}}, "thoughtSignature": STAND_IN},
            {"functionCall": {"id": "b", "name": "grep", "args": {"n": 1}}},
        ],
        [
            {"functionResponse": {"id": "a", "name": "read_file", "response": {"output": "text"}}},
            {"functionResponse": {"id": "b", "name": "grep", "response": {"error": "No"}}},
        ],
    ]


async def test_a_reply_never_comes_first_or_after_another(client, server):
    history = [AssistantMessage("Hello"), TWO_CALLS, ToolResult("a", "1"), ToolResult("b", "2"), UserMessage("Note")]
    body = await sent(client, server, *history)
    assert [each["role"] for each in body["contents"]] == ["user", "model", "user", "user"]


async def test_calls_with_no_id_or_the_same_one_are_told_apart(client, server):
    server.script(ending("STOP", *({"functionCall": {"name": "f", "id": each}} for each in (None, None, "a", "a"))))
    calls = (await client.reply()).calls
    assert (len({call.id for call in calls}), calls[2].id, calls[0].arguments) == (4, "a", "{}")


async def test_media_goes_in_a_message_and_in_a_result(client, server):
    results = ToolResult("a", "Two files", media=(PNG, PDF)), ToolResult("b", "text")
    user, _, answers = (await sent(client, server, UserMessage("", media=(PNG, PDF)), TWO_CALLS, *results))["contents"]
    assert user["parts"] == answers["parts"][0]["functionResponse"]["parts"] == [inline(PNG), inline(PDF)]


async def test_an_older_model_gets_a_results_media_after_all_the_results(connect, server):
    client = await connect("gemini", "gemini-2.5-flash")
    body = await sent(client, server, HI, TWO_CALLS, ToolResult("a", "A file", media=(PNG,)), ToolResult("b", "text"))
    assert body["contents"][-1]["parts"] == [{"text": "From the result of read_file:"}, inline(PNG)]


async def test_a_request_that_is_too_large_blames_its_media(client, server):
    error = await failure(client, server, Failure(400, "Request payload size exceeds the limit: 20971520 bytes."))
    assert type(error) is MediaRefusedError


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("gemini-3.5-flash", None, {}),
        ("gemini-3.5-flash", "medium", {"thinkingLevel": "MEDIUM"}),
        ("gemini-3.5-flash", "none", {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.5-flash", "max", {"thinkingLevel": "HIGH"}),
        ("gemini-3.1-pro-preview", "minimal", {"thinkingLevel": "LOW"}),
        ("gemini-4-neon", "none", {"thinkingLevel": "LOW"}),
        ("gemini-4-neon", "xhigh", {"thinkingLevel": "XHIGH"}),
        ("gemini-flash-latest", "low", {"thinkingLevel": "LOW"}),
        ("gemini-2.5-flash", None, {}),
        ("gemini-2.5-flash", "high", {"thinkingBudget": 24576}),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0, "includeThoughts": False}),
        ("gemini-2.5-flash-lite", "minimal", {"thinkingBudget": 512}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 128}),
        ("gemini-2.0-flash", "high", None),
        ("gemini/gemma-3-27b-it", None, None),
    ],
)
async def test_each_model_is_asked_to_think_in_a_way_that_it_knows(connect, server, model, effort, expected):
    body = await sent(await connect("gemini", model), server, effort=effort, max_tokens=4321)
    thinking = {} if expected is None else {"thinkingConfig": {"includeThoughts": True} | expected}
    assert body["generationConfig"] == thinking | {"maxOutputTokens": 4321}


TEXT = {"type": "string"}
DEFINED = {
    "$defs": {"a/b": TEXT, "Tree": {"type": "object", "properties": {"left": {"$ref": "#/$defs/Tree"}}}},
    "definitions": {"Named": {"properties": {"name": TEXT}, "required": ["name"]}},
}


@pytest.mark.parametrize(
    ("given_schema", "expected"),
    [
        ({"const": "one"}, {"type": "string", "enum": ["one"]}),
        ({"type": "boolean", "const": True}, {"type": "boolean"}),
        ({"type": ["integer", "null"], "enum": [1, None]}, {"type": ["integer", "null"], "enum": [1]}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"items": [TEXT]}, {"type": "array", "prefixItems": [TEXT], "items": {}}),
        ({"oneOf": [TEXT, True], "not": {"$ref": "#/x"}}, {"anyOf": [TEXT, {}]}),
        ({"$ref": "#/$defs/a~1b", "minLength": 1}, TEXT | {"minLength": 1}),
        ({"$ref": "#/$defs/Tree"}, {"type": "object", "properties": {"left": {"type": "object"}}}),
        ({"$ref": "#"}, {"type": "object"}),
        ({"$ref": "other.json#/a", "description": "Far"}, {"description": "Far"}),
        (
            {"allOf": [{"$ref": "#/definitions/Named"}, {"properties": {"const": TEXT}}], "required": ["const", "no"]},
            {"type": "object", "properties": {"name": TEXT, "const": TEXT}, "required": ["name", "const"]},
        ),
    ],
)
async def test_what_gemini_refuses_in_a_schema_is_repaired(client, server, given_schema, expected):
    schema = DEFINED | {"$schema": "x", "type": "object", "properties": {"value": given_schema}}
    (declared,) = (await sent(client, server, tools=[ToolSchema("f", "F.", schema)]))["tools"][0][
        "functionDeclarations"
    ]
    assert declared["parametersJsonSchema"] == {"type": "object", "properties": {"value": expected}}


KEYWORDS = "properties items anyOf oneOf allOf $ref $defs const enum required type prefixItems additionalProperties"
values = st.none() | st.booleans() | st.sampled_from(["array", "items", "#", "#/$defs", "#/items", "#/anyOf/0"])
keywords = st.sampled_from(KEYWORDS.split())
schemas = st.recursive(
    values, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keywords, inner, max_size=3), max_leaves=6
)


@given(st.dictionaries(keywords, schemas, max_size=4))
def test_any_schema_is_made_acceptable_and_is_left_as_it_was(schema):
    before = json.dumps(schema)
    check_gemini_json_schema(repaired(schema))
    assert json.dumps(schema) == before


@pytest.mark.parametrize("keyword", ["anyOf", "allOf"])
def test_references_that_multiply_give_a_schema_of_bounded_size(keyword):
    defined = {str(level): {keyword: [{"$ref": f"#/$defs/{level + 1}"}] * 10} for level in range(2000)}
    assert len(json.dumps(repaired({"$defs": defined, "properties": {"a": {"$ref": "#/$defs/0"}}}))) < 100_000


async def test_a_tool_whose_name_starts_with_a_digit_is_called_by_that_name(client, server):
    tools = [ToolSchema("1password__get", "Get.", {"type": "object"})]
    server.script(lambda request: Reply(calls=[Call(request.tool_names[0])]))
    reply = await client.reply(HI, tools=tools)
    assert reply.calls[0].name == "1password__get"
    await sent(client, server, HI, reply, ToolResult(reply.calls[0].id, "text"), tools=tools)


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("MALFORMED_FUNCTION_CALL", TransientError),
        ("MALFORMED_RESPONSE", TransientError),
        ("UNEXPECTED_TOOL_CALL", TransientError),
        ("TOO_MANY_TOOL_CALLS", TransientError),
        ("OTHER", TransientError),
        ("MISSING_THOUGHT_SIGNATURE", ReplayRefusedError),
        ("PUP_LIMITED_DISABLED", ProviderError),
    ],
)
async def test_a_fault_is_no_success(client, server, reason, kind):
    error = await failure(client, server, ending(reason, {"text": "Half"}, finishMessage="Sorry."))
    assert (type(error), f"({reason}). Sorry." in str(error)) == (kind, True)


@pytest.mark.parametrize("reason", ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"])
async def test_a_block_is_a_refusal_that_says_why(client, server, reason):
    server.script(Reply(events=[{"candidates": [{"finishReason": reason}]}]))
    (completed,) = await client.deltas()
    assert (completed.stop, reason in completed.explanation) == ("refusal", True)


async def test_what_is_not_known_is_ignored(client, server):
    parts = {"executableCode": {"code": "1"}}, {"text": "Hello", "novel": 1}
    server.script(Reply(events=[": ping", {"novel": []}, "data: [DONE]", candidate(*parts, finishReason="NOVEL")]))
    completed = (await client.deltas())[-1]
    assert (completed.message, completed.stop) == (AssistantMessage("Hello"), "done")


@pytest.mark.parametrize(("reason", "words"), [("PROHIBITED_CONTENT", "prohibited content"), ("OTHER", "not explain")])
async def test_a_blocked_prompt_is_explained_and_not_tried_again(client, server, reason, words):
    error = await failure(client, server, Reply(events=[{"promptFeedback": {"blockReason": reason}}]))
    assert type(error) is ProviderError
    assert words in str(error) and "/rewind" in str(error)


async def test_a_reply_that_is_to_be_continued_is_asked_for_until_it_is_whole(client, server):
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 7}
    server.script(
        ending("CONTINUATION", {"text": "One, "}, counts=counts, continuationToken="dG9r"),
        ending("STOP", {"text": "two"}, counts=counts | {"thoughtsTokenCount": 3}),
    )
    completed = (await client.deltas())[-1]
    assert (completed.message.text, completed.stop) == ("One, two", "done")
    assert completed.message.usage == Usage(input_tokens=40, output_tokens=14, thinking_tokens=3, cached_tokens=60)
    assert server.requests[1].body == server.requests[0].body | {"continuationToken": "dG9r"}


@pytest.mark.parametrize("tokens", [[None], ["same", "same"], [f"t{n}" for n in range(MOST_CONTINUATIONS + 1)]])
async def test_a_reply_that_cannot_be_continued_or_never_ends_is_cut_short(client, server, tokens):
    server.script(*(ending("CONTINUATION", {"text": "x"}, continuationToken=token) for token in tokens))
    completed = (await client.deltas())[-1]
    assert (completed.message.text, completed.stop) == ("x" * len(tokens), "length")


async def test_the_last_running_total_counts_even_after_the_finish_reason(client, server):
    first, last = ({"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": n}} for n in (1, 5))
    server.script(Reply(events=[candidate({"text": "Hi"}) | first, candidate(finishReason="STOP"), last]))
    assert (await client.reply()).usage == Usage(input_tokens=9, output_tokens=5)


def over_quota(quota):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41s"},
    ]
    return Failure(429, "You exceeded your current quota.", fields={"details": details})


async def test_a_rate_limit_is_waited_out_for_as_long_as_it_asks(client, server):
    error = await failure(client, server, over_quota("GenerateRequestsPerMinutePerProjectPerModel"))
    assert (type(error), error.retry_after) == (TransientError, 41)


async def test_a_daily_quota_is_final(client, server):
    error = await failure(client, server, over_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"))
    assert (type(error), "daily quota" in str(error)) == (ProviderError, True)


async def test_an_expired_key_leads_to_login(client, server):
    step = Failure(400, "API key expired.", fields={"details": [{"reason": "API_KEY_INVALID"}]})
    assert "/login" in str(await failure(client, server, step))


@pytest.mark.parametrize("details", [5, [None], [{"violations": 5, "retryDelay": {}}], [{"retryDelay": "soon"}]])
async def test_odd_details_leave_an_error_as_it_is(client, server, details):
    error = await failure(client, server, Failure(503, fields={"details": details}))
    assert (type(error), error.retry_after) == (TransientError, None)


async def test_every_page_of_the_list_is_read_and_completed_from_the_table(client, server):
    server.gemini.listed += [{"name": 5}, listed("gemini-3.9-flash", window=2_000_000)]
    infos = await client.models()
    assert [info.model.id for info in infos] == ["gemini-3.5-flash", "gemini-3.1-pro-preview", "gemini-3.9-flash"]
    known, new = infos[0], find(infos, Model("gemini", "gemini-3.9-flash"))
    assert known.prices and known.takes_pdfs and "minimal" in known.efforts
    assert (new.window, new.max_output, new.prices, new.takes_images) == (2_000_000, 65_536, None, True)


@pytest.mark.parametrize(("suffix", "query"), [("", ""), ("/", ""), ("//", ""), ("?team=a", "&team=a")])
async def test_the_variable_moves_the_endpoint_and_the_key_stays_out_of_the_address(
    connect, server, monkeypatch, suffix, query
):
    variables = server.env("gemini") | {"GEMINI_API_BASE": server.base_url("gemini") + suffix}
    monkeypatch.setattr(server, "env", lambda route: variables)
    await sent(await connect("gemini"), server)
    assert server.requests[0].path == f"/v1beta/models/gemini-3.5-flash:streamGenerateContent?alt=sse{query}"


def test_a_turn_goes_on_after_a_malformed_response(open_chat, server):
    chat = open_chat("gemini")
    server.script(ending("MALFORMED_RESPONSE", {"text": "Garbled"}), Reply("Whole"))
    chat.say("Hi")
    assert chat.replies == ["Whole"]
    assert server.requests[0].body == server.requests[1].body
