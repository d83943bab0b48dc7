"""The connection to a provider: opened early, kept, replaced unseen, and given the right address."""

import asyncio
import gc
import ssl
from contextlib import asynccontextmanager

import pytest
import trustme
from support.server import ROUTES, Reply, ScriptedServer
from support.server.transport import Listener

from pycoded.agent.session import _end_other_tasks
from pycoded.bridges.chat.bridge import ChatBridge
from pycoded.bridges.failures import Endpoint
from pycoded.bridges.http import HttpConnection, read_body
from pycoded.errors import LoginError, ProviderError, TransientError

SECRET = "made-up-7c1e9b3f5a2d8064"


@pytest.fixture(params=["plain", "tls"])
def tls(request, home, monkeypatch):
    if request.param == "plain":
        return None
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(home / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    return context


@pytest.fixture
def server(tls):
    with ScriptedServer(tls=tls) as scripted:
        yield scripted
    assert not scripted.violations


@pytest.mark.parametrize("route", ["local", *(name for name in ROUTES if name != "litellm")])
async def test_one_connection_is_opened_early_with_no_key_and_serves_every_request(client, server):
    server.script(Reply("One"), Reply("Two"))
    await client.bridge.warm()
    assert (server.connections, server.requests) == (1, [])
    for _ in range(2):
        await client.reply()
        await client.bridge.warm()
    ((_, headers),) = server.greetings
    assert {name.lower() for name in headers} <= {"host", "accept", "accept-encoding", "connection", "user-agent"}
    assert server.connections == 1


@pytest.mark.parametrize("route", ["local"])
async def test_warming_a_server_that_is_not_there_is_silent(client, server):
    server.stop()
    await client.bridge.warm()
    with pytest.raises(TransientError, match="Cannot reach"):
        await client.reply()


@pytest.mark.parametrize("tls", ["plain"], indirect=True)
def test_leaving_at_any_moment_of_the_warming_prints_no_warning(listen, recwarn):
    _, origin = listen(lambda exchange: exchange.send_json(200, "Hello"))

    async def after(steps, work):
        for _ in range(steps):
            await asyncio.sleep(0)
        await work()

    async def leave(steps):
        async with closing(HttpConnection(origin, {}, 60)) as connection:
            warming = asyncio.create_task(after(3, connection.warm))
            await after(steps, _end_other_tasks)
            assert warming.done()

    for steps in range(10):
        asyncio.run(leave(steps))
    gc.collect()
    assert not [str(each.message) for each in recwarn if "never awaited" in str(each.message)]


@asynccontextmanager
async def closing(connection):
    try:
        yield connection
    finally:
        await connection.close()


async def ask(connection, path="/chat"):
    async with connection.open(path, Endpoint(connection.name), b"{}") as response:
        return await read_body(response)


@pytest.fixture
def listen(tls):
    listeners = []

    def start(answer):
        listeners.append(listener := Listener(answer, tls))
        return listener, f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_address[1]}"

    yield start
    for listener in listeners:
        listener.stop()


@pytest.mark.parametrize("when", ["while idle", "on the next request"])
async def test_a_connection_that_the_server_has_closed_is_replaced_unseen(listen, when):
    def answer(exchange):
        if not hasattr(exchange, "has_answered"):
            exchange.send_json(200, "Hello")
        exchange.close_connection = when == "while idle" or hasattr(exchange, "has_answered")
        exchange.has_answered = True

    listener, origin = listen(answer)
    async with closing(HttpConnection(origin, {}, 60)) as connection:
        assert [await ask(connection) for _ in range(3)] == ["Hello"] * 3
    assert len(listener.accepted) == 3


async def test_a_server_that_hangs_up_on_a_new_connection_is_not_asked_twice(listen):
    listener, origin = listen(lambda exchange: setattr(exchange, "close_connection", True))
    async with closing(HttpConnection(origin, {}, 60)) as connection:
        with pytest.raises(TransientError):
            await ask(connection)
    assert len(listener.accepted) == 1


async def test_a_query_stays_after_the_path_and_its_secrets_are_never_shown(listen):
    listener, origin = listen(lambda exchange: exchange.send_json(404, {"error": f"Nothing at {exchange.path}"}))
    async with closing(
        HttpConnection(f"{origin}/v1/?api-version=2026-10-21-preview&code={SECRET}", {}, 60)
    ) as connection:
        await connection.warm()
        with pytest.raises(ProviderError) as refused:
            await ask(connection, "/models?limit=5")
    assert "/v1/models?limit=5&api-version=2026-10-21-preview&code=" in str(refused.value)
    assert SECRET not in str(refused.value)
    assert [path for path, _ in listener.greetings] == ["/v1"]


def test_a_malformed_address_is_quoted_without_its_secrets():
    with pytest.raises(LoginError, match="'ftp://localhost/v1' is not"):
        ChatBridge(f"ftp://me:{SECRET}@localhost/v1?key={SECRET}")


def test_typing_a_message_opens_the_connection_that_it_is_sent_on(launch, server):
    terminal = launch("--model", server.model("openrouter"), env=server.env("openrouter"))
    terminal.wait_for("Ctx: 0%")
    listed = server.connections
    assert not server.greetings
    server.script(Reply("One."), Reply("Two."))
    for message, reply in (("first", "One."), ("second", "Two.")):
        terminal.say(message)
        terminal.wait_for(reply)
    assert (len(server.greetings), server.connections) == (1, listed + 1)
