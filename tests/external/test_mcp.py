import asyncio
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import psutil
import pytest
from support.processes import assert_ends

from pycoded.errors import PycodedError, SourceLostError, ToolError
from pycoded.external.mcp import client as mcp
from pycoded.external.source import MAX_REPLY_BYTES, SourceEntry

SERVER = str(Path(__file__).parents[2] / "support" / "mcp_server.py")
STDIO = {"command": sys.executable, "args": [SERVER, "stdio"]}
SDK_SERVER = """
import socket, sys, uvicorn
from mcp.server.mcpserver import MCPServer
server = MCPServer("test")
@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    return {"sum": a + b}
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(getattr(server, sys.argv[1])())).run([listener])
"""


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def connect(project):
    return lambda settings: mcp.connect(SourceEntry("test", "mcp", settings, project, {"PATH": os.environ["PATH"]}))


@pytest.fixture
def serve():
    started = []

    def start(*arguments):
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        started.append(process)
        return f"http://127.0.0.1:{int(process.stdout.readline())}"

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(params=["stdio", "json", "events"])
def each_way(request, serve):
    return STDIO if request.param == "stdio" else {"url": f"{serve(SERVER, 'http')}/{request.param}"}


async def test_every_page_of_tools_is_listed_and_nothing_is_printed_or_logged(connect, each_way, capfd, caplog):
    async with connect(each_way) as source:
        assert [tool.name for tool in source.tools] == ["reply", "about", "hang", "die", "raw", "huge", "endless"]
    assert capfd.readouterr() == ("", "") and not caplog.records


async def test_a_result_with_text_and_structure_gives_what_each_adds(connect):
    async with connect(STDIO) as source:

        async def reply(structure, *texts, **more):
            return await source.call("reply", {"content": [*map(text, texts)], "structuredContent": structure, **more})

        assert await reply({"a": 1}, "2 rows were skipped") == {"a": 1, "_text": "2 rows were skipped"}
        assert await reply({"a": 1, "b": 2}, '{ "b": 2, "a": 1 }', "Stale") == {"a": 1, "b": 2, "_text": "Stale"}
        assert await reply({"_text": 1}, "x") == {"_text": 1, "__text": "x"}
        assert await reply({}, "x") == {"_text": "x"}
        for structure, *repeats in [({"result": 5}, "5"), ({"body": "hi"}, "hi"), ({"result": ["a", {}]}, "a", "{}")]:
            assert await reply(structure, *repeats) == structure
        with pytest.raises(ToolError, match=r'Too soon\n\{"retry_in":5\}'):
            await reply({"retry_in": 5}, "Too soon", isError=True)


async def test_results_become_plain_values_and_failures_become_errors(connect):
    media = [
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "resource_link", "name": "notes", "uri": "demo://1"},
        {"type": "resource", "resource": {"uri": "demo://2", "text": "hi"}},
        {"type": "resource", "resource": {"uri": "demo://3", "blob": "AAAA"}},
    ]
    async with connect(STDIO) as source:
        assert await source.call("reply", {"content": [text('[1, "é"]')]}) == [1, "é"]
        assert await source.call("reply", {"content": [text("1.10")]}) == "1.10"
        assert (await source.call("reply", {"content": media})).splitlines() == [
            "[image: image/png, not shown]",
            "[link: notes, demo://1]",
            "[resource: demo://2]",
            "hi",
            "[resource: demo://3, binary, not shown]",
        ]
        for name, arguments, cause in [
            ("reply", {"content": [text("No such row" + "!" * 10**6)], "isError": True}, "No such row"),
            ("reply", {"content": 7}, "content"),
            ("other", {}, "No other here"),
        ]:
            with pytest.raises(ToolError, match=cause) as raised:
                await source.call(name, arguments)
            assert raised.type is ToolError and len(str(raised.value)) < 2100


async def test_a_server_gets_only_its_own_environment_and_session_and_ends_with_the_connection(connect, project):
    (project / "sub").mkdir()
    with pytest.raises(KeyError):
        async with connect(STDIO | {"env": {"PORT": 80}, "cwd": "sub"}) as source:
            about = await source.call("about", {})
            raise KeyError
    assert about["env"]["PORT"] == "80" and "HOME" not in about["env"]
    assert (about["cwd"], about["session"]) == (str(project / "sub"), about["pid"])
    assert not psutil.pid_exists(about["pid"])


def test_a_server_ends_when_pycoded_is_killed(project):
    code = f"""
import asyncio, os, pathlib
from pycoded.external.source import SourceEntry
from pycoded.external.mcp.client import connect
async def main():
    async with connect(SourceEntry("test", "mcp", {STDIO!r}, pathlib.Path.cwd(), {{}})) as source:
        print((await source.call("about", {{}}))["pid"], flush=True)
        os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    assert_ends(subprocess.run([sys.executable, "-c", code], cwd=project, stdout=subprocess.PIPE).stdout)


async def test_a_call_that_hangs_can_be_given_up_and_the_next_one_works(connect, each_way):
    async with connect(each_way) as source:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(source.call("hang", {}), 0.1)
        assert await source.call("reply", {"content": [text("still here")]}) == "still here"


async def test_giving_up_on_a_silent_server_ends_it(connect, project):
    async def enter():
        async with connect({"command": "sh", "args": ["-c", "echo $$ > new; mv new pid; exec sleep 300"]}):
            pytest.fail("It connected.")

    task = asyncio.create_task(enter())
    while not (project / "pid").exists():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not psutil.pid_exists(int((project / "pid").read_text()))


async def test_a_server_that_dies_in_a_call_is_lost(connect, each_way):
    cause = r"(?s)exited with status 3.*out of cheese" if each_way is STDIO else None
    async with connect(each_way) as source:
        for _ in range(2):
            with pytest.raises(SourceLostError, match=cause) as raised:
                await source.call("die", {})
            assert len(str(raised.value)) < 2100


@pytest.mark.parametrize("garbage", ['{"jsonrpc": oops\n', "noise\n" * 2000], ids=["broken", "flood"])
async def test_garbage_fails_the_call(connect, each_way, garbage):
    async with connect(each_way) as source:
        with pytest.raises(ToolError) as raised:
            await source.call("raw", {"text": garbage})
    assert len(str(raised.value)) < 2100


@pytest.mark.parametrize("tool", ["huge", "endless"])
async def test_an_oversized_reply_fails_in_bounded_memory(connect, each_way, tool):
    async with connect(each_way) as source:
        tracemalloc.start()
        try:
            with pytest.raises(ToolError, match=f"8 MiB|{MAX_REPLY_BYTES}"):
                await source.call(tool, {})
            assert tracemalloc.get_traced_memory()[1] < 4 * MAX_REPLY_BYTES
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "either a command or a url"),
        ({"command": "no-such-program"}, "Cannot start no-such-program"),
        ({"command": "sh", "args": "-c"}, "args"),
        ({"command": "sh", "cwd": "absent"}, "absent"),
        ({"command": "sh", "args": ["-c", "echo no token >&2; exit 2"]}, "(?s)status 2.*no token"),
        ({"command": "yes"}, "not MCP"),
        ({"command": sys.executable, "args": [SERVER, "circular"]}, "1,000 pages"),
        ({"url": "nonsense"}, "http://"),
        ({"url": "nonsense", "type": "ws"}, "type"),
    ],
)
async def test_a_failure_to_connect_names_its_cause(connect, settings, cause):
    with pytest.raises(PycodedError, match=cause):
        async with connect(settings):
            pass


async def test_headers_are_sent_and_a_refusal_gives_its_status(connect, serve):
    url = serve(SERVER, "http")
    async with connect({"url": url, "headers": {"X-Key": "sesame"}}) as source:
        assert (await source.call("about", {}))["headers"]["X-Key"] == "sesame"
    with pytest.raises(PycodedError, match="HTTP 401"):
        async with connect({"url": f"{url}/locked"}):
            pass


@pytest.mark.parametrize(("kind", "app", "path"), [("http", "streamable_http_app", "mcp"), ("sse", "sse_app", "sse")])
async def test_a_server_built_on_the_sdk_answers(connect, serve, kind, app, path):
    async with connect({"type": kind, "url": f"{serve('-c', SDK_SERVER, app)}/{path}"}) as source:
        assert await source.call("add", {"a": 2, "b": 3}) == {"sum": 5}


async def test_a_result_that_strays_from_the_tools_own_schema_is_still_given(connect):
    async with connect(STDIO | {"args": [SERVER, "typed"]}) as source:
        assert await source.call("reply", {"content": [text("saved")]}) == "saved"
