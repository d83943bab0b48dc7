import asyncio
import time
from email.utils import formatdate

import pytest
from support.server import Failure, Reply

from pycoded.bridges.failures import DELAYS, with_retries
from pycoded.errors import ContextOverflowError, ProviderError, TransientError


@pytest.fixture
def route():
    return "openrouter"


async def reply_with_retries(client, on_retry, **options):
    return await with_retries(client.reply, on_retry, **options)


async def test_the_same_request_is_sent_again_and_the_partial_reply_is_dropped(client, server):
    server.script(Failure(429, "Slow down"), Reply("Half", fault="eof"), Reply("Whole"))
    retries = []
    message = await reply_with_retries(client, lambda *retry: retries.append(retry), delays=(0, 0, 0))
    assert message.text == "Whole"
    assert [retry[:3] for retry in retries] == [(1, 3, 0), (1, 2, 0)]
    assert "Slow down" in retries[0][3]
    assert len({request.raw for request in server.requests}) == 1


async def test_the_last_failure_is_final_and_gives_advice(client, server):
    server.script(*[Failure(503, "No capacity", retry_after=0)] * 9)
    with pytest.raises(ProviderError, match=r"(?s)No capacity.*9 tries.*quota") as caught:
        await reply_with_retries(client, lambda *_: None)
    assert not isinstance(caught.value, TransientError)


async def test_a_refusal_is_not_retried(client, server):
    server.script(Failure(400, "Bad tool"))
    with pytest.raises(ProviderError, match="Bad tool"):
        await reply_with_retries(client, lambda *_: None)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("failure", "least", "most"),
    [
        *[(Failure(429, retry_after=odd), 1.5, 2) for odd in (None, "soon", "nan", -5, formatdate(0))],
        (Failure(429, retry_after="Sat, 01 Jan 99999 00:00:00 GMT"), 1.5, 2),
        (Failure(429, retry_after=90), 90, 90),
        (Failure(429, retry_after=90, headers={"retry-after-ms": "1250"}), 1.25, 1.25),
        (Failure(429, "Please try again in 1m26.5s."), 86.5, 86.5),
        (lambda _: Failure(429, retry_after=formatdate(time.time() + 300)), 200, 300),
        *[(Failure(status), 1.5, 2) for status in (408, 409, 501, 521, 599)],
        (Failure(400, headers={"x-should-retry": "true"}), 1.5, 2),
    ],
)
async def test_the_wait_is_what_was_asked_and_can_be_cancelled(client, server, failure, least, most):
    server.script(failure)
    retries = asyncio.Queue()
    task = asyncio.create_task(reply_with_retries(client, lambda *retry: retries.put_nowait(retry)))
    assert least <= (await retries.get())[2] <= most
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (Failure(503, "Down", headers={"x-should-retry": "false"}), "Down"),
        (Failure(429, retry_after=3600), "a wait of 60 minutes"),
        (Failure(429, retry_after="9" * 400), "a wait of"),
        (Failure(429, "Stop", "credit_balance_exhausted"), "no credit"),
        (Failure(429, "Stop", "project_spend_limit_exceeded"), "no credit"),
        (Failure(429, "Stop", "organization_usage_limit_exceeded"), "no credit"),
        (Failure(500, "image input is not supported - hint: you may need to provide the mmproj"), "mmproj"),
    ],
)
async def test_what_waiting_cannot_cure_is_reported_at_once(client, server, failure, words):
    server.script(failure)
    with pytest.raises(ProviderError, match=words):
        await reply_with_retries(client, lambda *_: pytest.fail("retried"))


async def waits_before_giving_up(error, monkeypatch):
    async def fail():
        raise error

    waits, sleep = [], asyncio.sleep
    with monkeypatch.context() as patch, pytest.raises(ProviderError, match="Gave up"):
        patch.setattr(asyncio, "sleep", lambda seconds: sleep(0, waits.append(seconds)))
        await with_retries(fail, lambda *_: None)
    return waits


@pytest.mark.parametrize("step", [Failure(529), Failure(503, retry_after=1), Reply("Half", fault="error")])
async def test_an_overload_is_outlasted_for_over_a_minute_with_jitter(client, server, monkeypatch, step):
    server.script(step)
    with pytest.raises(TransientError) as busy:
        await client.reply()
    runs = [tuple(await waits_before_giving_up(busy.value, monkeypatch)) for _ in range(3)]
    assert all(100 < sum(waits) <= sum(DELAYS) for waits in runs)
    assert len(set(runs)) > 1


async def test_a_server_that_is_not_there_fails_soon(client, server, monkeypatch):
    server.stop()
    with pytest.raises(TransientError) as absent:
        await client.reply()
    assert sum(await waits_before_giving_up(absent.value, monkeypatch)) <= 6


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "prompt too long; exceeded max context length by 12 tokens"),
        (400, "the input length exceeds the context length"),
        (400, "Please reduce the length of the messages or completion."),
        (400, "Input is too long for requested model."),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        (400, "prompt token count of 9000 exceeds the limit of 8192"),
        (400, "invalid params, context window exceeds limit"),
        (400, "Range of input length should be [1, 30720]"),
        (500, "Input length 9000 exceeds the maximum allowed input length of 8192 tokens."),
        (413, "Request Entity Too Large"),
    ],
)
async def test_an_overflow_in_any_words_is_not_retried_but_named(client, server, status, message):
    server.script(Failure(status, message))
    with pytest.raises(ContextOverflowError):
        await reply_with_retries(client, lambda *_: pytest.fail("retried"))
