"""A plan in the profile language of macOS's sandbox-exec. Nothing here touches the disk.

The last rule that matches wins, but only among rules for the same operation: `file-read-data` outranks `file-read*`
wherever it stands. So every place is described with the same few operations.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from pycoded.workspace.sandbox.plan import Place
from pycoded.workspace.sandbox.planning.layout import Layout, upwards

_READ, _WRITE = "file-read*", "file-write* file-link"  # through a new hard link, a locked file would be writable

# No service that acts for its caller is listed: not launchd, Launch Services, the keychain, the pasteboard, DNS, or
# trustd, which fetches addresses that a certificate names.
_BASE = r"""(version 1)
(deny default)
(deny process-info* file-link)
(deny system-fcntl (fcntl-command 80 110))
(deny mach-lookup (xpc-service-name-prefix ""))
(allow process-fork process-exec file-map-executable ipc-posix-sem pseudo-tty)
(allow process-info* signal (target same-sandbox))
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center"))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name-prefix "sysctl.proc_") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "kern.ipc.somaxconn") (sysctl-name "vm.loadavg"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow system-socket (socket-domain AF_UNIX))
(allow file-read*
  (literal "/") (literal "/dev") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/autofs_nowait")
  (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr")
  (subpath "/System/Volumes/Preboot/Cryptexes") (subpath "/private/var/db/dyld"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""


class Profile(NamedTuple):
    text: str
    parameters: Mapping[str, str]  # every path of the plan is one, so that no file name can be read as a rule


def build_profile(
    places: Sequence[Place], stand_ins: Mapping[Place, str], closed_ports: Collection[int] | None
) -> Profile:
    """`stand_ins` has the file or folder that commands use instead of a place, since nothing can be mounted.

    The loopback is open but for `closed_ports`. With None, there is no network at all.
    """
    names: dict[str, str] = {}

    def parameter(path: str) -> str:
        return f'(param "{names.setdefault(path, f"PATH_{len(names)}")}")'

    # Stand-ins come last, as they lie in pycoded's own folders, which the plan hides.
    own = [Place("readable" if place.kind == "readable" else "writable", path) for place, path in stand_ins.items()]
    ruled = [*(_as_enforced(place, place in stand_ins) for place in places), *own]
    rules = [_BASE]
    for place in ruled:
        rules += _place_rules(place.kind, f"(subpath {parameter(place.path)})")
    for place in own:
        if place.kind == "writable":  # elsewhere, a socket may be that of a program outside
            rules.append(f"(allow network-outbound (remote unix-socket (subpath {parameter(place.path)})))")
    shown = [place.path for place in ruled if place.kind != "hidden"]
    on_the_way = {step for path in shown for step in upwards(path)}
    rules += (f"(allow file-read-metadata (literal {parameter(path)}))" for path in sorted(on_the_way))
    pinned = {*_above_guarded(ruled), *(place.path for place in own)}
    rules += (f"(deny file-write-unlink (literal {parameter(path)}))" for path in sorted(pinned))
    if closed_ports is not None:
        rules.append('(allow network-bind network-inbound (local tcp "localhost:*"))')
        rules.append('(allow network-outbound (remote tcp "localhost:*"))')
        rules += (f'(deny network-outbound (remote tcp "localhost:{port:d}"))' for port in sorted(closed_ports))
    return Profile("\n".join(rules), {name: path for path, name in names.items()})


def _as_enforced(place: Place, has_stand_in: bool) -> Place:
    if place.kind == "overlaid":
        return Place("readable", place.path)
    return Place("hidden", place.path) if has_stand_in else place


def _place_rules(kind: str, within: str) -> Iterator[str]:
    if kind == "link":
        return
    may_write = kind in ("writable", "device")
    yield f"({'deny' if kind == 'hidden' else 'allow'} {_READ} {within})"
    yield f"({'allow' if may_write else 'deny'} {_WRITE} {within})"
    if kind == "writable":
        yield f"(allow network-bind network-inbound (local unix-socket {within}))"
    if kind == "device":
        yield f"(allow file-ioctl {within})"


def _above_guarded(places: Sequence[Place]) -> Iterator[str]:
    """Rules go by path, so renaming one of these folders would carry a locked or hidden file out of its rule."""
    layout = Layout({place.path: place for place in places if place.kind != "link"})
    for place in layout.by_path.values():
        for folder in upwards(place.path) if place.kind in ("readable", "hidden") else ():
            if (around := layout.at(folder)) and around.kind == "writable":
                yield folder
