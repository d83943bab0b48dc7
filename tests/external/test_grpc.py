import asyncio
import json
import os
import runpy
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer

grpc = pytest.importorskip("grpc")

from pycoded.errors import PycodedError, ToolError  # noqa: E402
from pycoded.external.source import SourceEntry  # noqa: E402
from pycoded.external.utcp.grpc import connect, utcp_pb2, utcp_pb2_grpc  # noqa: E402

Tools = runpy.run_path(str(Path(__file__).parents[2] / "examples/servers/grpc_server.py"))["Tools"]


def entry(**fields):
    return SourceEntry("demo", "grpc", {"host": "127.0.0.1", "port": 1, "use_ssl": False} | fields, Path(), {})


def result(text):
    return utcp_pb2.ToolCallResponse(result_json=text).SerializeToString()


class Service:
    """The example's service, and a second one whose replies a test writes."""

    def __init__(self):
        self.replies, self.seen = [], []
        self.hang = False
        self.called, self.ended = asyncio.Event(), asyncio.Event()
        self.server = grpc.aio.server()
        utcp_pb2_grpc.add_UTCPServiceServicer_to_server(Tools(), self.server)
        methods = dict.fromkeys(["CallTool", "CallToolStream", "Run"], grpc.unary_stream_rpc_method_handler(self.run))
        methods["GetManual"] = grpc.unary_unary_rpc_method_handler(self.manual)
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Scripted", methods)])
        self.port = self.server.add_insecure_port("127.0.0.1:0")

    async def manual(self, request, context):
        return b""

    async def run(self, request, context):
        self.seen.append((utcp_pb2.ToolCallRequest.FromString(request), dict(context.invocation_metadata())))
        self.called.set()
        try:
            if self.hang:
                await asyncio.Event().wait()
            for reply in self.replies:
                yield reply
        finally:
            self.ended.set()

    def scripted(self, *replies, **fields):
        self.replies = replies
        return connect(entry(port=self.port, service_name="test.Scripted", **fields))


@pytest.fixture
async def service():
    service = Service()
    await service.server.start()
    yield service
    await service.server.stop(None)


async def test_tools_are_discovered_and_called(service):
    async with connect(entry(port=str(service.port), use_ssl="false")) as source:
        assert [tool.name for tool in source.tools] == ["echo"]
        assert await source.call("echo", {"message": "héllo"}) == {"echo": "héllo"}


async def test_a_stream_gives_its_chunks(service):
    async with connect(entry(port=service.port, method_name="CallToolStream")) as source:
        assert await source.call("echo", {"message": "a b"}) == [{"echo": "a"}, {"echo": "b"}]
        assert await source.call("echo", {"message": ""}) == []


@pytest.mark.parametrize(("tool", "status"), [("other", "NOT_FOUND"), ("echo", "INVALID_ARGUMENT")])
async def test_a_refusal_names_its_status(service, tool, status):
    async with connect(entry(port=service.port)) as source:
        with pytest.raises(ToolError, match=status):
            await source.call(tool, {})


@pytest.mark.parametrize(("text", "value"), [("", None), ("plain", "plain"), ("[1]", [1])])
async def test_a_result_is_null_text_or_json(service, text, value):
    async with service.scripted(result(text), method_name="Run") as source:
        assert await source.call("x", {"a": 1}) == value
    request, _ = service.seen[0]
    assert (request.tool, json.loads(request.args_json)) == ("demo.x", {"a": 1})


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        (
            {"target": "t", "metadata": {"X-Team": "a", "x-bin": "é"}},
            {"target": "t", "x-team": "a", "x-bin": b"\xc3\xa9"},
        ),
        ({"auth": {"auth_type": "api_key", "api_key": "k", "var_name": "X-Key"}}, {"x-key": "k"}),
        ({"auth": {"auth_type": "basic", "username": "u", "password": "p"}}, {"authorization": "Basic dTpw"}),
    ],
)
async def test_metadata_and_credentials_are_sent(service, fields, sent):
    async with service.scripted(b"", **fields) as source:
        await source.call("x", {})
    assert service.seen[0][1].items() >= sent.items()


@pytest.mark.parametrize(("in_header", "lifetime", "token"), [(False, 3600, 1), (True, 3600, 1), (False, 0, 2)])
async def test_an_oauth2_token_is_kept_until_it_expires(service, in_header, lifetime, token):
    issued = []

    async def issue(request):
        form = await request.post()
        known = request.headers.get("Authorization") == "Basic dTpw" if in_header else form["client_secret"] == "p"
        if not known:
            raise web.HTTPUnauthorized
        issued.append(form["scope"])
        return web.json_response({"access_token": f"t{len(issued)}", "expires_in": lifetime})

    app = web.Application()
    app.router.add_post("/token", issue)
    auth = {"auth_type": "oauth2", "client_id": "u", "client_secret": "p", "scope": "read"}
    async with AsyncExitStack() as stack:
        url = str((await stack.enter_async_context(HttpServer(app))).make_url("/token"))
        source = await stack.enter_async_context(service.scripted(b"", auth=auth | {"token_url": url}))
        await source.call("x", {})
    assert service.seen[0][1]["authorization"] == f"Bearer t{token}"
    assert issued == ["read"] * token


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"host": None}, "host"),
        ({"host": "127.0.0.1:1"}, "host"),
        ({"port": 70000}, "port"),
        ({"timeout": 0}, "timeout"),
        ({"use_tls": True}, "use_tls"),
        ({"method_name": "a/b"}, "method_name"),
        ({"auth": {"auth_type": "magic"}}, "auth_type"),
        ({"auth": {"auth_type": "basic", "username": "u"}}, "password"),
        ({"metadata": {"a b": "c"}}, "a b"),
        ({"metadata": {"key": "a\nb"}}, "key"),
    ],
)
async def test_a_bad_field_is_named(service, fields, named):
    with pytest.raises(PycodedError, match=named):
        async with connect(entry(**{"port": service.port} | fields)):
            pass


@pytest.mark.parametrize(
    ("replies", "method", "cause"),
    [
        (lambda: [b"\xff\xff"], "CallTool", "not a ToolCallResponse"),
        (list, "CallTool", "0 replies"),
        (lambda: [result("x" * 50_000_000)], "CallTool", "RESOURCE_EXHAUSTED"),
        (lambda: [result("x" * 1_000_000)] * 50, "CallToolStream", "stream is over"),
    ],
)
async def test_a_bad_reply_fails_only_its_call(service, replies, method, cause):
    async with service.scripted(*replies(), method_name=method) as source:
        with pytest.raises(ToolError, match=cause):
            await source.call("x", {})
        service.replies = [result("1")]
        assert await source.call("x", {}) in (1, [1])


async def test_a_hanging_server_times_out(service):
    service.hang = True
    with pytest.raises(ToolError, match=r"within 0\.3 s"):
        async with service.scripted(timeout=0.3) as source:
            await source.call("x", {})


async def test_cancelling_reaches_the_server(service):
    service.hang = True
    async with service.scripted(timeout=3600) as source:
        call = asyncio.create_task(source.call("x", {}))
        await service.called.wait()
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await service.ended.wait()


async def test_a_server_that_stops_in_mid_call_fails_it(service):
    service.hang = True
    async with service.scripted() as source:
        call = asyncio.create_task(source.call("x", {}))
        await service.called.wait()
        await service.server.stop(None)
        with pytest.raises(ToolError, match=r"UNAVAILABLE|CANCELLED"):
            await call


async def test_tls_is_the_default_and_its_failure_prints_nothing(service):
    program = f"""
import asyncio, os
from pycoded.external.source import SourceEntry
from pycoded.external.utcp.grpc import connect
async def main():
    try:
        async with connect(SourceEntry("demo", "grpc", dict(host="127.0.0.1", port={service.port}), None, None)): pass
    except Exception as error:
        print("UNAVAILABLE" in str(error), "GRPC_VERBOSITY" in os.environ)
asyncio.run(main())
"""
    run = await asyncio.to_thread(subprocess.run, [sys.executable, "-c", program], capture_output=True, env=os.environ)
    assert (run.stdout, run.stderr) == (b"True False\n", b"")
