"""The one process for each run that holds the user and network namespaces and the caches' overlays, and forks each
command's first process. It ends when pycoded does."""

from __future__ import annotations

import _socket
import fcntl
import gc
import os
import struct
import sys

from pycoded.workspace.sandbox.linux.inside import first, kernel, limits
from pycoded.workspace.sandbox.linux.inside.channel import Channel, hand_out_socket
from pycoded.workspace.sandbox.linux.inside.kernel import Descriptor
from pycoded.workspace.sandbox.linux.inside.root import Root

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any
else:
    import _signal as signal

# The kernel leaves this in the store of a volatile overlay, and refuses to mount it again: its files may be damaged.
UNSYNCED = "work/work/incompat"
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_PIDS_APART, _PID_RANGES = 300, 100


def main() -> None:
    channel = Channel(int(sys.argv[-1]))
    try:
        try:
            kernel.call("unshare", kernel.NEW_USERS | kernel.NEW_MOUNTS | kernel.NEW_NETWORK)
            channel.send(None)
            channel.receive()  # pycoded has mapped the users
            keeper = _Keeper(channel)
        except OSError as error:
            channel.send((error.errno, error.strerror))
        else:
            channel.send(None)
            keeper.serve()
    finally:
        os._exit(0)


class _Keeper:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._stores: set[str] = set()  # those that are mounted
        self._cache_users: set[int] = set()
        self._forks = 0
        kernel.follow_outer_mounts()
        self._no_network = os.open("/proc/self/ns/net", os.O_RDONLY)
        kernel.call("unshare", kernel.NEW_NETWORK)
        with Descriptor(_socket.socket().detach()) as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no child needs reaping
        gc.freeze()  # a collection in a child would copy every page

    def serve(self) -> None:
        try:
            while True:
                (request, subject), descriptors = self._channel.receive()
                if request == "fork":
                    self._fork(Channel(descriptors[0]), uses_caches=subject)
                elif request == "overlay":
                    self._channel.send(self._overlay(*subject))
                else:
                    hand_out_socket(self._channel, subject)
        except ConnectionError:
            _wait_for(-1)  # each ends its own command, which the keeper's end would kill without warning
            for store in list(self._stores):
                self._unmount(store, syncs=True)

    def _fork(self, control: Channel, *, uses_caches: bool) -> None:
        self._forks += 1
        try:
            pid = kernel.fork_as_first_process()
        except OSError as error:
            control.send(f"cannot make a process: {error.strerror}")
        else:
            if pid == 0:
                self._channel.close()
                os.setsid()
                first.serve(control, self._enter)
            self._cache_users.discard(pid)  # an earlier process may have had its number
            if uses_caches:
                self._cache_users.add(pid)
        control.close()

    def _enter(self, setup: dict[str, Any]) -> Callable[[str], None]:
        """In the first process."""
        if setup["is_offline"]:
            kernel.call("setns", self._no_network, kernel.NEW_NETWORK)
        try:  # Commands share /tmp, where programs name files after their process id.
            with Descriptor(os.open("/proc/sys/kernel/ns_last_pid", os.O_WRONLY)) as last:
                os.write(last, b"%d" % (1 + self._forks % _PID_RANGES * _PIDS_APART))
        except OSError:
            pass
        root = Root(setup["steps"], setup["guarded"])
        limits.drop_capabilities(keeps_file_rights=bool(setup["foreign_folder"]))
        return root.mount_again

    def _overlay(self, caches: dict[str, str], are_idle: bool) -> set[str]:
        """Mount each store over its cache, at `merged` in the store. Return the stores that are mounted.

        An overlay does not notice changes to the real cache, so while no command uses any, all are made anew."""
        if are_idle:
            while self._cache_users:
                _wait_for(self._cache_users.pop())  # it has reported, but holds the mounts until it is gone
            for store in self._stores.intersection(caches):
                self._unmount(store, syncs=False)
        for store in caches.keys() - self._stores:
            try:
                _mount_overlay(caches[store], store)
            except OSError:
                _clear_work(store)
            else:
                self._stores.add(store)
        return self._stores

    def _unmount(self, store: str, *, syncs: bool) -> None:
        self._stores.remove(store)
        try:
            kernel.detach(f"{store}/merged")
            if syncs and os.listdir(f"{store}/upper"):
                with Descriptor(os.open(store, os.O_RDONLY)) as folder:
                    kernel.call("syncfs", folder)
        except OSError:
            return  # the user has removed the store
        _clear_work(store)


def _mount_overlay(cache: str, store: str) -> None:
    with (
        Descriptor(kernel.locate(cache)) as lower,
        Descriptor(kernel.locate(f"{store}/upper")) as upper,
        Descriptor(kernel.locate(f"{store}/work")) as work,
    ):
        # By descriptor, which also spares the quoting of commas and colons.
        layers = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d" % (lower, upper, work)
        options = layers + b",userxattr,index=off,volatile"
        kernel.call("mount", b"overlay", os.fsencode(f"{store}/merged"), b"overlay", 0, options)


def _clear_work(store: str) -> None:
    for remove, name in (
        (os.unlink, f"{UNSYNCED}/volatile/dirty"),
        (os.rmdir, f"{UNSYNCED}/volatile"),
        (os.rmdir, UNSYNCED),
        (os.rmdir, "work/work"),
    ):
        try:  # noqa: SIM105 (contextlib is slow to import)
            remove(f"{store}/{name}")
        except OSError:
            pass


def _wait_for(pid: int) -> None:
    """Until that child is gone, or all of them for -1."""
    try:  # noqa: SIM105
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass
