"""What a command may not do, whatever it can see. Each limit binds the calling thread and all that it starts."""

import ctypes
import errno
import os
import struct

from pycoded.workspace.sandbox.linux.inside import kernel

# They pass over a file's owner and mode, but not over a read-only mount.
FILE_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38

_ABSENT_CALLS = ("io_uring_setup", "io_uring_enter", "io_uring_register", "add_key", "request_key", "keyctl")
# In a user namespace of its own, a command could otherwise shed the mounts that hold folders in place.
_MOUNT_CALLS = (
    *("mount", "umount2", "pivot_root", "move_mount", "mount_setattr"),
    *("open_tree", "open_tree_attr", "fsopen", "fsmount", "fspick"),
)
_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6 and netlink. Others, such as vsock, lead out of a network namespace
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_X32_CALLS = 0x40000000
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in what a filter is given
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x50000, 0x80000000
_SECCOMP_SET_MODE_FILTER = 1
_SECCOMP_KEEP_SPEED = 4  # or kernels before 5.16 turn on a costly mitigation that the command would not have outside

_LANDLOCK_WITH_SOCKETS = 9
_MOVE_BETWEEN_FOLDERS, _REACH_SOCKET = 1 << 13, 1 << 16


def drop_capabilities(*, keeps_file_rights: bool) -> None:
    """From the programs that this thread starts, even as root. It keeps its own, so they cannot trace it."""
    kept = FILE_CAPABILITIES.values() if keeps_file_rights else ()
    for capability in range(64):
        try:
            if capability not in kept:
                kernel.prctl(_PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return  # past the last that this kernel has


def restrict(socket_places: list[str]) -> None:
    kernel.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    if can_guard_sockets():
        _guard_sockets(socket_places)
    program = ctypes.create_string_buffer(_FILTER, len(_FILTER))
    header = struct.pack("HP", len(_FILTER) // 8, ctypes.addressof(program))
    kernel.call("seccomp", _SECCOMP_SET_MODE_FILTER, _SECCOMP_KEEP_SPEED, header)


def can_guard_sockets() -> bool:
    try:
        return kernel.call("landlock_create_ruleset", None, 0, 1) >= _LANDLOCK_WITH_SOCKETS  # 1 asks for the version
    except OSError:
        return False


def _guard_sockets(places: list[str]) -> None:
    """A Unix socket that the command did not make itself can then be reached only in `places`."""
    handled = struct.pack("Q", _REACH_SOCKET | _MOVE_BETWEEN_FOLDERS)  # a ruleset forbids moves unless it names them
    with kernel.Descriptor(kernel.call("landlock_create_ruleset", handled, len(handled), 0)) as rules:
        for path, right in [("/", _MOVE_BETWEEN_FOLDERS), *((place, _REACH_SOCKET) for place in places)]:
            try:
                place = kernel.locate(path)
            except OSError:
                continue  # gone, or a link
            kernel.call("landlock_add_rule", rules, 1, struct.pack("=Qi", right, place), 0)
            os.close(place)
        kernel.call("landlock_restrict_self", rules, 0)


def _instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)


def _return_if(comparison: int, value: int, result: int) -> bytes:
    return _instruction(comparison, value, 0, 1) + _instruction(_RETURN, result)


_FILTER = b"".join(
    [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_IF_EQUAL, _ARCHITECTURES.get(kernel.MACHINE, 0), 1, 0),
        _instruction(_RETURN, _KILL),  # a 32-bit call, whose numbers differ
        _instruction(_LOAD, _NUMBER),
        _return_if(_IF_AT_LEAST, _X32_CALLS, _FAIL | errno.ENOSYS),
        *(_return_if(_IF_EQUAL, kernel.NUMBERS[name], _FAIL | errno.ENOSYS) for name in _ABSENT_CALLS),
        *(_return_if(_IF_EQUAL, kernel.NUMBERS[name], _FAIL | errno.EPERM) for name in _MOUNT_CALLS),
        _instruction(_IF_EQUAL, kernel.NUMBERS["socket"], 1, 0),
        _instruction(_RETURN, _ALLOW),
        _instruction(_LOAD, _FIRST_ARGUMENT),
        *(_return_if(_IF_EQUAL, family, _ALLOW) for family in _FAMILIES),
        _instruction(_RETURN, _FAIL | errno.EAFNOSUPPORT),
    ]
)
