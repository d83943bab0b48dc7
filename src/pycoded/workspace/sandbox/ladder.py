"""Finds the best way that this machine has to confine a command, or says why it has none."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pycoded.workspace.sandbox.plan import NoSandbox, Place, Plan, Rung

if TYPE_CHECKING:
    from pycoded.workspace.sandbox.network.network import Network

RUNGS = {"linux": ("namespaces", "bubblewrap"), "darwin": ("seatbelt",)}  # best first
Find = Callable[[str], str | None]

_PROBE_FOLDERS = ("/usr", "/bin", "/lib", "/lib64", "/etc", "/nix", "/gnu")
_INSTALL = "install bubblewrap"
_CONTAINER_OPTIONS = " ".join(f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))
_APPARMOR_STEPS = (
    "sudo apt install bubblewrap apparmor-profiles && "
    "sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)


class _NotInstalled(OSError):
    pass


def find_rung(wanted: str, network: "Network", folder: Path, find: Find) -> Rung:
    """The rung named `wanted`, or for "" the best that runs a real command. `folder` is private to this run."""
    names = RUNGS.get(sys.platform, ())
    if not names:
        raise NoSandbox(f"There is no sandbox for {sys.platform}; pycoded has one on Linux, WSL 2 and macOS.")
    if wanted and wanted not in names:
        raise NoSandbox(f"There is no sandbox called {wanted!r} on this system; choose {' or '.join(names)}.")
    if sys.platform == "darwin":
        from pycoded.workspace.sandbox.macos.seatbelt import Seatbelt

        return Seatbelt(network, folder)
    from pycoded.workspace.sandbox.linux.inside.kernel import MACHINE, MACHINES

    if MACHINE not in MACHINES or sys.maxsize < 2**32:
        raise NoSandbox(f"The sandbox needs a 64-bit Python on x86-64 or arm64, and this is {MACHINE}.")
    failures = {}
    for name in [wanted] if wanted else names:
        try:
            with contextlib.ExitStack() as on_failure:
                rung = _open(name, network, folder, find)
                on_failure.callback(rung.close)
                _probe(rung)
                on_failure.pop_all()
                return rung
        except OSError as error:
            failures[name] = error
    raise NoSandbox(explain(failures, Path("/")))


def _open(name: str, network: "Network", folder: Path, find: Find) -> Rung:
    if name == "namespaces":
        from pycoded.workspace.sandbox.linux.namespaces import Namespaces

        return Namespaces(network.attach)
    if not (program := find("bwrap")):
        raise _NotInstalled("it is not installed")
    from pycoded.workspace.sandbox.linux.bubblewrap import Bubblewrap

    return Bubblewrap(program, network.attach, folder)


def system_places() -> list[Place]:
    """Enough to run a shell."""
    return [
        Place("link", path, os.readlink(path)) if os.path.islink(path) else Place("readable", path)
        for path in _PROBE_FOLDERS
        if os.path.exists(path)
    ]


def _probe(rung: Rung) -> None:
    """Only a real command tells: Ubuntu lets a namespace be made, and refuses the later steps."""
    process = rung.start(Plan(system_places(), "/", {}, is_offline=True), ["/bin/sh", "-c", ":"], merged=True)
    assert process.stdout
    with process.stdout:
        output = process.stdout.read().decode(errors="replace")
    if exit_code := process.wait():
        raise OSError(f"a trial command ended with {exit_code}: {output}")


def explain(failures: dict[str, OSError], root: Path) -> str:
    """One line on why these rungs failed on the system at `root`, and how to get one."""

    def setting(name: str) -> str:
        try:
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        except OSError:
            return ""

    lacks_bubblewrap = isinstance(failures.get("bubblewrap"), _NotInstalled)
    if lacks_bubblewrap and len(failures) == 1:
        return f"bwrap is not on the PATH; {_INSTALL}, or unset PYCODED_SANDBOX."
    if setting("kernel.osrelease").endswith("-Microsoft"):
        return "WSL 1 has no namespaces; convert this distribution with `wsl --set-version NAME 2`."
    for name, value in (("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)):
        if setting(name) == "0":
            return f"User namespaces are turned off; turn them on with `sudo sysctl -w {name}={value}`."
    reasons = " ".join("; ".join(f"{name}: {error.strerror or error}" for name, error in failures.items()).split())
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        return (
            f"This container allows no sandbox ({reasons}); rely on the container and pass --no-sandbox, or start it "
            f"with `{_CONTAINER_OPTIONS}`."
        )
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        has_profile = (root / "etc/apparmor.d/bwrap-userns-restrict").exists()  # Ubuntu ships it since 25.04
        steps = "sudo apt install bubblewrap" if has_profile and lacks_bubblewrap else _APPARMOR_STEPS
        return f"AppArmor restricts user namespaces; allow them to bubblewrap with `{steps}`."
    advice = f", or {_INSTALL}" if lacks_bubblewrap else ""
    return f"No sandbox could be started ({reasons}); use Linux 5.12 or later with user namespaces{advice}."
