"""Messages, with descriptors, between pycoded and the processes that it keeps in the sandbox."""

from __future__ import annotations

import _socket
import marshal
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_LENGTH = struct.Struct("I")
_ROOM_FOR_DESCRIPTORS = 64


class Channel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, descriptor)
        self._socket.setblocking(True)

    @classmethod
    def open(cls) -> tuple[Channel, int]:
        """One end, and the descriptor of the other."""
        ours, theirs = _socket.socketpair()
        return cls(ours.detach()), theirs.detach()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: Any, descriptors: Sequence[int] = ()) -> None:
        body = marshal.dumps(message)
        data = _LENGTH.pack(len(body)) + body
        rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))]
        sent = self._socket.sendmsg([data], rights if descriptors else [], _socket.MSG_NOSIGNAL)
        if sent < len(data):
            self._socket.sendall(data[sent:], _socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[Any, list[int]]:
        """Raises ConnectionError once the other end has closed."""
        start, rights, _, _ = self._socket.recvmsg(_LENGTH.size, _ROOM_FOR_DESCRIPTORS, _socket.MSG_CMSG_CLOEXEC)
        descriptors = [number for _, _, data in rights for (number,) in struct.iter_unpack("i", data)]
        (length,) = _LENGTH.unpack(self._completed(start, _LENGTH.size))
        return marshal.loads(self._completed(b"", length)), descriptors

    def introduce(self) -> None:
        """Send a socket whose maker the other end can look up, by the number that this process has there."""
        proof, other = _socket.socketpair()
        self.send(None, [proof.fileno()])
        proof.close()
        other.close()

    def stop_sending(self) -> None:
        self._socket.shutdown(_socket.SHUT_WR)

    def close(self) -> None:
        self._socket.close()

    def _completed(self, data: bytes, length: int) -> bytes:
        while len(data) < length:
            if not (more := self._socket.recv(length - len(data), _socket.MSG_WAITALL)):
                raise ConnectionError("the sandbox's process has ended")
            data += more
        return data


def maker_of(proof: int) -> int:
    """The process that sent `proof` with `introduce`. Closes it."""
    handle = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM, 0, proof)
    pid: int = struct.unpack("3i", handle.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))[0]
    handle.close()
    return pid


def hand_out_socket(channel: Channel, family: int) -> None:
    """It belongs to this process's network, whoever then uses it."""
    try:
        descriptor = _socket.socket(family).detach()
    except OSError as error:
        channel.send((error.errno, error.strerror))
    else:
        channel.send(None, [descriptor])
        os.close(descriptor)
