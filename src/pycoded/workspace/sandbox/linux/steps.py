"""Turns a plan's places into the steps that both Linux rungs take, and into what the first process must know."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pycoded.file_io import remove_tree
from pycoded.workspace.process.reaper import GRACE_SECONDS
from pycoded.workspace.sandbox.linux.inside.keeper import UNSYNCED
from pycoded.workspace.sandbox.plan import Place, Plan

BINDS = ("readable", "writable", "overlaid", "device")


class Step(NamedTuple):
    # A place's kind; or "proc" or "dev"; or "frame", an empty folder that is read-only once its places are in it; or
    # "pin", which keeps a folder from being renamed, since the places in it would move along and free their names.
    kind: str
    path: str
    source: str = ""  # the real path of what is shown; a link's text; an overlay's store
    covers: str = ""  # the real path of its mount point. If none, the folder is ours, and the mount point is made
    may_vanish: bool = False


class RootLayout(NamedTuple):
    steps: Sequence[Step]  # outer places first
    guarded: Sequence[str]  # the places that cover something real
    scratch: Sequence[str]  # the folders whose new entries are dropped


@functools.lru_cache(maxsize=4)
def lay_out(places: tuple[Place, ...]) -> RootLayout:
    visible = _uncovered(places)
    holders = {folder for path in visible for folder in folders_above(path)}
    top = visible.pop("/", None)
    steps = {
        "/": Step(top.kind, "/", top.source or "/") if top else Step("frame", "/"),
        "/proc": Step("proc", "/proc"),
        "/dev": Step("dev", "/dev"),
    }
    pins: set[str] = set()
    ordered, guarded, scratch = list(steps.values()), [], {}
    for path, place in visible.items():
        between = []
        for folder in folders_above(path):
            if outer := steps.get(folder):
                break
            between.append(folder)
        assert outer
        if not (step := _step(place, outer, holds_places=path in holders)):
            continue
        if outer.kind == "writable":
            ordered += [
                Step("pin", folder, "", _real(folder, outer), True)
                for folder in reversed(between)
                if folder not in pins
            ]
            pins.update(between)
        if outer.kind == "scratch":
            scratch.update(dict.fromkeys(between))
        if step.kind == "scratch":
            scratch[path] = None
        if step.covers and step.kind in ("readable", "hidden", "frame", "scratch"):
            guarded.append(path)
        steps[path] = step
        ordered.append(step)
    return RootLayout(ordered, guarded, list(scratch))


def folders_above(path: str) -> Iterator[str]:
    """Innermost first."""
    while path != "/":
        path = path.rpartition("/")[0] or "/"
        yield path


def _uncovered(places: Sequence[Place]) -> dict[str, Place]:
    """Without those that a later place covers, so that each comes after all that it lies in."""
    kept: dict[str, Place] = {}
    for place in reversed(places):
        path = place.path
        if path != os.path.normpath(path) or not path.startswith("/") or path.startswith("//"):
            raise ValueError(f"{path} is not a plain absolute path")
        if path not in kept and path != "/dev" and not any(folder in kept for folder in folders_above(path)):
            kept[path] = place
    return {path: place for path, place in reversed(kept.items()) if not f"{path}/".startswith("/proc/")}


def _step(place: Place, outer: Step, *, holds_places: bool) -> Step | None:
    """None if the place would change nothing."""
    kind, path = place.kind, place.path
    is_in_real = outer.kind in BINDS
    may_make = not is_in_real or (outer.kind != "readable" and outer.source != outer.path)
    may_vanish = is_in_real or outer.may_vanish
    if kind == "hidden":
        if not is_in_real:
            return None
        return Step("frame" if holds_places else kind, path, "", _real(path, outer), True)
    if kind == "link" and not may_make:
        return None
    source = place.source or path
    if kind == outer.kind == "readable" and source == _real(path, outer):
        return None
    return Step(kind, path, source, "" if may_make else _real(path, outer), may_vanish)


def _real(path: str, outer: Step) -> str:
    """Where the user has what `outer` shows at `path`."""
    if outer.kind == "overlaid" or outer.source == outer.path:
        return path
    return os.path.join(outer.source, os.path.relpath(path, outer.path))


def with_caches(steps: Iterable[Step], folders: Mapping[str, str]) -> list[Step]:
    """Show a plain folder in place of each overlay whose store is in `folders`."""
    return [
        step._replace(kind="writable", source=folders[step.source])
        if step.kind == "overlaid" and step.source in folders
        else step
        for step in steps
    ]


def prepare_layers(store: str, *, is_first_use: bool) -> None:
    """Make an overlay's folders. At a store's first use in a run, drop what a crash may have left half written."""
    if is_first_use:
        with contextlib.suppress(OSError):
            os.chmod(f"{store}/work/work", 0o700)  # the kernel makes it with no rights at all
        if os.path.exists(f"{store}/{UNSYNCED}"):
            remove_tree(f"{store}/upper")
            remove_tree(f"{store}/work")
    for name in ("upper", "work", "merged"):
        os.makedirs(f"{store}/{name}", exist_ok=True)


def plain_cache(store: str) -> str:
    """For where there can be no overlay."""
    os.makedirs(folder := f"{store}/plain", exist_ok=True)
    return folder


def setup_for(plan: Plan, layout: RootLayout) -> dict[str, Any]:
    """What the first process needs on either rung."""
    return {
        "guarded": layout.guarded,
        "scratch": layout.scratch,
        "sockets": [] if plan.is_offline else list(_socket_places(layout.steps)),
        "grace": GRACE_SECONDS,
        "is_offline": plan.is_offline,
        "foreign_folder": _foreign_folder(plan, layout),
    }


def _socket_places(steps: Sequence[Step]) -> Iterator[str]:
    """Where a command may reach the Unix socket of another: in the run's own folders, and one that was granted."""
    holders = {path for step in steps if step.kind in BINDS for path in (step.path, *folders_above(step.path))}
    for step in steps:
        with contextlib.suppress(OSError):
            if step.kind == "writable" and step.source != step.path:
                if any(path.startswith(f"{step.path}/") for path in holders):  # a rule would cover the project too
                    yield from {os.path.join(step.path, name) for name in os.listdir(step.source)} - holders
                else:
                    yield step.path
            elif step.kind in ("writable", "device") and stat.S_ISSOCK(os.lstat(step.source).st_mode):
                yield step.path


def _foreign_folder(plan: Plan, layout: RootLayout) -> str:
    """A folder of another user's in which root is to work, as in many containers, or "". That takes capabilities."""
    if os.getuid() != 0:
        return ""
    for path in (plan.folder, *(step.source for step in layout.steps if step.kind == "writable")):
        with contextlib.suppress(OSError):
            if stat.S_ISDIR((found := os.lstat(path)).st_mode) and found.st_uid != 0:
                return path
    return ""
