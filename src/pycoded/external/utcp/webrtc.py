"""UTCP over a WebRTC data channel. Needs the `webrtc` extra."""

import asyncio
import json
import logging
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Annotated, Any

import aioice.ice
import msgspec
from aiortc import RTCConfiguration, RTCDataChannel, RTCIceServer, RTCPeerConnection, RTCSessionDescription

from pycoded.errors import PycodedError, SourceLostError, ToolError
from pycoded.external.source import RemoteTool, SourceEntry
from pycoded.external.utcp.declared import DeclaredTool
from pycoded.external.utcp.replies import post
from pycoded.external.utcp.templates import NonEmpty, Seconds, read_settings
from pycoded.http_client import LOOPBACK, parse_url
from pycoded.messages import Json

MAX_MESSAGE_BYTES = 256 * 2**10  # what aiortc offers to receive
LOOPBACK_ADDRESS = "127.0.0.1"

IceUrl = Annotated[str, msgspec.Meta(pattern=r"^(stun|turn)s?:\S")]

_loopback_only = ContextVar("loopback_only", default=False)
_interface_addresses = aioice.ice.get_host_addresses


def _host_addresses(use_ipv4: bool, use_ipv6: bool) -> list[str]:
    return [LOOPBACK_ADDRESS] if _loopback_only.get() else _interface_addresses(use_ipv4, use_ipv6)


# aioice skips 127.0.0.1, and has no setting for the addresses it binds.
aioice.ice.get_host_addresses = _host_addresses
for _library in ("aioice", "aiortc"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class IceServer(msgspec.Struct, forbid_unknown_fields=True):
    urls: IceUrl | list[IceUrl]
    username: str | None = None
    credential: str | None = None


class WebRtcTemplate(msgspec.Struct, forbid_unknown_fields=True):
    signaling_server: NonEmpty
    peer_id: NonEmpty
    data_channel_name: NonEmpty
    timeout: Seconds = 30.0
    ice_servers: list[IceUrl | IceServer] = []


class _Candidate(msgspec.Struct):
    candidate: str


class _Answer(msgspec.Struct):
    sdp: str
    candidates: list[str | _Candidate] | None = None
    tools: list[DeclaredTool] | None = None


class WebRtcSource:
    def __init__(self, channel: RTCDataChannel, timeout: float, tools: Sequence[RemoteTool]) -> None:
        self.tools = tools
        self._channel = channel
        self._timeout = timeout
        self._waiting: dict[str, asyncio.Future[Any]] = {}
        channel.on("message", self._receive)
        channel.on("close", self._hang_up)

    async def call(self, name: str, arguments: Json) -> Any:
        if self._channel.readyState != "open":
            raise SourceLostError("The data channel is closed.")
        call_id = str(uuid.uuid4())
        message = json.dumps({"id": call_id, "tool": name, "args": arguments})
        if len(message) > MAX_MESSAGE_BYTES:
            raise ToolError(f"The request is over {MAX_MESSAGE_BYTES:,} bytes, the most that one message holds.")
        reply = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        try:
            self._channel.send(message)
            async with asyncio.timeout(self._timeout):
                return await reply
        except ValueError as error:  # the peer may take less than we do
            raise ToolError(f"Cannot send the request: {error}") from None
        except TimeoutError:
            raise ToolError(f"The peer did not answer within {self._timeout:g} s.") from None
        finally:
            del self._waiting[call_id]

    def _receive(self, message: str | bytes) -> None:
        try:
            envelope = msgspec.json.decode(message, type=Json)
        except (ValueError, RecursionError):
            self._fail_all(ToolError("The peer sent a message that is not a JSON object."))
            return
        reply = self._waiting.get(str(envelope.get("id")))
        if reply and not reply.done():
            reply.set_result(envelope.get("result", envelope))

    def _hang_up(self) -> None:
        self._fail_all(SourceLostError("The data channel closed: the peer left, or its reply was too large."))

    def _fail_all(self, error: ToolError) -> None:
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(error)


@asynccontextmanager
async def connect(entry: SourceEntry) -> AsyncIterator[WebRtcSource]:
    template = read_settings(entry, WebRtcTemplate)
    servers = [
        RTCIceServer(server) if isinstance(server, str) else RTCIceServer(**msgspec.structs.asdict(server))
        for server in template.ice_servers
    ]
    peer = RTCPeerConnection(RTCConfiguration(iceServers=servers))  # None, unlike [], means a public STUN server
    try:
        try:
            async with asyncio.timeout(template.timeout):
                source = await _negotiate(peer, template)
        except TimeoutError:
            raise PycodedError(f"The data channel did not open within {template.timeout:g} s.") from None
        yield source
    finally:
        await peer.close()


async def describe(peer: RTCPeerConnection, description: RTCSessionDescription, *, loopback: bool) -> str:
    """Set the peer's own description, and return its SDP with every candidate in it."""
    token = _loopback_only.set(loopback)
    try:
        await peer.setLocalDescription(description)
    finally:
        _loopback_only.reset(token)
    return str(peer.localDescription.sdp)


def only_loopback_candidates(sdp: str) -> str:
    lines = sdp.splitlines()
    kept = (line for line in lines if not line.startswith("a=candidate:") or line.split()[4:5] == [LOOPBACK_ADDRESS])
    return "".join(f"{line}\r\n" for line in kept)


async def _negotiate(peer: RTCPeerConnection, template: WebRtcTemplate) -> WebRtcSource:
    url = parse_url(template.signaling_server)
    url = url.copy_with(path=url.path.rstrip("/") + "/connect")
    loopback = url.host in LOOPBACK
    try:
        channel = peer.createDataChannel(template.data_channel_name)
    except ValueError as error:
        raise PycodedError(f"Bad webrtc template: {error}") from None
    settled = asyncio.Event()
    channel.on("open", settled.set)
    channel.on("close", settled.set)
    peer.on("connectionstatechange", lambda: settled.set() if peer.connectionState == "failed" else None)

    offer = await describe(peer, await peer.createOffer(), loopback=loopback)
    answer = await post(url, _Answer, template.timeout, json={"peer_id": template.peer_id, "sdp": offer})
    await _accept(peer, answer, loopback)
    await settled.wait()
    if channel.readyState != "open":
        raise PycodedError("The signalling server answered, but its peer cannot be reached.")
    return WebRtcSource(channel, template.timeout, [tool.as_remote() for tool in answer.tools or ()])


async def _accept(peer: RTCPeerConnection, answer: _Answer, loopback: bool) -> None:
    listed = (item if isinstance(item, str) else item.candidate for item in answer.candidates or ())
    # The data channel's section is the last one, so lines added at the end belong to it.
    lines = [answer.sdp.rstrip(), *(f"a=candidate:{text.removeprefix('candidate:')}" for text in listed if text), ""]
    sdp = only_loopback_candidates("\r\n".join(lines)) if loopback else "\r\n".join(lines)
    if loopback and "a=candidate:" not in sdp:
        raise PycodedError(f"A signalling server on loopback must offer a candidate on {LOOPBACK_ADDRESS}.")
    try:
        await peer.setRemoteDescription(RTCSessionDescription(sdp, "answer"))
    except Exception as error:  # aiortc's parser has no one error type
        raise PycodedError(f"The signalling server's SDP is unusable: {error!s:.200}") from None
