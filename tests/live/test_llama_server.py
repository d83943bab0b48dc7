"""Both bridges against a real server. The model is tiny, so these check the protocol and not what it says."""

import json

import pytest
from support.llama import ALIAS

from pycoded.bridges.anthropic.bridge import AnthropicBridge
from pycoded.bridges.bridge import Request
from pycoded.bridges.chat.bridge import ChatBridge
from pycoded.messages import CallDelta, Completed, TextDelta, ToolResult, ToolSchema, UserMessage
from pycoded.models.model import LOCAL, Model

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]  # the first run downloads the server and the model

WEATHER = ToolSchema(
    "get_weather",
    "Get the weather in a city",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)


@pytest.fixture(params=[LOCAL, "openai", "anthropic"], ids=["direct", "litellm-openai", "anthropic"])
async def ask(request, llama_url):
    provider = request.param
    if provider == LOCAL:
        bridge = ChatBridge(llama_url)
    elif provider == "anthropic":
        bridge = AnthropicBridge(llama_url, "unused")
    else:
        from pycoded.bridges.litellm_bridge import (
            LiteLLMBridge,
        )  # slow to import, and every test run collects this file

        bridge = LiteLLMBridge("unused", llama_url)

    async def stream(messages, tools=(), max_tokens=64):
        question = Request(
            Model(provider, ALIAS), "You are a helpful assistant.", messages, tools, max_tokens=max_tokens
        )
        *deltas, completed = [delta async for delta in bridge.stream(question)]
        assert isinstance(completed, Completed)
        return deltas, completed.message

    yield stream
    await bridge.close()


async def test_a_reply_streams_in_pieces_and_reports_its_usage(ask):
    deltas, reply = await ask([UserMessage("What is the capital of France?")], max_tokens=16)

    pieces = [delta.text for delta in deltas if isinstance(delta, TextDelta)]
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text
    assert reply.usage.prompt_tokens > 0
    assert 0 < reply.usage.output_tokens <= 16


async def test_a_tool_call_comes_back_and_its_result_reaches_the_model(ask):
    history = [UserMessage("Call the get_weather function for Paris. Reply with a <tool_call>.")]

    deltas, reply = await ask(history, [WEATHER])

    assert CallDelta(WEATHER.name) in deltas
    assert {call.name for call in reply.calls} == {WEATHER.name}
    assert "city" in json.loads(reply.calls[0].arguments)

    words = 100
    results = [ToolResult(call.id, "sunny " * words) for call in reply.calls]
    _, answer = await ask([*history, reply, *results], [WEATHER])

    assert answer.text or answer.calls
    assert answer.usage.prompt_tokens > reply.usage.prompt_tokens + words
