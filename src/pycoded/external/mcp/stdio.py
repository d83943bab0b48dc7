"""Runs an MCP server as a child. The SDK's own launcher reads lines of any length, and hides the pid."""

import asyncio
import contextlib
from asyncio.subprocess import SubprocessStreamProtocol
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

import anyio
import msgspec
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from pycoded.errors import PycodedError
from pycoded.external.source import MAX_REPLY_BYTES, SourceEntry
from pycoded.external.values import Scalar, as_text, checked, variables
from pycoded.workspace.edit.decoding import decode
from pycoded.workspace.process.reaper import GRACE_SECONDS, REAPER, end_sessions

TAIL_BYTES = 1500
MAX_STRAY_LINES = 1000  # in a row; many servers print a banner or a log line among their messages


class _StdioSettings(msgspec.Struct):
    command: str
    type: Literal["stdio"] = "stdio"
    args: list[Scalar] | None = None
    env: dict[str, Scalar] | None = None
    cwd: str | None = None


class StdioTransport(SubprocessStreamProtocol):
    mode = "auto"

    def __init__(self) -> None:
        super().__init__(MAX_REPLY_BYTES, asyncio.get_running_loop())
        self._tail = b""
        self._fault = ""
        self._exited = asyncio.Event()
        self._child: asyncio.SubprocessTransport

    @classmethod
    @asynccontextmanager
    async def open(cls, entry: SourceEntry) -> AsyncIterator["StdioTransport"]:
        settings = checked(entry.settings, _StdioSettings, "The server's entry")
        transport = cls()
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: transport,
                settings.command,
                *map(as_text, settings.args or ()),
                cwd=entry.working_folder(settings.cwd),
                env={**entry.environment, **variables(settings.env)},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise PycodedError(f"Cannot start {settings.command}: {error}") from error
        try:
            yield transport
        finally:
            await transport._stop()

    def explain(self, reason: str) -> str:
        tail = decode(self._tail).strip() if self._fault else ""
        return (self._fault or reason) + (f" Its last output:\n{tail}" if tail else "")

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        arrived, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()
        with arrived, incoming, outgoing, leaving:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, arrived)
                tasks.start_soon(self._write, leaving)
                tasks.start_soon(self._end_leftovers)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        super().connection_made(transport)
        self._child = transport
        REAPER.add(transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == 2 and isinstance(data, bytes):
            self._keep(data)
        else:
            super().pipe_data_received(fd, data)

    def process_exited(self) -> None:
        super().process_exited()
        self._exited.set()

    def _keep(self, output: bytes) -> None:
        self._tail = (self._tail + output[-TAIL_BYTES:])[-TAIL_BYTES:]

    async def _read(self, arrived: ObjectSendStream[SessionMessage]) -> None:
        async with arrived:
            with contextlib.suppress(anyio.BrokenResourceError):
                self._fault = await self._relay(arrived)

    async def _relay(self, arrived: ObjectSendStream[SessionMessage]) -> str:
        """Return why no more can be read."""
        assert self.stdout
        strays = 0
        while strays < MAX_STRAY_LINES:
            try:
                line = await self.stdout.readline()
            except ValueError:
                return f"The server sent a message of over {MAX_REPLY_BYTES >> 20} MiB."
            if not line:
                await self._wait_for_exit()
                code = self._child.get_returncode()
                return "The server closed its output." if code is None else f"The server exited with status {code}."
            try:
                text = decode(line).removeprefix("\ufeff")
                message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
            except ValueError:
                self._keep(line)
                if line.startswith(b"{") and b'"jsonrpc"' in line:  # a call may be waiting for this one
                    break
                strays += 1
            else:
                strays = 0
                await arrived.send(SessionMessage(message))
        return "The server sent something that is not MCP."

    async def _write(self, leaving: ObjectReceiveStream[SessionMessage]) -> None:
        assert self.stdin
        async for each in leaving:
            with contextlib.suppress(OSError):  # the reader reports the server's end
                self.stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await self.stdin.drain()

    async def _end_leftovers(self) -> None:
        """A dead server's children could hold its output open."""
        await self._exited.wait()
        await asyncio.to_thread(end_sessions, [self._child.get_pid()])

    async def _wait_for_exit(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), GRACE_SECONDS)

    async def _stop(self) -> None:
        assert self.stdin
        session = self._child.get_pid()
        try:
            self.stdin.close()  # the protocol's request to exit
            await self._wait_for_exit()
        finally:
            try:
                await asyncio.shield(asyncio.to_thread(_end, session))
                await self._wait_for_exit()
            finally:
                self._child.close()


def _end(session: int) -> None:
    end_sessions([session])
    REAPER.discard(session)
