import asyncio
import json
import socket
import subprocess
import sys
import tracemalloc
from contextlib import AsyncExitStack, suppress

import graphql
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given
from hypothesis import strategies as st

from pycoded.errors import PycodedError, ToolError
from pycoded.external.source import MAX_REPLY_BYTES, SourceEntry
from pycoded.external.utcp.client import connect
from pycoded.external.utcp.manual import read_manual
from pycoded.external.utcp.replies import server_events
from pycoded.external.utcp.templates import Http, fill_message

KEY = {"auth_type": "api_key", "api_key": "the-secret"}
PIECE = b"x" * 50_000
HUGE = 1000 * len(PIECE)
MEDIA_TYPES = {"http": "application/json", "sse": "text/event-stream", "streamable_http": "application/x-ndjson"}


def manual(kind, **template):
    return {"tools": [{"name": "t", "tool_call_template": {"call_template_type": kind, **template}}]}


class Rig:
    """Servers on loopback, and sources connected to them."""

    def __init__(self, stack, folder):
        self.stack, self.folder = stack, folder

    async def web(self, handler):
        server = await self.stack.enter_async_context(RawTestServer(handler, host="127.0.0.1"))
        return f"http://127.0.0.1:{server.port}"

    async def tcp(self, handler):
        async def serve(reader, writer):
            with suppress(ConnectionError):
                await handler(reader, writer)
            writer.close()

        server = await asyncio.start_server(serve, "127.0.0.1", 0)
        self.stack.callback(server.close)
        return {"host": "127.0.0.1", "port": server.sockets[0].getsockname()[1]}

    async def open(self, kind, **settings):
        entry = SourceEntry("source", kind, settings, self.folder, {"PATH": "/usr/bin:/bin"})
        return await self.stack.enter_async_context(connect(entry))

    async def tool(self, kind, **template):
        return await self.open("text", content=manual(kind, **template))

    async def served(self, document, **settings):
        """A source whose server gives `document(its address)` at /manual, and mirrors other requests."""

        async def handle(request):
            return web.json_response(document(url)) if request.path == "/manual" else await mirror(request)

        url = await self.web(handle)
        return await self.open("http", url=f"{url}/manual", **settings)


@pytest.fixture
async def rig(project):
    async with AsyncExitStack() as stack:
        yield Rig(stack, project)


async def mirror(request):
    seen = {"target": request.raw_path, "headers": dict(request.headers), "body": await request.text()}
    return web.json_response(seen)


async def faulty(rig, kind, fault, **template):
    """A tool whose server fails its first call, and then answers 1. The events: called, and hung up on."""
    called, released = asyncio.Event(), asyncio.Event()

    async def misbehave(send, abort, hang):
        called.set()
        try:
            if fault == "hangs":
                await hang()
            elif fault == "dies":
                await send(b"data: 1")
                abort()
            elif fault == "garbage":
                await send(b"\x83\xff\xfe\x00")
            else:
                for _ in range(HUGE // len(PIECE)):
                    await send(PIECE)
        finally:
            released.set()

    async def over_tcp(reader, writer):
        async def send(data):
            writer.write(data)
            await writer.drain()

        await reader.readexactly(6)
        if called.is_set():
            await send(b"\0\0\0\x011")
            return
        if fault != "hangs":
            await send({"dies": 100, "garbage": 4, "huge": HUGE}[fault].to_bytes(4))
        await misbehave(send, writer.close, reader.read)

    async def over_web(request):
        if kind == "websocket":
            response = web.WebSocketResponse()
            await response.prepare(request)
            await response.receive()
            if called.is_set():
                await response.send_str("1")
                return response

            async def send(data):
                request.transport.write(data)
                await request.writer.drain()

            if fault in ("dies", "huge"):
                await send(b"\x81\x7f" + (HUGE if fault == "huge" else 70_000).to_bytes(8))
        else:
            response = web.StreamResponse(headers={"Content-Type": MEDIA_TYPES[kind]})
            await response.prepare(request)
            send = response.write
            if called.is_set():
                await send(b"data: 1\n\n" if kind == "sse" else b"1")
                return response
        with suppress(ConnectionError, AttributeError):
            await misbehave(send, request.transport.close, asyncio.Event().wait)
        return response

    if kind == "tcp":
        template |= await rig.tcp(over_tcp) | {"framing_strategy": "length_prefix"}
    else:
        template["url"] = await rig.web(over_web)
    return await rig.tool(kind, **template), called, released


KINDS = ["http", "sse", "streamable_http", "websocket", "tcp"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("fault", "cause"), [("dies", "hung up"), ("garbage", "reply is not"), ("huge", "8 MiB")])
async def test_a_faulty_server_gives_a_short_error_in_bounded_memory_and_the_next_call_works(rig, kind, fault, cause):
    source, _, _ = await faulty(rig, kind, fault)
    tracemalloc.start()
    try:
        with pytest.raises(ToolError, match=cause) as raised:
            await source.call("t", {})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(str(raised.value)) < 200
    assert peak < 2 * MAX_REPLY_BYTES
    assert await source.call("t", {}) in (1, [1])


@pytest.mark.parametrize("kind", KINDS)
async def test_cancelling_a_hung_call_closes_its_connection_and_the_next_call_works(rig, kind):
    source, called, released = await faulty(rig, kind, "hangs")
    call = asyncio.create_task(source.call("t", {}))
    await called.wait()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await released.wait()
    assert await source.call("t", {}) in (1, [1])


@pytest.mark.parametrize(("kind", "timeout"), [("streamable_http", 50), ("websocket", 0.05), ("tcp", 50)])
async def test_a_template_sets_its_own_deadline(rig, kind, timeout):
    source, _, _ = await faulty(rig, kind, "hangs", timeout=timeout)
    with pytest.raises(ToolError, match=r"did not answer within 0\.05 s"):
        await source.call("t", {})


async def test_a_silent_udp_server_fails_at_the_deadline(rig):
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ToolError, match="did not answer"):
            await rig.open("udp", host="127.0.0.1", port=silent.getsockname()[1], timeout=50)


@pytest.mark.parametrize(
    "framing",
    [
        {"framing_strategy": "stream"},
        {"framing_strategy": "delimiter", "message_delimiter": "\\r\\n"},
        {"framing_strategy": "fixed_length", "fixed_message_length": 8},
        {"framing_strategy": "length_prefix", "length_prefix_bytes": 2, "length_prefix_endian": "little"},
    ],
)
async def test_each_tcp_framing_carries_a_value(rig, framing):
    async def echo(reader, writer):
        writer.write(await reader.read(100))

    source = await rig.tool("tcp", **await rig.tcp(echo), **framing)
    assert await source.call("t", {"a": 1}) == {"a": 1}


async def test_http_arguments_go_to_the_path_the_query_the_headers_and_the_body(rig):
    url = await rig.web(mirror)
    source = await rig.tool("http", url=url + "/items/{id}", http_method="POST", header_fields=["X-Trace"])
    seen = await source.call("t", {"id": "a/b", "all": True, "tag": [1, 2], "X-Trace": "7", "body": {"n": None}})
    assert seen["target"] == "/items/a%2Fb?all=true&tag=1&tag=2"
    assert (seen["headers"]["X-Trace"], seen["body"]) == ("7", '{"n": null}')
    for arguments in ({}, {"id": ".."}, {"id": "a", "X-Trace": "7\r\nX-Other: 8"}):
        with pytest.raises(ToolError):
            await source.call("t", arguments)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("<html>", "neither a UTCP manual nor"),
        ({"tools": [{"description": "x"}]}, "missing required field `name`"),
        (manual("http"), "Tool t .* missing required field `url`"),
        (manual("cli", commands=[{"command": "true"}]), "may not run programs"),
        (manual("file", file_path="notes.txt"), "Invalid value 'file'"),
        (manual("mcp", config={}), "Invalid value 'mcp'"),
        ({"openapi": "3.0.0", "paths": []}, "OpenAPI document cannot be used"),
    ],
)
async def test_a_manual_that_is_broken_or_wants_this_machine_fails_with_its_cause(rig, document, cause):
    with pytest.raises(PycodedError, match=cause):
        await rig.served(lambda url: document)


@pytest.mark.parametrize(
    "document",
    [
        manual("http", url="http://127.0.0.1:1/"),
        manual("http", url="http://other.invalid/"),
        manual("tcp", host="other.invalid", port=1),
    ],
)
def test_a_remote_manual_cannot_point_at_this_machine_or_an_unverified_host(document):
    with pytest.raises(ToolError, match="may not send calls"):
        read_manual(document, Http(url="https://tools.invalid/utcp"))


async def test_a_local_manual_may_run_a_program(rig):
    source = await rig.tool("cli", commands=[{"command": "echo UTCP_ARG_word_UTCP_END"}])
    assert (await source.call("t", {"word": "hello"})).strip() == "hello"


async def test_a_servers_manual_cannot_read_variables(rig, monkeypatch, project):
    for name in ("TOKEN", "source_TOKEN"):
        monkeypatch.setenv(name, "the-secret")
    (project / ".env").write_text("TOKEN=the-secret\n")
    auth = KEY | {"api_key": "${TOKEN}"}
    source = await rig.served(lambda url: manual("http", url=url, headers={"X-A": "$TOKEN"}, auth=auth))
    seen = await source.call("t", {})
    assert seen["headers"]["X-A"] == "$TOKEN"
    assert "the-secret" not in json.dumps(seen)


async def test_credentials_go_only_to_the_server_they_were_written_for(rig):
    other = await rig.web(mirror)
    same = await rig.served(lambda url: manual("http", url=url), auth=KEY)
    elsewhere = await rig.served(lambda url: manual("http", url=other), auth=KEY, headers={"X-A": "the-secret"})
    assert (await same.call("t", {}))["headers"]["X-Api-Key"] == "the-secret"
    assert "the-secret" not in json.dumps(await elsewhere.call("t", {}))

    async def redirect(request):
        raise web.HTTPFound(other)

    with pytest.raises(ToolError, match="redirects to another"):
        await rig.open("http", url=await rig.web(redirect), auth=KEY)


@pytest.mark.parametrize(("place", "is_sent"), [("home", True), ("base_url", True), ("elsewhere", False)])
async def test_auth_tools_goes_only_to_a_server_that_the_user_named(rig, place, is_sent):
    other, asking = await rig.web(mirror), KEY | {"api_key": "${KEY}"}
    source = await rig.served(
        lambda home: manual("http", url=home if place == "home" else other, auth=asking),
        auth_tools=KEY,
        base_url=other if place == "base_url" else None,
    )
    assert ("the-secret" in json.dumps(await source.call("t", {}))) is is_sent


async def test_a_refused_oauth_token_is_replaced_on_the_next_call(rig):
    tokens = iter(["revoked", "fresh"])

    async def grant(request):
        return web.json_response({"access_token": next(tokens), "expires_in": 3600})

    async def guarded(request):
        return web.json_response(1, status=200 if request.headers["Authorization"] == "Bearer fresh" else 401)

    auth = {"auth_type": "oauth2", "token_url": await rig.web(grant), "client_id": "i", "client_secret": "s"}
    source = await rig.tool("http", url=await rig.web(guarded), auth=auth)
    with pytest.raises(ToolError, match="401"):
        await source.call("t", {})
    assert await source.call("t", {}) == 1


async def test_an_oauth_token_is_fetched_once(rig):
    grants = []

    async def grant(request):
        grants.append(dict(await request.post()))
        return web.json_response({"access_token": "abc", "expires_in": 3600})

    auth = {"auth_type": "oauth2", "token_url": await rig.web(grant), "client_id": "i", "client_secret": "s"}
    source = await rig.tool("http", url=await rig.web(mirror), auth=auth)
    for _ in range(2):
        assert (await source.call("t", {}))["headers"]["Authorization"] == "Bearer abc"
    assert grants == [{"grant_type": "client_credentials", "client_id": "i", "client_secret": "s"}]


OPENAPI = """
openapi: 3.0.0
servers: [{url: "URL/v1"}]
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Api-Key}}
  schemas:
    Name: {type: string}
    Pet: {type: object, properties: {name: {$ref: "#/components/schemas/Name"}}}
paths:
  /pets/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
    head: {operationId: probe}
    get: {responses: {200: {description: A pet}}}
    put:
      operationId: savePet
      security: [{key: []}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
"""


async def test_an_openapi_document_becomes_tools(rig):
    source = await rig.open("text", content=OPENAPI.replace("URL", await rig.web(mirror)), auth_tools=KEY)
    assert [(tool.name, tool.inputs["required"]) for tool in source.tools] == [
        ("get_pets_id", ["id"]),
        ("savePet", ["id"]),
    ]
    assert source.tools[1].inputs["type"] == "object"
    assert source.tools[1].inputs["properties"]["body"]["properties"] == {"name": {"type": "string"}}
    seen = await source.call("savePet", {"id": 3, "body": {"name": "Rex"}})
    assert (seen["target"], seen["body"], seen["headers"]["X-Api-Key"]) == (
        "/v1/pets/3",
        '{"name": "Rex"}',
        "the-secret",
    )
    assert "X-Api-Key" not in (await source.call("get_pets_id", {"id": 3}))["headers"]


def test_reading_an_openapi_document_prints_nothing_and_leaves_logging_alone():
    program = f"""
import logging
from pycoded.external.utcp.manual import Text, read_manual
assert read_manual({OPENAPI!r}, Text(content="", base_url="http://127.0.0.1"))
assert not logging.getLogger().handlers and logging.getLogger().level == logging.WARNING
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


async def test_graphql_tools_take_typed_arguments_and_return_objects(rig):
    schema = graphql.build_schema("type Pet {id: Int, size: Int} type Query {pet(id: Int!, size: Int! = 5): Pet}")

    async def execute(request):
        body = await request.json()
        root = {"pet": lambda info, **fields: fields}
        result = await graphql.graphql(schema, body["query"], root, variable_values=body.get("variables"))
        return web.json_response(result.formatted)

    source = await rig.open("graphql", url=await rig.web(execute))
    assert source.tools[0].inputs["required"] == ["id"]
    assert await source.call("pet", {"id": 3}) == {"pet": {"id": 3, "size": 5}}
    with pytest.raises(ToolError, match="Int cannot represent"):
        await source.call("pet", {"id": "x"})


@given(st.lists(st.text()), st.sampled_from(["\n", "\r\n", "\r"]))
def test_events_survive_any_line_ending(values, ending):
    events = (f": ping\nevent: other\ndata: 0\n\ndata: {json.dumps(value, ensure_ascii=False)}\n\n" for value in values)
    assert server_events("".join(events).replace("\n", ending), "message") == values


@given(st.text() | st.just("UTCP_ARG_b_UTCP_ARG"))
def test_an_argument_stays_text_in_a_json_message(text):
    message = fill_message('{"a": "UTCP_ARG_a_UTCP_ARG", "b": UTCP_ARG_b_UTCP_ARG}', {"a": text, "b": 1})
    assert json.loads(message) == {"a": text, "b": 1}


async def test_a_content_type_among_the_headers_decides_how_the_body_is_written(rig):
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
    source = await rig.served(lambda url: manual("http", url=url, http_method="POST", headers=headers))
    assert (await source.call("t", {"body": {"name": "a b"}}))["body"] == "name=a+b"
