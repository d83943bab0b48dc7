"""The direct bridge against servers that bend the format, and the parsers against any split of their input."""

import asyncio
import json
from contextlib import suppress
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycoded.bridges.bridge import Request
from pycoded.bridges.chat.bridge import ChatBridge
from pycoded.bridges.chat.chunk import chunk_from
from pycoded.bridges.chat.thinking import ThinkTags
from pycoded.errors import ProviderError, TransientError
from pycoded.http_client import LARGEST_EVENT, EventReader
from pycoded.messages import ReasoningDelta, TextDelta, UserMessage
from pycoded.models.model import Model


def event(finish=None, **delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n"


def call(name=None, arguments=None, **fields):
    return event(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


async def reply_to(body, head="200 OK", hangs_up=True):
    async def answer(reader, writer):
        await reader.readuntil(b"]}")
        writer.write(f"HTTP/1.1 {head}\r\n\r\n{body}".encode())
        if not hangs_up:
            await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as listener:
        bridge = ChatBridge(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1/")
        try:
            deltas = [delta async for delta in bridge.stream(Request(Model("local", "odd"), "", [UserMessage("Hi")]))]
        finally:
            await bridge.close()
    return deltas[-1].message


@pytest.mark.parametrize(
    "calls",
    [
        call("a", '{"n":') + call(arguments="1}") + call("b", {"n": 2}),
        call("a", '{"n":1}', index=0, id="x") + call("b", '{"n":2}', index=0, id="y"),
        call("a", '{"n":', index=0, id="x") + call("a", "1}", index=0, id="x") + call("b", '{"n":2}', index=1, id=""),
    ],
    ids=["no ids or indexes", "one index for all", "name repeated"],
)
async def test_calls_are_told_apart(calls):
    message = await reply_to(calls + event("stop"))
    assert [(each.name, each.arguments) for each in message.calls] == [("a", '{"n":1}'), ("b", '{"n":2}')]
    assert len({each.id for each in message.calls} - {""}) == 2


async def test_a_character_split_between_chunks_is_whole_in_the_message():
    assert (await reply_to(event(content="\ud83d") + event("stop", content="\ude00"))).text == "😀"


async def test_a_server_that_stays_open_after_its_last_event_is_not_waited_for():
    body = "data: ping\n\n" + event("stop", content="Hello") + "data: [DONE]\n\n"
    assert (await reply_to(body, hangs_up=False)).text == "Hello"


async def test_an_unreadable_part_fails_the_reply_instead_of_leaving_a_hole():
    with pytest.raises(TransientError, match="cannot be read"):
        await reply_to('data: {"choices": [{"delta": {"content": "lost\n\n' + event("stop"))


async def test_an_error_in_a_successful_response_gives_every_detail():
    error = {"code": 502, "message": "Upstream died", "metadata": {"provider_name": "Acme", "error_type": "gone"}}
    with pytest.raises(TransientError) as caught:
        await reply_to(json.dumps({"error": error}), "200 OK\r\nContent-Type: application/json\r\nX-Request-Id: r7")
    assert "Upstream died (status 502, type gone, model odd, provider Acme, request id r7)" in str(caught.value)


async def test_a_web_page_is_not_mistaken_for_a_cut_stream():
    with pytest.raises(ProviderError, match="OpenAI-compatible"):
        await reply_to("<html></html>", "200 OK\r\nContent-Type: text/html")


DONE = "data: [DONE]\n\n"
AS_JSON = "200 OK\r\nContent-Type: application/json"
WHOLE = json.dumps({"choices": [{"message": {"role": "assistant", "content": "42"}}]})


@pytest.mark.parametrize(
    ("body", "head"),
    [
        (event(content="42") + DONE, "200 OK"),
        (event(content="42") + DONE.strip(), "200 OK"),
        (event("stop", content="42").strip(), "200 OK"),
        (event(content=[{"type": "text", "text": "4"}]) + event("stop", content=2), "200 OK"),
        (event({"type": "stop"}, content="42", tool_calls={}, reasoning={"text": "Hm"}), "200 OK"),
        (event("stop", content=[{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"text": "42"}]), "200 OK"),
        ('data: {"choices": [{"delta": {"content": "42"}}], "usage": {"prompt_tokens": [1]}}\n\n' + DONE, "200 OK"),
        (f"data: {WHOLE}\n\n{DONE}", "200 OK"),
        (event(content="42") + f"data: {WHOLE}\n\n{DONE}", "200 OK"),
        (event("stop", content="42"), AS_JSON),
        (WHOLE, AS_JSON),
    ],
)
async def test_a_whole_answer_is_taken_in_any_ordinary_shape(body, head):
    assert (await reply_to(body, head)).text == "42"


async def test_calls_are_read_from_a_reply_that_is_not_streamed():
    calls = [{"id": number, "function": {"name": "a", "arguments": {"n": number}}} for number in (1, 2)]
    message = await reply_to(json.dumps({"choices": [{"message": {"content": None, "tool_calls": calls}}]}), AS_JSON)
    assert [(each.id, each.arguments) for each in message.calls] == [("1", '{"n":1}'), ("2", '{"n":2}')]


@pytest.mark.parametrize(
    ("body", "head"),
    [
        (event(content="4"), "200 OK"),
        (event(content="4") + event("stop")[:-8], "200 OK"),
        (DONE, "200 OK"),
        (event(reasoning="Hm") + DONE, "200 OK"),
        (event(content="Now:") + call("a", '{"n":') + DONE, "200 OK"),
        (WHOLE[:-5], AS_JSON),
    ],
)
async def test_a_cut_reply_is_still_a_failure(body, head):
    with pytest.raises(TransientError, match="before the reply was complete"):
        await reply_to(body, head)


NAMES = st.sampled_from(["choices", "delta", "message", "content", "tool_calls", "function", "id", "usage", "text"])
SHAPES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3), lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner)
)


@given(st.dictionaries(NAMES, SHAPES))
def test_a_chunk_of_any_shape_is_read_or_refused(delta):
    with suppress(msgspec.ValidationError):
        assert chunk_from({"choices": [{"delta": delta}]}).choices


def pieces(whole, cuts):
    return [whole[start:end] for start, end in pairwise([0, *sorted(cuts), None]) if whole[start:end]]


CUTS = st.lists(st.integers(0, 80), max_size=30)


@given(st.lists(st.text()), st.sampled_from(["\n", "\r\n", "\r"]), CUTS)
def test_events_survive_any_split(texts, newline, cuts):
    stream = "".join(f": note\nevent: x\ndata: {json.dumps(text, ensure_ascii=False)}\n\n" for text in texts)
    reader = EventReader()
    events = [each for piece in pieces(stream.replace("\n", newline).encode(), cuts) for each in reader.feed(piece)]
    assert [(kind, json.loads(data)) for kind, data in events] == [(b"x", text) for text in texts]


def test_an_endless_event_is_refused():
    with pytest.raises(ProviderError, match="32 MiB"):
        EventReader().feed(bytes(LARGEST_EVENT + 1))


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</th", "<thi", " ", "\n", "a"]), max_size=12), CUTS)
def test_think_tags_survive_any_split(words, cuts):
    whole = "".join(words)
    thought, text = "", whole
    if whole.lstrip().startswith("<think>"):
        thought, _, text = whole.lstrip().removeprefix("<think>").partition("</think>")
        text = text.lstrip()
    tags = ThinkTags()
    deltas = [delta for piece in pieces(whole, cuts) for delta in tags.feed(piece)] + tags.flush()
    assert "".join(delta.text for delta in deltas if isinstance(delta, ReasoningDelta)) == thought
    assert "".join(delta.text for delta in deltas if isinstance(delta, TextDelta)) == text
