"""Signals over HTTP, and serves `echo` on a WebRTC data channel. Both stay on 127.0.0.1."""

import json
import os
from contextlib import suppress

from aiohttp import web
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.sdp import candidate_from_sdp

from pycoded.external.utcp.webrtc import LOOPBACK_ADDRESS, describe, only_loopback_candidates

ECHO = {
    "name": "echo",
    "description": "Repeat a message.",
    "inputs": {"type": "object", "properties": {"message": {"type": "string"}}, "required": ["message"]},
}
BAD_INPUT = (AssertionError, AttributeError, LookupError, TypeError, ValueError)


def answer(channel, message):
    with suppress(ValueError):
        match json.loads(message):
            case {"id": call_id, "tool": "echo", "args": {"message": text}}:
                channel.send(json.dumps({"id": call_id, "result": {"echo": text}}))
            case {"id": call_id}:
                channel.send(json.dumps({"id": call_id, "error": "The one tool is echo, which takes a message."}))


class Signalling:
    def __init__(self, on_message=answer):
        self.on_message = on_message
        self.peers = {}

    async def connect(self, request):
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        peer.on("datachannel", lambda channel: channel.on("message", lambda text: self.on_message(channel, text)))
        try:
            body = await request.json()
            await peer.setRemoteDescription(RTCSessionDescription(only_loopback_candidates(body["sdp"]), "offer"))
            sdp = await describe(peer, await peer.createAnswer(), loopback=True)
            replaced, self.peers[body["peer_id"]] = self.peers.get(body["peer_id"]), peer
        except BAD_INPUT:
            await peer.close()
            raise web.HTTPBadRequest(text="Expected a peer_id and an SDP offer.") from None
        if replaced:
            await replaced.close()
        return web.json_response({"sdp": sdp, "candidates": [], "tools": [ECHO]})  # the SDP holds every candidate

    async def add_candidate(self, request):
        try:
            body = await request.json()
            if body["peer_id"] not in self.peers:
                raise web.HTTPNotFound(text="Unknown peer.")
            given = body["candidate"]
            text = given if isinstance(given, str) else given["candidate"]
            candidate = candidate_from_sdp(text.removeprefix("candidate:"))
        except BAD_INPUT:
            raise web.HTTPBadRequest(text="Expected a peer_id and a candidate.") from None
        if candidate.ip == LOOPBACK_ADDRESS:
            candidate.sdpMLineIndex = 0
            await self.peers[body["peer_id"]].addIceCandidate(candidate)
        return web.json_response({})

    async def close(self, _app):
        for peer in self.peers.values():
            await peer.close()

    def application(self):
        app = web.Application()
        app.add_routes([web.post("/connect", self.connect), web.post("/candidate", self.add_candidate)])
        app.on_shutdown.append(self.close)
        return app


if __name__ == "__main__":
    port = int(os.environ.get("PORT", "8084"))
    ready = f"WebRTC signalling on http://127.0.0.1:{port}"
    web.run_app(Signalling().application(), host="127.0.0.1", port=port, print=lambda _: print(ready, flush=True))
