"""Real handshakes on loopback, with a certificate authority of the tests' own, and the proxy variables."""

import json
import os
import shutil
import ssl
import subprocess
import sys

import pytest
import trustme
from support import warm
from support.server import Reply, ScriptedServer
from support.server.transport import Listener

from pycoded.bridges.bridge import Request
from pycoded.bridges.chat.bridge import ChatBridge
from pycoded.errors import ConfigError
from pycoded.messages import UserMessage
from pycoded.models.model import Model

# The libraries load their certificates once, so each try needs a process.
ASK = """
import asyncio, sys
from pycoded.auth.manager import AuthManager
from pycoded.bridges.bridge import Request
from pycoded.bridges.factory import BridgeFactory
from pycoded.settings.config import UserConfig
from pycoded.errors import PycodedError
from pycoded.messages import UserMessage
from pycoded.models.model import Model

async def main():
    model = Model.parse(sys.argv[1])
    bridge = await BridgeFactory(AuthManager(UserConfig())).create(model)
    try:
        print([each async for each in bridge.stream(Request(model, "", [UserMessage("Hi")]))][-1].message.text)
    except PycodedError as error:
        print(type(error).__name__, error)
    await bridge.close()

asyncio.run(main())
"""
CALL = """
import asyncio, importlib, pathlib, sys
from pycoded.errors import PycodedError
from pycoded.external.source import SourceEntry

async def main(module, kind, url):
    transport = importlib.import_module(f"pycoded.external.{module}.client")
    try:
        async with transport.connect(SourceEntry("test", kind, {"url": url}, pathlib.Path(), {})) as source:
            print(await source.call("greet", {}))
    except PycodedError as error:
        print(error)

asyncio.run(main(*sys.argv[1:]))
"""
ROUTES = ["openrouter", "codex", "anthropic", "openai-chat"]
SOURCES = [("utcp", "http"), ("mcp", "mcp")]


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trust(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}


def context(authority, host="127.0.0.1"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(tls)
    return tls


def run(program, *arguments, env):
    command = [sys.executable, "-c", program, *arguments]
    return warm.run(command, env=os.environ | env, check=True).stdout.strip()


def ask(route, tls, env):
    with ScriptedServer(tls=tls) as server:
        server.script(Reply("Hello"))
        return run(ASK, server.model(route), env=server.env(route) | env), server.requests


def call(source, tls, env):
    def answer(exchange):
        if exchange.path == "/greet":
            exchange.send_json(200, "Hello")
        elif exchange.path == "/utcp":
            template = {"call_template_type": "http", "url": f"{origin}/greet"}
            exchange.send_json(200, {"tools": [{"name": "greet", "tool_call_template": template}]})
        else:
            answer_mcp(exchange)

    listener = Listener(answer, tls)
    origin = f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_address[1]}"
    try:
        return run(CALL, *source, f"{origin}/{source[0]}", env=env)
    finally:
        listener.stop()


def answer_mcp(exchange):
    request = json.loads(exchange.raw or "{}")
    identity = {"name": "test", "version": "1"}
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": identity},
        "tools/list": {"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "Hello"}]},
    }.get(request.get("method"))
    body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
    exchange.send_json(200 if "id" in request else 202, {"jsonrpc": "2.0", "id": request.get("id"), **body})


@pytest.mark.parametrize("route", ROUTES)
def test_a_provider_is_reached_with_the_certificates_in_ssl_cert_file(authority, trust, route):
    assert ask(route, context(authority), trust)[0] == "Hello"


@pytest.mark.parametrize("route", ROUTES)
def test_an_untrusted_provider_is_sent_nothing_and_is_not_worth_another_try(authority, route):
    said, requests = ask(route, context(authority), {})
    assert said.startswith("ProviderError") and "SSL_CERT_FILE" in said
    assert not requests


def test_a_certificate_for_another_host_is_refused(authority, trust):
    said, requests = ask("openrouter", context(authority, "other.invalid"), trust)
    assert "mismatch" in said and not requests


@pytest.mark.parametrize("source", SOURCES)
def test_an_external_tool_is_reached_only_with_a_trusted_certificate(authority, trust, source):
    assert call(source, context(authority), trust) == "Hello"
    assert "CERTIFICATE_VERIFY_FAILED" in call(source, context(authority), {})


@pytest.mark.parametrize("source", SOURCES)
def test_an_external_tool_on_this_machine_is_reached_without_the_proxy(server, source):
    assert call(source, None, {"HTTP_PROXY": server.origin}) == "Hello"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("openssl"), reason="needs `openssl rehash`")
def test_a_provider_is_reached_with_the_certificates_in_ssl_cert_dir(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    assert ask("openrouter", context(authority), {"SSL_CERT_DIR": str(tmp_path)})[0] == "Hello"


def test_a_certificate_file_that_cannot_be_read_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        ChatBridge("https://127.0.0.1/v1")


@pytest.mark.parametrize("others", [{}, {"ALL_PROXY": "socks5://SERVER"}, {"NO_PROXY": "fd00::/8,[::1]"}])
async def test_a_distant_server_is_reached_through_the_proxy_whatever_else_is_set(server, monkeypatch, others):
    for name, value in {"HTTP_PROXY": "SERVER", **others}.items():
        monkeypatch.setenv(name, value.replace("SERVER", server.origin.removeprefix("http://")))
    server.script(Reply("Hello"))
    bridge = ChatBridge("http://models.invalid/v1")
    deltas = [each async for each in bridge.stream(Request(Model("local", "mock"), "", [UserMessage("Hi")]))]
    await bridge.close()
    assert (deltas[-1].message.text, server.requests[0].path) == ("Hello", "http://models.invalid/v1/chat/completions")


@pytest.mark.parametrize("proxy", ["socks5://user:secret@SERVER", "http://user:secret@SERVERx"])
def test_a_proxy_that_cannot_be_used_is_explained_without_its_password(server, monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy.replace("SERVER", server.origin.removeprefix("http://")))
    with pytest.raises(ConfigError, match="HTTPS_PROXY") as refused:
        ChatBridge("https://models.invalid/v1")
    assert "secret" not in str(refused.value)
