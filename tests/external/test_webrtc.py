import asyncio
import json
import runpy
import socket
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient as HttpClient
from aiohttp.test_utils import TestServer as HttpServer

pytest.importorskip("aiortc")

from pycoded.errors import PycodedError, SourceLostError, ToolError
from pycoded.external.source import SourceEntry
from pycoded.external.utcp.webrtc import connect, only_loopback_candidates

Signalling = runpy.run_path(str(Path(__file__).parents[2] / "examples/servers/webrtc_server.py"))["Signalling"]


class Peer(Signalling):
    """The example server, with an answer that a test can rewrite."""

    def __init__(self):
        super().__init__()
        self.rewrite = json.dumps
        self.http = HttpClient(HttpServer(self.application()))

    async def connect(self, request):
        self.offer = (await request.json())["sdp"]
        return web.Response(text=self.rewrite(json.loads((await super().connect(request)).text)))

    def open(self, **fields):
        template = {"signaling_server": str(self.http.make_url("/")), "peer_id": "me", "data_channel_name": "tools"}
        return connect(SourceEntry("demo", "webrtc", template | fields, Path(), {}))

    def hold_requests(self):
        requests = asyncio.Queue()
        self.on_message = lambda channel, text: requests.put_nowait((channel, json.loads(text)))
        return requests


@pytest.fixture
async def peer():
    peer = Peer()
    async with peer.http:
        yield peer


def candidates(sdp):
    return [line.removeprefix("a=") for line in sdp.splitlines() if line.startswith("a=candidate:")]


def without_candidates(answer):
    return answer | {"sdp": "".join(line for line in answer["sdp"].splitlines(True) if "a=candidate:" not in line)}


async def test_tools_are_discovered_and_called_on_loopback_alone(peer):
    async with peer.open() as source:
        assert [(tool.name, tool.inputs["required"]) for tool in source.tools] == [("echo", ["message"])]
        assert await source.call("echo", {"message": "héllo"}) == {"echo": "héllo"}
        assert (await source.call("other", {})).keys() == {"id", "error"}
    assert [candidate.split()[4] for candidate in candidates(peer.offer)] == ["127.0.0.1"]


def test_candidates_beyond_loopback_are_dropped():
    local = "a=candidate:1 1 udp 1 127.0.0.1 9 typ host\r\n"
    assert only_loopback_candidates(f"v=0\n{local}a=candidate:2 1 udp 1 192.0.2.1 9 typ host\n") == f"v=0\r\n{local}"


async def test_a_named_stun_server_is_asked(peer):
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        stun.setblocking(False)
        opening = peer.open(ice_servers=[{"urls": f"stun:127.0.0.1:{stun.getsockname()[1]}"}])
        attempt = asyncio.create_task(opening.__aenter__())
        assert (await asyncio.get_running_loop().sock_recv(stun, 100))[:2] == b"\x00\x01"
        attempt.cancel()
        with pytest.raises(asyncio.CancelledError):
            await attempt


@pytest.mark.parametrize("shape", [str, lambda text: {"candidate": text, "sdpMid": "0"}])
async def test_candidates_may_come_beside_the_sdp(peer, shape):
    peer.rewrite = lambda answer: json.dumps(
        without_candidates(answer) | {"candidates": [shape(text) for text in candidates(answer["sdp"])]}
    )
    async with peer.open() as source:
        assert await source.call("echo", {"message": 1}) == {"echo": 1}


async def test_the_example_takes_candidates_from_known_peers_only(peer):
    async with peer.open():
        for name, status in [("me", 200), ("stranger", 404)]:
            body = {"peer_id": name, "candidate": candidates(peer.offer)[0]}
            assert (await peer.http.post("/candidate", json=body)).status == status


async def test_replies_are_matched_by_id_and_a_cancelled_call_is_forgotten(peer):
    requests = peer.hold_requests()
    async with peer.open() as source:
        calls = [asyncio.create_task(source.call(name, {})) for name in "abc"]
        held = [await requests.get() for _ in calls]
        calls.pop().cancel()
        for channel, request in reversed(held):
            channel.send(json.dumps({"id": request["id"], "result": request["tool"]}))
        assert await asyncio.gather(*calls) == ["a", "b"]


async def test_a_silent_peer_times_out(peer):
    peer.hold_requests()
    with pytest.raises(PycodedError, match="within 1 s"):
        async with peer.open(timeout=1) as source:
            await source.call("echo", {})


@pytest.mark.parametrize("garbage", ["{", "[]", b"\xff", "[" * 50_000], ids=range(4))
async def test_garbage_fails_the_call(peer, garbage):
    peer.on_message = lambda channel, text: channel.send(garbage)
    async with peer.open() as source:
        with pytest.raises(ToolError, match="not a JSON object"):
            await source.call("echo", {})


async def test_a_peer_that_leaves_in_mid_call_is_lost(peer):
    requests = peer.hold_requests()
    async with peer.open() as source:
        call = asyncio.create_task(source.call("echo", {}))
        await requests.get()
        await peer.peers["me"].close()
        for attempt in (call, source.call("echo", {})):
            with pytest.raises(SourceLostError):
                await attempt


async def test_an_oversized_reply_closes_the_channel(peer):
    def flood(channel, text):
        channel.transport._remote_max_message_size = 0  # ignore the limit that the client offered
        channel.send("x" * 5_000_000)

    peer.on_message = flood
    async with peer.open() as source:
        with pytest.raises(SourceLostError, match="too large"):
            await source.call("echo", {})


async def test_an_oversized_request_is_refused(peer):
    async with peer.open() as source:
        with pytest.raises(ToolError, match="request is over"):
            await source.call("echo", {"message": "x" * 300_000})
        assert await source.call("echo", {"message": "x" * 100_000}) == {"echo": "x" * 100_000}


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (lambda answer: "<html>", "Cannot read"),
        (lambda answer: " " * 50_000_000, "is over"),
        (lambda answer: json.dumps(answer | {"tools": [{}]}), "name"),
        (lambda answer: json.dumps(without_candidates(answer)), "must offer a candidate"),
        (lambda answer: json.dumps(answer | {"sdp": "m=?\n", "candidates": candidates(answer["sdp"])}), "unusable"),
    ],
)
async def test_a_bad_answer_is_explained(peer, rewrite, cause):
    peer.rewrite = rewrite
    with pytest.raises(PycodedError, match=cause):
        async with peer.open():
            pass


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"peer_id": None}, "peer_id"),
        ({"data_channel_name": ""}, "data_channel_name"),
        ({"signaling_server": "ws://127.0.0.1"}, "not a server address"),
        ({"ice_servers": ["nonsense"]}, "ice_servers"),
        ({"auth": {"auth_type": "basic"}}, "auth"),
    ],
)
async def test_a_bad_field_is_named(peer, fields, named):
    with pytest.raises(PycodedError, match=named):
        async with peer.open(**fields):
            pass
