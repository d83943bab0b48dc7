"""What a command may touch, as plain data, and what a launcher must offer to enforce it."""

import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from pycoded.errors import PycodedError
from pycoded.workspace.paths.skill_folders import SkillFolder
from pycoded.workspace.process.shell import Process


class NoSandbox(PycodedError):
    """This machine cannot confine a command. The text is one line: why, and how to get a sandbox."""


class Access(NamedTuple):
    """How one command differs from the default, in which it may change the project and nothing else."""

    is_outside: bool = False  # no sandbox at all, so the other fields mean nothing
    only_reads: bool = False  # the project is read-only
    # For a command known only to read, the absolute paths of all the files whose content it can print, if its words
    # tell. The project then needs no survey.
    named: tuple[str, ...] | None = None
    is_offline: bool = False  # it is known to need no network, not even a loopback
    has_caches: bool = True  # while anything has them, commands do not see what the real caches gain
    writes_git: bool = False  # the git directory is writable, apart from its hooks and config
    sees_secrets: bool = False  # the project's untracked secret files are not hidden
    readable: tuple[str, ...] = ()  # granted: a folder or file outside, or a secret file. Absolute and real
    writable: tuple[str, ...] = ()  # granted: the same, a device or a locked file
    ports: tuple[int, ...] = ()  # granted: services on the real loopback
    kept_output: str = ""  # the folder with this project's long output, if the command may read it
    skills: tuple[SkillFolder, ...] = ()  # those of the user's own that it may read


Kind = Literal[
    "readable",  # also how something inside a writable folder is locked
    "writable",
    "overlaid",  # a cache: its content is there, and writes go to `source`, never to the real folder
    "hidden",  # there, but empty and read-only
    "scratch",  # empty and writable, and thrown away with the command
    "link",  # a symbolic link to `source`
    "device",
]


class Place(NamedTuple):
    kind: Kind
    path: str  # absolute, with no link in it
    source: str = ""  # for a readable or writable place, what is shown at `path` if not itself. No link in it
    why: str = ""  # for the model and the user, if a command fails over it


class Plan(NamedTuple):
    """Only `places` exist, beside a private /proc and a minimal /dev. A later place covers an earlier one."""

    places: Sequence[Place]
    folder: str  # where the command starts
    env: Mapping[str, str]
    is_offline: bool = False


class Loopback(Protocol):
    """A private network that commands run in."""

    def socket(self, family: int) -> socket.socket:
        """A TCP socket that belongs to that network, whoever uses it."""


Attach = Callable[[Loopback], Callable[[], None]]  # `Network.attach`


class Confined(Process, Protocol):
    dropped: Sequence[str]  # once it has ended: what it wrote at the top of scratch places, as absolute paths
    # These two tell a job's ports from those of other commands.
    pid: int  # as pycoded sees it, of a process inside from which all of the command's descend, and no other's
    loopback: Loopback | None  # the one that it runs in, as given to `Network.attach`; None if it has no private one


class Rung(Protocol):
    """One way to enforce a plan."""

    name: str

    def start(self, plan: Plan, arguments: Sequence[str], *, merged: bool, stdin: int | None = None) -> Confined:
        """From any thread. If any part of the plan cannot be set up, the command does not run: OSError.

        With no `stdin` descriptor, its input is empty.
        """

    def close(self) -> None: ...
