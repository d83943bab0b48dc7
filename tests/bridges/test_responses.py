"""What is particular to OpenAI's Responses API, on the three routes that speak it."""

import base64
import json
import random
from contextlib import suppress

import msgspec
import pytest
from support.server import Call, Failure, Reply
from support.server.transport import Exchange

from pycoded.auth.manager import AuthManager
from pycoded.bridges.bridge import Request
from pycoded.bridges.chat.bridge import ChatBridge
from pycoded.bridges.failures import Endpoint
from pycoded.bridges.responses.bridge import ResponsesBridge, openai_bridge
from pycoded.bridges.responses.chatgpt import PlanBridge
from pycoded.bridges.responses.reply import ResponsesReply
from pycoded.bridges.responses.request import InputItems
from pycoded.errors import (
    LoginError,
    LoginRejectedError,
    MediaRefusedError,
    ModelRefusedError,
    ProviderError,
    ReplayRefusedError,
    TransientError,
)
from pycoded.messages import (
    AssistantMessage,
    Media,
    Replay,
    TextDelta,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from pycoded.models.model import Model
from pycoded.settings.config import UserConfig
from pycoded.tools.assistant.patch import APPLY_PATCH

HI = UserMessage("Hi")
PNG, PDF = Media("image/png", b"\x89PNG\r\n\x1a\n"), Media("application/pdf", b"%PDF-1.7")
COMPLETED = {"type": "response.completed", "response": {}}
with_a_key = pytest.mark.parametrize("route", ["openai-responses"])
on_the_plan = pytest.mark.parametrize("route", ["chatgpt"])


@pytest.fixture(params=["openai-responses", "codex", "chatgpt"])
def route(request):
    return request.param


def done(index, item):
    return {"type": "response.output_item.done", "output_index": index, "item": item}


def said(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def called(call_id, arguments="{}", **fields):
    return {"type": "function_call", "call_id": call_id, "name": "read_file", "arguments": arguments, **fields}


def answered(reply):
    return [reply, *(ToolResult(call.id, "text") for call in reply.calls)]


async def sent(client, server, *messages, **options):
    server.script(Reply("Hello"))
    await client.reply(*messages, **options)
    return server.requests[-1].body


async def failure(client, *messages):
    with pytest.raises(ProviderError) as caught:
        await client.reply(*messages)
    return caught.value


async def direct(connect, server, model):
    return await connect("openai-responses", model, build=lambda: ResponsesBridge(server.url, server.key))


async def test_the_system_prompt_is_the_first_item_and_not_in_the_instructions(client, server):
    body = await sent(client, server, conversation_id="c" * 70)
    content = [{"type": "input_text", "text": "Be brief."}]
    assert body["input"][0] == {"type": "message", "role": "developer", "content": content}
    assert "Be brief." not in body.get("instructions", "")
    assert (body["store"], body["prompt_cache_key"]) == (False, "c" * 64)


async def test_a_request_begins_with_the_bytes_of_the_one_before_even_if_that_had_no_answer(client, server):
    history = [HI]
    server.script(Reply("Looking", [Call("read_file")], reasoning="Hm"))
    history += answered(await client.reply(*history))
    for added in ([], [UserMessage("And")], [UserMessage("then", media=(PNG,))]):
        history += added
        await sent(client, server, *history)
        assert server.requests[-1].raw.startswith(server.requests[-2].raw.removesuffix(b"]}"))


async def test_items_go_back_in_their_order_with_their_phases(client, server):
    items = [said("One", phase="commentary"), called("a"), said("Two", phase="final_answer"), called("b")]
    server.script(Reply(events=[*map(done, range(4), items), COMPLETED]))
    reply = await client.reply(HI)
    back = (await sent(client, server, HI, *answered(reply)))["input"][2:6]
    assert reply.text == "One\n\nTwo"
    assert [item.get("call_id") or (item["content"], item["phase"]) for item in back] == [
        ("One", "commentary"),
        "a",
        ("Two", "final_answer"),
        "b",
    ]


async def test_a_replay_does_not_repeat_the_text_or_the_arguments(client, server):
    server.script(Reply("Looking", [Call("read_file", {"path": "rare.py"})], reasoning="Hm"))
    saved = msgspec.json.encode(await client.reply())
    assert (saved.count(b"Looking"), saved.count(b"rare.py")) == (1, 1)


async def test_a_replay_of_another_bridge_or_of_release_0_1_0_is_not_sent(client, server):
    server.script(Reply("Hello"))
    prefix = (await client.reply(HI)).replay.prefix
    old = {"message": {"codex_output": [{"type": "reasoning", "encrypted_content": "old"}]}, "anthropic": ["old"]}
    reply = AssistantMessage("Looking", calls=(ToolCall("toolu:1", "read_file", "{}"),), replay=Replay(prefix, old))
    body = await sent(client, server, HI, *answered(reply))
    assert [item["type"] for item in body["input"][2:]] == ["message", "function_call", "function_call_output"]


async def test_reasoning_that_led_to_nothing_is_not_sent_back(client, server):
    server.script(Reply(reasoning="Long", finish="length"), Reply(calls=[Call("read_file")], reasoning="Hm"))
    cut = await client.reply(HI)
    without_its_call = msgspec.structs.replace(await client.reply(HI), calls=())
    body = await sent(client, server, HI, cut, HI, without_its_call, HI)
    assert {item["type"] for item in body["input"]} == {"message"}


async def test_ids_that_a_gateway_repeats_or_inflates_are_left_out(client, server):
    events = [done(0, said("One", id="same")), done(1, called("c" * 99, id="i" * 99)), COMPLETED]
    history = [HI]
    for _ in range(2):
        server.script(Reply(events=events))
        history += answered(await client.reply(*history))
    assert [item["id"] for item in (await sent(client, server, *history))["input"] if "id" in item] == ["same"]


async def test_images_and_pdfs_go_in_messages_and_in_results(client, server):
    reply = AssistantMessage(calls=(ToolCall("a", "read_file", "{}"),))
    history = [UserMessage("See", media=(PNG, PDF)), reply, ToolResult("a", "Read", media=(PNG, PDF))]
    _, user, _, result = (await sent(client, server, *history))["input"]
    assert user["content"][1:] == result["output"][1:]
    text, image, file = result["output"]
    assert (text["text"], image["type"], file["type"]) == ("Read", "input_image", "input_file")
    assert base64.b64decode(file["file_data"].partition(",")[2]) == PDF.data


@pytest.mark.parametrize(
    ("model", "effort", "reasoning"),
    [
        ("gpt-6-luna", None, {"effort": "medium", "summary": "auto"}),
        ("gpt-6-luna", "none", {"effort": "none", "summary": "auto"}),
        ("gpt-5-pro", None, {"summary": "auto"}),
        ("gpt-4.1", "high", None),
        ("gpt-5-chat-latest", None, None),
    ],
)
async def test_a_model_that_reasons_is_told_to_and_no_other_is(connect, server, model, effort, reasoning):
    assert (await sent(await direct(connect, server, model), server, effort=effort)).get("reasoning") == reasoning


async def test_a_new_model_that_does_not_reason_is_asked_again_without_and_stays_so(client, server):
    server.script(
        Failure(400, "Unsupported parameter: 'reasoning.effort' is not supported with this model."),
        Failure(400, "Unsupported parameter: 'reasoning.summary' is not supported with this model."),
        Failure(400, "Encrypted content is not supported with this model."),
    )
    for _ in range(2):
        assert not {"reasoning", "include"} & (await sent(client, server)).keys()
    assert len(server.requests) == 5


async def test_an_effort_that_the_user_chose_is_never_dropped(client, server):
    with pytest.raises(ProviderError, match="'minimal' is not supported"):
        await client.reply(effort="minimal")
    assert len(server.violations) == 1
    server.violations.clear()


async def test_only_the_api_takes_an_output_cap_and_no_less_than_its_smallest(client, server, route):
    body = await sent(client, server, max_tokens=5)
    assert body.get("max_output_tokens") == (16 if route == "openai-responses" else None)


@pytest.mark.parametrize(
    ("reason", "stop"),
    [("max_messages", "length"), ("reasoning_deadline_exceeded", "length"), ("content_filter", "refusal")],
)
async def test_an_incomplete_reply_keeps_its_text_and_says_why(client, server, reason, stop):
    end = {"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}}
    server.script(Reply(events=[{"type": "response.output_text.delta", "delta": "Part"}, end]))
    completed = (await client.deltas())[-1]
    assert (completed.message.text, completed.stop) == ("Part", stop)
    assert (await sent(client, server, HI, completed.message, HI))["input"][2]["content"] == "Part"


async def test_items_that_come_only_in_the_last_event_make_the_reply(client, server):
    server.script(Reply(events=[COMPLETED | {"response": {"output": [said("Looking"), called("a")], "usage": "?"}}]))
    reply = await client.reply()
    assert (reply.text, reply.calls, reply.usage) == ("Looking", (ToolCall("a", "read_file", "{}"),), None)


@pytest.mark.parametrize(
    "event", [{"type": "response.output_item.added", "item": called("a")}, done(0, called("a", arguments=[1]))]
)
async def test_a_call_is_never_lost_unnoticed(client, server, event):
    server.script(Reply(events=[event, COMPLETED]))
    assert type(await failure(client)) is TransientError


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (COMPLETED | {"response": {"status": "incomplete"}}, "incomplete"),
        (COMPLETED | {"response": {"status": "failed", "error": {"message": "Upstream broke"}}}, "Upstream broke"),
        ('data: {"error": {"message": "Upstream broke"}}', "Upstream broke"),
    ],
)
async def test_a_gateways_failure_is_no_whole_reply_whatever_its_event_is_called(client, server, ending, words):
    server.script(Reply(events=[done(0, said("Half")), ending, COMPLETED]))
    error = await failure(client)
    assert type(error) is TransientError and words in str(error)


@with_a_key
@pytest.mark.parametrize(
    ("body", "words"), [({"error": {"code": "invalid_prompt", "message": "Not so"}}, "Not so"), ({}, "did not stream")]
)
async def test_an_answer_that_is_no_stream_is_explained_and_not_retried(client, monkeypatch, server, body, words):
    monkeypatch.setattr(Exchange, "send_stream", lambda exchange, *_: exchange.send_json(200, body))
    server.script(Reply())
    error = await failure(client)
    assert type(error) is ProviderError and words in str(error)


async def test_cache_reads_and_writes_are_counted_apart(client, server):
    server.script(Reply("Hello", usage={"input": 11, "output": 7, "thinking": 5, "cached": 300, "cache_creation": 40}))
    assert (await client.reply()).usage == Usage(11, 7, 5, 300, 40)


@pytest.mark.parametrize(
    "code",
    [
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded",
        "organization_usage_limit_exceeded",
    ],
)
async def test_a_429_that_waiting_cannot_cure_is_final(client, server, code):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No"}}}
    server.script(Failure(429, "No", code), Reply(events=[failed]))
    assert [type(await failure(client)) for _ in range(2)] == [ProviderError] * 2


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("invalid_encrypted_content", ReplayRefusedError),
        ("invalid_image", MediaRefusedError),
        ("image_parse_error", MediaRefusedError),
        ("image_too_large", MediaRefusedError),
    ],
)
async def test_refused_reasoning_and_media_are_told_apart_before_the_stream_and_in_it(client, server, code, kind):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No"}}}
    server.script(Failure(400, "No", code), Reply(events=[failed]))
    assert [type(await failure(client)) for _ in range(2)] == [kind] * 2


async def test_reasoning_never_goes_to_another_key(connect, server):
    server.script(Reply(calls=[Call("read_file")], reasoning="Hm"))
    reply = await (await connect("openai-responses")).reply(HI)
    server.key = "sk-another-0123456789abcdef"
    await sent(await connect("openai-responses"), server, HI, *answered(reply))
    assert b'"encrypted_content"' not in server.requests[1].raw


@with_a_key
async def test_the_list_has_only_chat_models_and_marks_those_that_are_shut_down(client, server):
    server.responses.models += [{"id": "gpt-old", "shutdown_date": "2020-01-01"}, {"id": None}, "?"]
    infos = await client.bridge.models("openai")
    assert [info.model.id for info in infos] == [
        "gpt-6.2-sol",
        "gpt-6.3-astra",
        "gpt-6-luna",
        "gpt-4.1",
        "mock",
        "gpt-old",
    ]
    assert [info.model.id for info in infos if info.is_deprecated] == ["gpt-old"]


@pytest.mark.parametrize(
    ("host", "model", "kind"),
    [
        ("api.openai.com", "gpt-4.1", ResponsesBridge),
        ("eu.api.openai.com", "daybreak-red-latest", ResponsesBridge),
        ("api.openai.com", "gpt-5-search-api", ChatBridge),
        ("gateway.invalid", "gpt-6.2-sol", ResponsesBridge),
        ("gateway.invalid", "gpt-sol-latest", ResponsesBridge),
        ("gateway.invalid", "gpt-4.1", ChatBridge),
        ("gateway.invalid", "gpt-oss-120b", ChatBridge),
    ],
)
async def test_another_server_gets_the_chat_format_unless_the_model_needs_responses(host, model, kind):
    bridge = openai_bridge(f"http://{host}/v1", "sk-unused", Model("openai", model))  # made, and never connected
    await bridge.close()
    assert type(bridge) is kind


async def test_openai_api_base_moves_the_endpoint_too(connect, server, monkeypatch):
    monkeypatch.setattr(server, "env", lambda route: {"OPENAI_API_KEY": server.key, "OPENAI_API_BASE": server.url})
    await sent(await connect("openai-responses"), server)
    assert server.requests[0].path == "/v1/responses"


@pytest.mark.parametrize(
    ("model", "name"), [("gpt-5-chat-latest", "max_completion_tokens"), ("openai/mock", "max_tokens")]
)
async def test_in_the_chat_format_the_output_cap_has_the_name_that_the_model_takes(connect, server, model, name):
    assert (await sent(await connect("openai-chat", model), server, max_tokens=99))[name] == 99


@on_the_plan
async def test_the_plan_route_gets_grouped_tools_and_none_of_the_codex_backends_headers(client, server):
    (group,) = (await sent(client, server, conversation_id="abc"))["tools"]
    assert (group["type"], [tool["name"] for tool in group["tools"]]) == ("namespace", ["read_file"])
    assert not any(name in server.requests[0].headers for name in ("originator", "session-id", "ChatGPT-Account-Id"))


@on_the_plan
async def test_a_calls_namespace_goes_back_with_it(client, server):
    server.script(Reply(events=[done(0, called("a", namespace="functions")), COMPLETED]))
    assert (await sent(client, server, HI, *answered(await client.reply(HI))))["input"][2]["namespace"] == "functions"


@on_the_plan
async def test_the_plans_rejected_token_is_renewed(client, server):
    server.oauth.expire_all()
    await sent(client, server)
    assert server.oauth.refreshes == 1


@on_the_plan
@pytest.mark.parametrize(
    ("status", "code", "kind", "words"),
    [
        (429, "subscription_sharing_usage_limit_exceeded", ProviderError, "chatgpt.com/settings/usage"),
        (403, "subscription_sharing_user_not_eligible", ProviderError, "other apps"),
        (403, "chatpass_v2_scope_not_authorized", LoginRejectedError, "/login"),
        (503, "subscription_sharing_usage_unavailable", TransientError, "failed"),
    ],
)
async def test_the_plans_refusals_say_what_to_do_before_the_stream_and_in_it(client, server, status, code, kind, words):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No"}}}
    server.script(Failure(status, "No", code), Reply(events=[failed]))
    for _ in range(2):
        error = await failure(client)
        assert type(error) is kind and words in str(error)


@on_the_plan
async def test_a_model_that_the_plan_lacks_comes_with_the_first_of_its_list(client, server):
    del server.plan.models[0]
    error = await failure(client)
    assert (type(error), error.fallback.id) == (ModelRefusedError, "gpt-6.3-astra")
    server.violations.clear()


async def test_a_token_goes_only_to_the_route_that_it_is_for(connect, server):
    client = await connect("codex", build=lambda: PlanBridge(server.url, AuthManager(UserConfig()).tokens()))
    with pytest.raises(LoginError, match="sign-in has changed"):
        await client.reply()
    assert not server.requests


def random_item(rng, number):
    text = "".join(rng.choices(["a", " ", "é", "漢", "\n", "\u2028", '"', "\\"], k=rng.randint(0, 6))) + "z"
    return rng.choice(
        [
            said(text, id=f"msg_{number}", phase=rng.choice(["commentary", "final_answer"])),
            called(f"call_{number}", json.dumps({"path": text}), id=f"fc_{number}"),
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": text},
            {"type": "not_yet_invented", "content": 5, "arguments": [text]},
        ]
    )


def random_events(rng, items):
    noise = [{"type": "response.new", "delta": {}}, {"type": "keepalive"}, [1], None, "text"]
    for index, item in enumerate(items):
        yield from rng.sample(noise, rng.randint(0, 2))
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        if item["type"] == "message":
            for letter in item["content"][0]["text"][: rng.randint(0, 9)]:  # the rest is only in the finished item
                yield {"type": "response.output_text.delta", "delta": letter}
        yield done(index, item)
    yield COMPLETED | {"response": {"output": rng.choice([items, [], None])}}


def essence(item):
    text = item["content"][0]["text"] if item["type"] == "message" else None
    return [text, *map(item.get, ("type", "id", "phase", "call_id", "arguments", "encrypted_content"))]


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_items_and_the_noise_the_reply_is_shown_once_and_goes_back_as_it_came(seed):
    rng, request = random.Random(seed), Request(Model("openai", "gpt-6.2-sol"), "", [HI])
    for _ in range(200):
        items = [random_item(rng, number) for number in range(rng.randint(0, 6))]
        reader, deltas = ResponsesReply(request, Endpoint("server"), {}), []
        for event in random_events(rng, items):
            assert not reader.is_finished
            deltas += reader.add(json.dumps(event, ensure_ascii=rng.random() < 0.5).encode())
        *deltas, completed = deltas + reader.finish()

        text = "\n\n".join(essence(item)[0] for item in items if item["type"] == "message")
        assert "".join(delta.text for delta in deltas if isinstance(delta, TextDelta)) == completed.message.text == text
        expected = [item for item in items if item["type"] != "not_yet_invented"]
        while expected and expected[-1]["type"] == "reasoning":
            expected.pop()
        writer = InputItems(request)
        writer.add(msgspec.json.decode(msgspec.json.encode(completed.message), type=AssistantMessage))
        assert list(map(essence, writer.written)) == list(map(essence, expected))


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_event_is_skipped_or_fails_as_a_providers_error(seed):
    rng, request = random.Random(seed), Request(Model("openai", "gpt-6.2-sol"), "", [HI])

    def damaged(value):
        if rng.random() < 0.05:
            return rng.choice([None, 5, "\ud83d", [], [[]], {}, {"type": []}, True])
        if isinstance(value, dict):
            return {name: damaged(inner) for name, inner in value.items()}
        return list(map(damaged, value)) if isinstance(value, list) else value

    finished = 0
    for _ in range(300):
        reader = ResponsesReply(request, Endpoint("server"), {})
        with suppress(ProviderError):
            for event in random_events(rng, [random_item(rng, number) for number in range(3)]):
                reader.add(json.dumps(damaged(event)).encode())
            message = reader.finish()[-1].message
            InputItems(request).add(msgspec.json.decode(msgspec.json.encode(message), type=AssistantMessage))
            finished += 1
    assert finished > 100


@pytest.mark.parametrize(("model", "kind"), [("gpt-6.2-sol", "custom"), ("gpt-4.1", "function")])
async def test_a_tool_with_a_grammar_is_custom_for_the_models_that_have_such_tools(connect, server, model, kind):
    client = await connect("openai-responses", model, build=lambda: ResponsesBridge(server.url, server.key))
    (tool,) = (await sent(client, server, tools=[APPLY_PATCH.schema]))["tools"]
    assert tool["type"] == kind
    assert ("*** Begin Patch" in tool["description"]) == (kind == "function")
