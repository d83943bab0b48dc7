"""The loopback server that the browser returns to, with the result of a sign-in."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

from pycoded.errors import LoginError

PORTS = (1455, 1457)  # the only ones registered for the client id
PATH = "/auth/callback"
_STATE_SUFFIX = ".onboarding_entrypoint=life_sciences"  # OpenAI adds it for some accounts


class Callback(NamedTuple):
    url: str
    query: asyncio.Future[dict[str, str]]


@asynccontextmanager
async def listen(state: str, on_wrong_state: Callable[[], None]) -> AsyncIterator[Callback]:
    query: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()
    visitors: set[asyncio.StreamWriter] = set()

    def answer(target: str) -> tuple[HTTPStatus, str]:
        path, _, encoded = target.partition("?")
        fields = dict(parse_qsl(encoded))
        if path != PATH or query.done():
            return HTTPStatus.NOT_FOUND, "Nothing here."
        if fields.get("state", "").removesuffix(_STATE_SUFFIX) != state:
            on_wrong_state()
            return HTTPStatus.BAD_REQUEST, "This page belongs to another sign-in. Open the link that pycoded shows now."
        query.set_result(fields)
        return HTTPStatus.OK, "You can close this tab. pycoded shows the result in your terminal."

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        visitors.add(writer)
        with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError, OSError, ValueError):
            _, target, _ = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
            status, text = answer(target.decode())
            head = f"HTTP/1.1 {status} {status.phrase}\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}"
            writer.write(f"{head}\r\nConnection: close\r\n\r\n{text}".encode())
        visitors.discard(writer)
        writer.close()

    for port in PORTS:
        with suppress(OSError):
            server = await asyncio.start_server(serve, "127.0.0.1", port)
            break
    else:
        raise LoginError(
            f"Ports {PORTS[0]} and {PORTS[1]} are both in use. Close the other sign-in, or use a device code."
        )
    try:
        yield Callback(f"http://localhost:{port}{PATH}", query)
    finally:
        server.close()
        for writer in visitors:  # browsers open spare connections and leave them silent
            writer.close()
