"""What is particular to ChatGPT's backend."""

import time

import pytest
from support.server import Call, Failure, Reply
from support.server.codex import row

from pycoded.errors import ContextOverflowError, ModelRefusedError, ProviderError, TransientError
from pycoded.messages import ToolResult, UserMessage
from pycoded.models import chatgpt
from pycoded.models.model import Model

HI = UserMessage("Hi")
COMPLETED = {"type": "response.completed", "response": {}}


@pytest.fixture
def route():
    return "codex"


def done(index, **item):
    return {"type": "response.output_item.done", "output_index": index, "item": item}


def failed(code, message="No"):
    return {"type": "response.failed", "response": {"error": {"code": code, "message": message}}}


async def failure(client):
    with pytest.raises(ProviderError) as caught:
        await client.reply()
    return caught.value


async def test_a_request_names_us_and_its_conversation_and_has_no_output_cap(client, server):
    server.script(Reply("Hello"))
    await client.reply(conversation_id="abc", effort="high", max_tokens=9)
    headers, body = server.requests[0].headers, server.requests[0].body
    assert (headers["originator"], headers["session-id"], body["prompt_cache_key"]) == ("pycoded", "abc", "abc")
    assert (body["reasoning"], body["tools"][0]["strict"]) == ({"summary": "auto", "effort": "high"}, False)


async def test_a_rejected_token_is_renewed_and_the_request_sent_again(client, server, oauth):
    oauth.expire_all()
    server.script(Reply("Hello"))
    assert ((await client.reply()).text, oauth.refreshes) == ("Hello", 1)


async def test_a_second_rejection_points_to_login_and_hides_the_token(client, server):
    server.script(*[lambda request: Failure(401, request.headers["Authorization"])] * 2)
    error = await failure(client)
    assert not isinstance(error, TransientError) and len(server.requests) == 2
    assert "/login" in str(error) and "eyJ" not in str(error)


async def test_a_usage_limit_says_when_it_resets_and_is_final(client, server):
    resets = int(time.time()) + 30 * 3600
    server.script(Failure(429, "Limit", "usage_limit_reached", fields={"plan_type": "plus", "resets_at": resets}))
    error = await failure(client)
    assert type(error) is ProviderError
    assert "plus plan" in str(error) and time.strftime("%H:%M on %Y-%m-%d", time.localtime(resets)) in str(error)


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (failed("context_length_exceeded"), ContextOverflowError),
        *(
            (failed(code), ProviderError)
            for code in ("insufficient_quota", "usage_not_included", "invalid_prompt", "misalignment_policy_violation")
        ),
        *((failed(code), TransientError) for code in ("slow_down", "rate_limit_exceeded", "never_seen")),
        ({"type": "error", "code": "cyber_policy", "message": "No"}, ProviderError),
        ({"type": "error", "error": {"code": "server_is_overloaded"}}, TransientError),
        ({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "other"}}}, TransientError),
    ],
)
async def test_an_error_in_the_stream_is_final_or_transient_by_its_code(client, server, event, kind):
    server.script(Reply(events=[event]))
    assert type(await failure(client)) is kind


@pytest.mark.parametrize(("delay", "seconds"), [("1.5s", 1.5), ("250ms", 0.25)])
async def test_the_delay_is_read_from_the_text(client, server, delay, seconds):
    server.script(Reply(events=[failed("rate_limit_exceeded", f"Please try again in {delay}.")]))
    assert (await failure(client)).retry_after == seconds


async def test_finished_items_alone_make_the_reply_and_go_back_in_their_order(client, server):
    events = [
        "data: {not json",
        done(2, type="message", content=[{"type": "output_text", "text": "Looking"}]),
        done(1, type="function_call", call_id="a", name="read_file", arguments="{}"),
        done(0, type="reasoning", id="rs_1", summary=[]),
        COMPLETED,
    ]
    server.script(Reply(events=events), Reply("Done"))
    reply = await client.reply(HI)
    await client.reply(HI, reply, ToolResult("a", "text"))
    assert reply.text == "Looking"
    kinds = [item["type"] for item in server.requests[1].body["input"]]
    assert kinds == ["message", "message", "function_call", "message", "function_call_output"]


async def test_reasoning_never_reaches_another_account(connect, server, oauth):
    server.script(Reply(calls=[Call("read_file", id="a")], reasoning="Hm"), Reply("Done"))
    reply = await (await connect("codex")).reply(HI)
    oauth.account_id = "acct-other"
    await (await connect("codex")).reply(HI, reply, ToolResult("a", "text"))
    assert b'"encrypted_content"' not in server.requests[1].raw


@pytest.mark.parametrize(("dropped", "fallback"), [(None, "gpt-6.2-sol"), ("gpt-6.2-sol", "gpt-6.3-astra")])
async def test_a_refused_model_comes_with_the_plans_default(connect, server, dropped, fallback):
    server.codex.models = [each for each in server.codex.models if each["slug"] != dropped]
    error = await failure(await connect("codex", "gpt-5.4"))
    assert (type(error), error.fallback) == (ModelRefusedError, Model("openai", fallback))
    server.violations.clear()


async def test_a_refused_default_has_no_fallback(client, server):
    server.script(Failure(400, "This model requires a newer version of Codex."))
    assert type(await failure(client)) is ProviderError


async def test_the_list_is_the_backends_and_is_kept_for_its_account(connect, server, oauth):
    for _ in range(2):
        infos = await (await connect("codex")).models()
    assert [info.model.id for info in infos] == ["gpt-6.3-astra", "gpt-6.2-sol", "gpt-6-luna"]
    assert (infos[0].window, infos[0].prices, server.codex.listings) == (272_000, None, 1)
    oauth.account_id, server.codex.models = "acct-other", [row("gpt-7", 1), {"slug": None}]
    assert [info.model.id for info in await (await connect("codex")).models()] == ["gpt-7"]


async def test_without_the_backend_the_list_is_the_last_known_or_the_default(client, server, home, monkeypatch):
    known = await client.models()
    monkeypatch.setattr(chatgpt, "FRESH_SECONDS", 0)
    server.stop()
    assert await client.models() == known
    (home / ".ruby_coded" / "chatgpt_models.json").write_text("{broken")
    assert await client.models() == [chatgpt.FALLBACK]
