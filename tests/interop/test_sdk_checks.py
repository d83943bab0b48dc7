"""The checks against the vendors' SDKs can fail."""

import copy

import pytest
from support.server import Failure, Reply

pytestmark = pytest.mark.interop

CLAUDE = {
    "model": "claude-sonnet-5-5",
    "max_tokens": 100,
    "stream": True,
    "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
}
BODIES = {
    "anthropic": CLAUDE,
    "anthropic-beta": CLAUDE,
    "openai": {
        "model": "gpt-6.2-sol",
        "stream": True,
        "store": False,
        "input": [{"role": "user", "content": [{"type": "input_text", "text": "Hi"}]}],
    },
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
}
ROUTES = {"anthropic": "anthropic", "anthropic-beta": "anthropic", "openai": "openai-responses", "gemini": "gemini"}
each_vendor = pytest.mark.parametrize("vendor", BODIES)


def with_first_part(vendor, **fields):
    body = copy.deepcopy(BODIES[vendor])
    (message,) = body.get("messages") or body.get("input") or body["contents"]
    (message.get("content") or message["parts"])[0].update(fields)
    return body


@each_vendor
def test_a_plain_request_fits(sdks, vendor):
    sdks.check_request(vendor, BODIES[vendor])


@each_vendor
def test_an_unknown_key_fails_at_the_top_and_deep_inside(sdks, vendor):
    for body in (BODIES[vendor] | {"colour": "red"}, with_first_part(vendor, colour="red")):
        with pytest.raises(AssertionError, match="colour"):
            sdks.check_request(vendor, body)


@each_vendor
def test_a_value_of_the_wrong_type_fails(sdks, vendor):
    with pytest.raises(AssertionError, match=r"\.text: "):
        sdks.check_request(vendor, with_first_part(vendor, text=5))


@pytest.mark.parametrize(
    ("vendor", "fields", "named"),
    [
        ("anthropic", {"output_config": {"effort": "utmost"}}, "utmost"),
        ("anthropic", {"tools": [{"name": "ls"}]}, "missing"),
        ("anthropic", {"max_tokens": True}, "max_tokens"),
        ("openai", {"reasoning": {"effort": "utmost"}}, "utmost"),
        ("openai", {"input": [{"type": "function_call", "name": "ls", "arguments": "{}"}]}, "call_id: missing"),
        ("gemini", {"generationConfig": {"thinkingConfig": {"thinkingLevel": "utmost"}}}, "utmost"),
        ("gemini", {"contents": [{"parts": [{"text": "", "thoughtSignature": "no base64!"}]}]}, "thoughtSignature"),
    ],
)
def test_an_unknown_choice_or_a_missing_field_fails(sdks, vendor, fields, named):
    with pytest.raises(AssertionError, match=named):
        sdks.check_request(vendor, BODIES[vendor] | fields)


def read(sdks, server, vendor, **options):
    body = BODIES[vendor] | {"model": server.model(ROUTES[vendor]).removeprefix("gemini/")}
    return sdks.read_stream(
        vendor, server.base_url(ROUTES[vendor]), server.key, body, {"x-api-key": server.key}, **options
    )


@each_vendor
def test_the_sdk_reads_what_the_server_streams(sdks, server, vendor):
    server.script(Reply("Héllo", quirks=False))

    assert "Héllo" in str(read(sdks, server, vendor, strict=False))


@each_vendor
@pytest.mark.parametrize("step", [Failure(400, "Not so"), Reply(events=["data: {oops"])])
def test_a_stream_that_the_sdk_cannot_read_fails(sdks, server, vendor, step):
    server.script(step)

    with pytest.raises(AssertionError, match="Error"):
        read(sdks, server, vendor, strict=False)


@pytest.mark.parametrize(("vendor", "fault"), [("anthropic", "error"), ("gemini", "error"), ("openai", "eof")])
def test_a_stream_that_breaks_off_fails(sdks, server, vendor, fault):
    """OpenAI's error is a last event, which is given back as a Response that failed."""
    server.script(Reply("Hi", fault=fault))

    with pytest.raises(AssertionError, match="Error"):
        read(sdks, server, vendor, strict=False)


@pytest.mark.parametrize(
    ("vendor", "event"),
    [
        ("anthropic", {"type": "message_start", "message": {"id": 5}}),
        ("openai", {"type": "response.created", "response": {"id": 5}}),
        ("gemini", {"candidates": [{"content": {"parts": [{"text": 5}]}}]}),
    ],
)
def test_an_event_that_does_not_fit_its_type_fails(sdks, server, vendor, event):
    server.script(Reply(events=[event]))

    with pytest.raises(AssertionError, match="ValidationError"):
        read(sdks, server, vendor)
