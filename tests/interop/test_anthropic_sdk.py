"""Anthropic's own SDK accepts our requests, and reads the strict server's streams as our bridge does."""

import json

import pytest
from support.server import Call, Reply
from support.server.anthropic import Blocks, Note, Redacted, Thought

from pycoded.bridges.anthropic.bridge import AnthropicBridge
from pycoded.bridges.bridge import Request, to_json
from pycoded.messages import Media, ToolResult, ToolSchema, UserMessage
from pycoded.models.model import Model

pytestmark = pytest.mark.interop

TOOLS = [ToolSchema("read_file", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})]
MEDIA = (Media("image/png", b"\x89PNG\r\n\x1a\n...."), Media("application/pdf", b"%PDF-1.7"))
COUNTS = {"input": 11, "output": 7, "thinking": 5, "cached": 300, "cache_creation": 40}
FIRST, SECOND = Call("read_file", {"path": "漢.txt"}, "toolu_a"), Call("read_file", {}, "toolu_b")
MIXED = (Thought(["Hm", "m."]), Note("First a."), FIRST, Redacted(), ["Thé", "n b."], Thought(), SECOND)
REFUSAL = {"type": "refusal", "category": "cyber", "explanation": "No."}
MODELS = [("claude-sonnet-5-5", None), ("claude-opus-4-7", "max"), ("claude-opus-4-5", "high"), ("never-listed", None)]


@pytest.fixture
async def ask(server):
    bridge = AnthropicBridge(server.base_url("anthropic"), server.anthropic_key)

    async def ask(model, effort, *messages):
        request = Request(Model("anthropic", model), "Be brief.", messages, TOOLS, effort=effort)
        return [delta async for delta in bridge.stream(request)][-1]

    yield ask
    await bridge.close()


def vendor_of(request):
    """Without a beta header, a request must fit the stable types."""
    return "anthropic-beta" if "anthropic-beta" in request.headers else "anthropic"


@pytest.mark.parametrize(("model", "effort"), MODELS)
async def test_our_requests_fit_the_sdks_types(sdks, server, ask, model, effort):
    server.script(Blocks(content=MIXED), Reply("Done."))
    history = [UserMessage("Look", media=MEDIA)]
    reply = (await ask(model, effort, *history)).message
    results = [ToolResult("toolu_a", "Here", media=MEDIA), ToolResult("toolu_b", "No path", is_error=True)]
    await ask(model, effort, *history, reply, *results, UserMessage("A note", is_note=True))
    for request in server.requests:
        sdks.check_request(vendor_of(request), request.body)


def test_the_assistants_whole_request_fits_the_sdks_types(sdks, server, open_chat):
    server.script(Reply(calls=[Call("read_file", {"path": "a"})], reasoning="Hm."), Reply("Done."))
    open_chat("anthropic").say("Look")
    sdks.check_request("anthropic-beta", server.requests[1].body)


@pytest.mark.parametrize(("model", "effort"), MODELS[:3])
@pytest.mark.parametrize(
    ("content", "ending", "stop"),
    [
        (MIXED, {}, "done"),
        ((["Hé", "llo 😀"],), {"stop": "stop_sequence"}, "done"),
        ((Thought("Hm."), "So f"), {"stop": "max_tokens"}, "length"),
        (("I",), {"stop": "refusal", "stop_details": REFUSAL}, "refusal"),
    ],
)
async def test_the_sdk_reads_a_stream_to_the_same_result(sdks, server, ask, model, effort, content, ending, stop):
    server.script(*[Blocks(content=content, usage=COUNTS, quirks=False, **ending)] * 2, Reply("Done."))
    hi = UserMessage("Hi")
    ours = await ask(model, effort, hi)
    [request] = server.requests
    betas = {name: value for name, value in request.headers.items() if name == "anthropic-beta"}
    theirs = sdks.read_stream(vendor_of(request), server.origin, server.anthropic_key, request.body, betas)
    results = [ToolResult(call.id, "text") for call in ours.message.calls]
    await ask(model, effort, hi, ours.message, *results, hi)

    stated = [{name: value for name, value in block.items() if value is not None} for block in theirs["content"]]
    assert server.requests[2].body["messages"][1]["content"] == stated
    calls = [(block["id"], block["name"], block["input"]) for block in stated if block["type"] == "tool_use"]
    assert [(call.id, call.name, json.loads(call.arguments)) for call in ours.message.calls] == calls
    assert (ours.stop, theirs["stop_reason"]) == (stop, ending.get("stop", "tool_use"))
    assert (theirs.get("stop_details") or {}).get("explanation", "") in ours.explanation
    counts, thinking = theirs["usage"], theirs["usage"]["output_tokens_details"]["thinking_tokens"]
    assert json.loads(to_json(ours.message.usage)) == {
        "input_tokens": counts["input_tokens"],
        "output_tokens": counts["output_tokens"] - thinking,
        "thinking_tokens": thinking,
        "cached_tokens": counts["cache_read_input_tokens"],
        "cache_creation_tokens": counts["cache_creation_input_tokens"],
    }
