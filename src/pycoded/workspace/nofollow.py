"""The file system, for real paths in folders that commands can write. No link is followed in any part of a path.

A background job can put a link in a folder's place just after a path was checked. So each function here opens the
folder above in one step that refuses links, and acts relative to that descriptor. Where a link stands in a folder's
place it raises NotADirectoryError, as it would for a file.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BufferedReader
from pathlib import Path

from pycoded import file_io

Location = str | bytes | Path  # absolute

READING = os.O_RDONLY | os.O_NONBLOCK  # a pipe may have taken a file's place
LISTING = os.O_RDONLY | os.O_DIRECTORY
_PASSING = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_OPENAT2, _AT_FDCWD, _RESOLVE_NO_SYMLINKS = 437, -100, 4  # Linux 5.6 and later
_DARWIN_WITH_NOFOLLOW_ANY = 20  # macOS 11; earlier ones ignore the flag


def descriptor(location: Location, flags: int) -> int:
    """Open what is already there."""
    path = os.fsencode(location)
    if (opened := _opener()(path, flags)) >= 0:
        return opened
    # Slower, but any system can do it, and its errors tell a link on the way from one at the end.
    with _naming(location):
        return _open_by_steps(path, flags)


@cache
def _opener() -> Callable[[bytes, int], int]:
    """Has the kernel refuse every link in a single call. It gives -1 for any failure, or if the kernel cannot."""
    if sys.platform == "linux":
        return _linux_opener()
    no_links = getattr(os, "O_NOFOLLOW_ANY", 0)
    is_obeyed = no_links and int(os.uname().release.partition(".")[0]) >= _DARWIN_WITH_NOFOLLOW_ANY

    def open_on_macos(path: bytes, flags: int) -> int:
        with suppress(OSError):
            return os.open(path, flags | no_links) if is_obeyed else -1
        return -1

    return open_on_macos


def _linux_opener() -> Callable[[bytes, int], int]:
    import ctypes
    import struct

    syscall = ctypes.CDLL(None).syscall

    @cache
    def how(flags: int) -> bytes:
        return struct.pack("3Q", flags | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)

    number, start, size = map(ctypes.c_long, (_OPENAT2, _AT_FDCWD, len(how(0))))
    # C would end the path at a NUL, and so open another file.
    return lambda path, flags: -1 if 0 in path else syscall(number, start, path, how(flags), size)


def _open_by_steps(path: bytes, flags: int) -> int:
    *folders, name = [part for part in path.split(b"/") if part] or [b"."]
    opened = os.open("/" if path.startswith(b"/") else ".", _PASSING)
    for part, wanted in (*((folder, _PASSING) for folder in folders), (name, flags)):
        above = opened
        try:
            opened = os.open(part, wanted | os.O_NOFOLLOW, dir_fd=above)
        except OSError as error:
            if error.errno == errno.ELOOP and wanted & os.O_DIRECTORY:
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)) from None
            raise
        finally:
            os.close(above)
    return opened


@contextmanager
def _naming(location: Location) -> Iterator[None]:
    """An error of a call relative to a descriptor would name only the last part."""
    try:
        yield
    except OSError as error:
        error.filename = os.fsdecode(location)
        raise


@contextmanager
def opened(location: Location, flags: int) -> Iterator[int]:
    held = descriptor(location, flags)
    try:
        yield held
    finally:
        os.close(held)


@contextmanager
def _entry(location: Location) -> Iterator[tuple[int, str]]:
    """The folder above, and the name in it."""
    folder, name = _split(location)
    with _naming(location), opened(folder, _PASSING) as above:
        yield above, name


def _split(location: Location) -> tuple[str, str]:
    folder, _, name = os.fsdecode(location).rstrip("/").rpartition("/")
    return folder or "/", name or "."


def lstat(location: Location) -> os.stat_result:
    """Without `_entry`, which would triple the cost of the call that is made most."""
    folder, name = _split(location)
    above = descriptor(folder, _PASSING)
    try:
        return os.lstat(name, dir_fd=above)
    except OSError as error:
        error.filename = os.fsdecode(location)
        raise
    finally:
        os.close(above)


def readlink(location: Location) -> bytes:
    with _entry(location) as (folder, name):
        return os.readlink(os.fsencode(name), dir_fd=folder)


def is_writable(location: Location) -> bool:
    with _entry(location) as (folder, name):
        return os.access(name, os.W_OK, dir_fd=folder)


@contextmanager
def scandir(location: Location) -> Iterator[Iterator[os.DirEntry[str]]]:
    """An entry's `path` is only its name."""
    folder = descriptor(location, LISTING)
    try:
        with os.scandir(folder) as entries:
            yield entries
    finally:
        os.close(folder)


def listdir(location: Location) -> list[str]:
    with opened(location, LISTING) as folder:
        return os.listdir(folder)


def open_regular(location: Location) -> BufferedReader:
    """For reading. Anything else is refused unopened, or unread if it has only just taken the file's place."""
    if stat.S_ISREG(lstat(location).st_mode):
        held = descriptor(location, READING)
        if stat.S_ISREG(os.fstat(held).st_mode):
            return open(held, "rb")
        os.close(held)
    raise OSError(errno.EINVAL, "it is not a regular file", os.fsdecode(location))


def read_start(location: Location, max_bytes: int) -> bytes:
    """Empty unless it is a regular file that can be read."""
    with suppress(OSError), open_regular(location) as file:
        return file.read(max_bytes)
    return b""


def write_new(location: Location, pieces: Iterable[bytes], mode: int | None = None) -> None:
    with _entry(location) as (folder, name):
        file_io.write_new(Path(name), pieces, mode, dir_fd=folder)


def write_atomically(location: Location, content: bytes, mode: int | None = None) -> None:
    with _entry(location) as (folder, name):
        file_io.write_atomically(Path(name), content, mode, dir_fd=folder)


def symlink(target: str | bytes, location: Location) -> None:
    with _entry(location) as (folder, name):
        os.symlink(target, name, dir_fd=folder)


def makedirs(location: Path, mode: int = 0o777) -> None:
    """It may be there already. Only the last folder gets `mode`."""
    missing, reached = [], location
    while True:
        try:
            os.close(descriptor(reached, _PASSING))
            break
        except FileNotFoundError:
            missing.append(reached)
            reached = reached.parent
    for each in reversed(missing):
        with suppress(FileExistsError), _entry(each) as (folder, name):
            os.mkdir(name, mode if each == location else 0o777, dir_fd=folder)


def chmod_folder(location: Location, mode: int) -> None:
    try:
        with opened(location, LISTING) as folder:
            os.fchmod(folder, mode)
    except PermissionError as refusal:  # it may be closed even to its owner
        try:
            with _entry(location) as (above, name):
                os.chmod(name, mode, dir_fd=above, follow_symlinks=False)
        except (NotImplementedError, ValueError):  # Python's answers for a link, and for glibc before 2.32
            raise refusal from None


def unlink(location: Location) -> None:
    with _entry(location) as (folder, name):
        os.unlink(name, dir_fd=folder)


def rmdir(location: Location) -> None:
    with _entry(location) as (folder, name):
        os.rmdir(name, dir_fd=folder)


def replace(source: Location, destination: Location) -> None:
    with _entry(source) as (old_folder, old_name), _entry(destination) as (new_folder, new_name):
        os.replace(old_name, new_name, src_dir_fd=old_folder, dst_dir_fd=new_folder)


def move(source: Path, destination: Path) -> None:
    """A file, a link or a whole folder, also to another disk."""
    try:
        replace(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, destination)
        with _entry(source) as (folder, name):
            (shutil.rmtree if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode) else os.unlink)(name, dir_fd=folder)


def _copy(source: Path, destination: Path) -> None:
    mode = lstat(source).st_mode
    if stat.S_ISLNK(mode):
        symlink(readlink(source), destination)
    elif stat.S_ISDIR(mode):
        makedirs(destination, 0o700)
        for name in listdir(source):
            _copy(source / name, destination / name)
        chmod_folder(destination, stat.S_IMODE(mode))
    elif stat.S_ISREG(mode):  # a pipe or a socket cannot be copied, and holds nothing
        with open_regular(source) as file:
            write_new(destination, iter(file.read1, b""), stat.S_IMODE(mode))
