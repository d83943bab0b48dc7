"""Google's SDK accepts what the Gemini bridge sends, and reads the strict server's streams as the bridge does."""

import json

import pytest
from support.server import Call, Reply
from support.server.gemini import candidate

from pycoded.bridges.bridge import Request
from pycoded.bridges.gemini.bridge import GeminiBridge
from pycoded.messages import AssistantMessage, Media, ToolCall, ToolResult, ToolSchema, UserMessage
from pycoded.models.model import Model

pytestmark = pytest.mark.interop

MODEL = "gemini-3.5-flash"
HI = UserMessage("Hi")
TOOLS = [ToolSchema("read_file", "Read.", {"type": "object", "properties": {"path": {"const": "a"}}})]
CALLS = [Call("read_file", {"path": "é.py", "lines": [1, 2.5]}, "one"), Call("read_file", {}, "two")]
USAGE = {"input": 100, "output": 20, "thinking": 7, "cached": 300}
STOPS = {"STOP": "done", "MAX_TOKENS": "length", "SAFETY": "refusal"}


@pytest.fixture
async def ask(server):
    bridge = GeminiBridge(server.base_url("gemini"), server.key)

    async def ask(*messages, model=MODEL, **options):
        request = Request(Model("gemini", model), "Be brief.", messages, TOOLS, **options)
        return [delta async for delta in bridge.stream(request)][-1]

    yield ask
    await bridge.close()


@pytest.mark.parametrize(
    ("model", "effort"), [(MODEL, None), (MODEL, "minimal"), ("gemini-4-neon", "xhigh"), ("gemini-2.5-pro", "low")]
)
async def test_a_history_with_every_kind_of_part_fits_the_sdks_types(sdks, server, ask, model, effort):
    media = Media("image/png", b"\x89PNG\r\n\x1a\n\xff\xfe"), Media("application/pdf", b"%PDF-1.7")
    foreign = AssistantMessage("Looking", calls=(ToolCall("toolu_1", "read_file", "{"),))
    history = [UserMessage("Hi", media=media), foreign, ToolResult("toolu_1", "No", is_error=True)]
    server.script(Reply("Again", CALLS, "Hmm"), Reply("Done", reasoning="So"), Reply("Bye"))
    for _ in range(3):
        reply = (await ask(*history, model=model, effort=effort, max_tokens=99)).message
        history += [reply, *([ToolResult(call.id, "Files", media=media) for call in reply.calls] or [HI])]

    for request in server.requests:
        sdks.check_request("gemini", request.body)


def test_the_assistants_own_request_fits_the_sdks_types(sdks, server, open_chat):
    server.script(Reply("Hello"))
    open_chat("gemini").say("Hi")
    sdks.check_request("gemini", server.requests[0].body)


def hop(text, reason, **fields):
    counts = {"promptTokenCount": 0 if reason == "STOP" else 50, "candidatesTokenCount": 4}
    return Reply(events=[candidate({"text": text}, finishReason=reason, **fields) | {"usageMetadata": counts}])


@pytest.mark.parametrize(
    "steps",
    [
        [Reply(["Héllo ", "漢字"], reasoning=["Let me ", "see"], usage=USAGE)],
        [Reply("Looking", CALLS, "Hmm", usage=USAGE)],
        [Reply("Half", finish="length")],
        [Reply("Half", finish="content_filter")],
        [hop("One, ", "CONTINUATION", continuationToken="dG9r"), hop("two", "STOP")],
    ],
)
async def test_the_sdk_sends_and_reads_what_the_bridge_does(sdks, server, ask, steps):
    server.script(*steps)
    completed = await ask(HI)
    ours, message, usage = list(server.requests), completed.message, completed.message.usage
    # The very same events again, since a signature depends on how its request was spelled.
    for request, step in zip(ours, steps, strict=True):
        server.script(Reply(events=step.events or list(server.gemini.events(request, step))))

    chunks = sdks.read_stream("gemini", server.base_url("gemini"), server.key, ours[0].body | {"model": MODEL})

    for mine, theirs in zip(ours, server.requests[len(ours) :], strict=True):
        assert (mine.path, mine.body.keys(), mine.body["contents"]) == (
            theirs.path,
            theirs.body.keys(),
            theirs.body["contents"],
        )
        assert mine.headers["x-goog-api-key"] == theirs.headers["x-goog-api-key"]
    parts = [part for chunk in chunks for part in chunk["candidates"][0]["content"]["parts"]]
    assert message.text == "".join(part.get("text", "") for part in parts if not part.get("thought"))
    assert message.reasoning == "".join(part["text"] for part in parts if part.get("thought"))
    assert [{"id": call.id, "name": call.name, "args": json.loads(call.arguments)} for call in message.calls] == [
        part["function_call"] for part in parts if "function_call" in part
    ]
    kept = message.replay.data["gemini"] if message.replay else []
    assert [each["thoughtSignature"] for each in kept if "thoughtSignature" in each] == [
        part["thought_signature"].translate(str.maketrans("-_", "+/")) for part in parts if "thought_signature" in part
    ]
    assert completed.stop == STOPS[chunks[-1]["candidates"][0]["finish_reason"]]
    counted = {
        "prompt": usage.prompt_tokens,
        "cached_content": usage.cached_tokens,
        "candidates": usage.output_tokens,
        "thoughts": usage.thinking_tokens,
    }
    assert counted == {name: chunks[-1]["usage_metadata"].get(f"{name}_token_count", 0) for name in counted}
