import asyncio
import time
from email.utils import formatdate

import pytest
from support.server import Failure, Reply

from pycoded.bridges.failures import with_retries
from pycoded.errors import ProviderError, TransientError


@pytest.fixture
def route():
    return "openrouter"


async def reply_with_retries(client, on_retry, **options):
    return await with_retries(client.reply, on_retry, **options)


async def test_the_same_request_is_sent_again_and_the_partial_reply_is_dropped(client, server):
    server.script(Failure(429, "Slow down"), Reply("Half", fault="eof"), Reply("Whole"))
    retries = []
    message = await reply_with_retries(client, lambda *retry: retries.append(retry), delays=(0.001, 0.002))
    assert message.text == "Whole"
    assert [retry[:3] for retry in retries] == [(1, 2, 0.001), (2, 2, 0.002)]
    assert "Slow down" in retries[0][3]
    assert len({request.raw for request in server.requests}) == 1


async def test_the_last_failure_is_final_and_gives_advice(client, server):
    server.script(*[Failure(503, "No capacity", retry_after=0)] * 3)
    with pytest.raises(ProviderError, match=r"(?s)No capacity.*3 tries.*quota") as caught:
        await reply_with_retries(client, lambda *_: None)
    assert not isinstance(caught.value, TransientError)


async def test_a_refusal_is_not_retried(client, server):
    server.script(Failure(400, "Bad tool"))
    with pytest.raises(ProviderError, match="Bad tool"):
        await reply_with_retries(client, lambda *_: None)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("header", "delay"),
    [
        *[(None, 2), (9, 9), (3600, 30), ("soon", 2), ("nan", 2), (-5, 2)],
        *[(formatdate(time.time() + 86400), 30), ("Sat, 01 Jan 99999 00:00:00 GMT", 2)],
    ],
    ids=["absent", "seconds", "too long", "words", "nan", "negative", "date", "impossible date"],
)
async def test_the_wait_follows_retry_after_and_can_be_cancelled(client, server, header, delay):
    server.script(Failure(429, retry_after=header))
    retries = asyncio.Queue()
    task = asyncio.create_task(reply_with_retries(client, lambda *retry: retries.put_nowait(retry)))
    assert (await retries.get())[2] == delay
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(server.requests) == 1
