"""Builds a command's root from a layout's steps, and mounts again what falls off it.

A job may be swapping paths meanwhile. So each path is opened once, through no link, and the descriptor is mounted.
"""

import errno
import os
import stat

from pycoded.workspace.sandbox.linux.inside import kernel
from pycoded.workspace.sandbox.linux.inside.kernel import NO_DEVICES, NO_PROGRAMS, NO_SETUID, READ_ONLY, Descriptor

Step = tuple[str, str, str, str, bool]  # as `steps.Step`

_PLAIN = NO_SETUID | NO_DEVICES
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
}


class _Vanished(OSError):
    pass


class Root:
    def __init__(self, steps: list[Step], guarded: list[str]) -> None:
        """Build it, and make it the root of this mount namespace."""
        self._guarded = set(guarded)
        self._steps = {step[1]: step for step in steps}
        self._frames: list[int] = []
        self._pinned: dict[str, int] = {}  # each folder's inode
        self._stand_ins: dict[str, str] = {}  # by path, the name in the attic of what is shown there
        self._attic_size = 0
        # Root owns the machine's devices and the settings in /proc, and needs no capability to change those.
        self._lock_for_root = READ_ONLY if os.getuid() == 0 else 0
        self._top = self._attic = -1
        for step in steps:
            self._take(step)
        for frame in self._frames:
            kernel.set_attributes(frame, READ_ONLY)
            os.close(frame)
        kernel.change_root(self._top)

    def mount_again(self, path: str) -> None:
        """Cover a guarded place that was replaced from outside. The old root is gone by now."""
        try:
            folder = os.path.dirname(path)
            while folder != "/":
                if folder in self._steps and self._steps[folder][0] == "pin":
                    self._pin(folder)
                folder = os.path.dirname(folder)
            with Descriptor(self._target(path)) as target:
                if path in self._stand_ins:
                    mount = self._from_attic(self._stand_ins[path])
                elif self._steps[path][0] == "readable":
                    mount = kernel.copy_mount(target, _PLAIN | READ_ONLY)
                else:
                    mount = self._blank_for(target)
                _attach(mount, target)
        except _Vanished:
            pass

    def _take(self, step: Step) -> None:
        kind, path, source, covers, may_vanish = step
        may_make = not covers
        try:
            if kind == "proc":
                self._add_proc()
            elif kind == "dev":
                self._add_dev()
            elif kind == "pin":
                self._pin(path)
            elif kind == "link":
                self._add_link(path, source)
            elif kind == "hidden":
                with Descriptor(self._target(path)) as target:
                    _attach(self._blank_for(target), target)
            elif kind in ("scratch", "frame"):
                mount = kernel.new_mount("tmpfs", _PLAIN, mode="700" if kind == "scratch" else "755")
                if kind == "frame":
                    self._frames.append(os.dup(mount))
                self._place(mount, path, may_make)
            else:
                self._bind(kind, path, source, may_make)
        except OSError as error:
            if not (may_vanish and isinstance(error, _Vanished)):
                reason = "a link is in its path" if error.errno == errno.ELOOP else error.strerror
                raise OSError(f"cannot mount {path}: {reason}") from None

    def _bind(self, kind: str, path: str, source: str, may_make: bool) -> None:
        attributes = {"readable": _PLAIN | READ_ONLY, "device": NO_SETUID | self._lock_for_root}.get(kind, _PLAIN)
        with Descriptor(_locate(source)) as real:
            if source != path and path in self._guarded:
                self._stand_ins[path] = self._keep_in_attic(kernel.copy_mount(real, attributes))
            self._place(kernel.copy_mount(real, attributes), path, may_make)

    def _place(self, mount: int, path: str, may_make: bool) -> None:
        with Descriptor(mount):
            if path == "/":
                self._top = os.dup(mount)
                target = kernel.locate("/")  # absolute paths still start in the old root, beneath it
            else:
                target = self._made(path, _is_folder(mount)) if may_make else self._target(path)
            with Descriptor(target):
                _attach(os.dup(mount), target)

    def _target(self, path: str) -> int:
        return _locate(path[1:] or ".", self._top)

    def _made(self, path: str, is_folder: bool) -> int:
        try:
            return self._target(path)
        except _Vanished:
            parent, name = os.path.split(path)
        with Descriptor(self._made(parent, True)) as folder:
            _make(name, folder, is_folder)
            return kernel.locate(name, folder)

    def _add_link(self, path: str, source: str) -> None:
        parent, name = os.path.split(path)
        with Descriptor(self._made(parent, True)) as folder:
            try:  # noqa: SIM105 (contextlib is slow to import)
                os.symlink(source, name, dir_fd=folder)
            except FileExistsError:
                pass  # an earlier command made it, in a folder that they share

    def _add_proc(self) -> None:
        """Beneath /proc, where no path leads, lies the attic: mounts that only this process uses."""
        self._attic = kernel.new_mount("tmpfs", _PLAIN)
        self._place(os.dup(self._attic), "/proc", True)
        _make("folder", self._attic, True)
        _make("file", self._attic, False)
        self._place(kernel.new_mount("proc", _PLAIN | NO_PROGRAMS | self._lock_for_root), "/proc", False)

    def _add_dev(self) -> None:
        self._take(("frame", "/dev", "", "", False))
        for name in _DEVICES:
            self._take(("device", f"/dev/{name}", f"/dev/{name}", "", name == "tty"))
        for name, source in _DEVICE_LINKS.items():
            self._add_link(f"/dev/{name}", source)
        self._place(kernel.new_mount("tmpfs", _PLAIN), "/dev/shm", True)
        self._place(kernel.new_mount("devpts", NO_SETUID | NO_PROGRAMS, ptmxmode="666", mode="620"), "/dev/pts", True)

    def _pin(self, path: str) -> None:
        """A folder cannot be renamed while anything is mounted on it, even out of sight. In sight, a mount would
        also keep files from being moved in and out."""
        with Descriptor(self._target(path)) as folder:
            if self._pinned.get(path) != (inode := os.fstat(folder).st_ino) and _is_folder(folder):
                self._pinned[path] = inode
                name = self._keep_in_attic(kernel.copy_mount(folder, _PLAIN | READ_ONLY))
                with Descriptor(kernel.locate(name, self._attic)) as copy:
                    _attach(self._from_attic("folder"), copy)

    def _blank_for(self, target: int) -> int:
        return self._from_attic("folder" if _is_folder(target) else "file")

    def _keep_in_attic(self, mount: int) -> str:
        self._attic_size += 1
        name = str(self._attic_size)
        _make(name, self._attic, _is_folder(mount))
        with Descriptor(kernel.locate(name, self._attic)) as target:
            _attach(mount, target)
        return name

    def _from_attic(self, name: str) -> int:
        with Descriptor(kernel.locate(name, self._attic)) as source:
            return kernel.copy_mount(source, _PLAIN | READ_ONLY)


def _locate(path: str, *folder: int) -> int:
    try:
        return kernel.locate(path, *folder)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise _Vanished(error.errno, "it does not exist") from None


def _attach(mount: int, target: int) -> None:
    """Closes `mount`."""
    try:
        kernel.attach(mount, target)
    except FileNotFoundError as error:
        raise _Vanished(error.errno, "it was removed") from None
    finally:
        os.close(mount)


def _make(name: str, folder: int, is_folder: bool) -> None:
    try:
        if is_folder:
            os.mkdir(name, 0o755, dir_fd=folder)
        else:
            os.mknod(name, stat.S_IFREG | 0o644, dir_fd=folder)
    except FileExistsError:
        pass  # a command that starts at the same time has made it


def _is_folder(descriptor: int) -> bool:
    return stat.S_ISDIR(os.fstat(descriptor).st_mode)
