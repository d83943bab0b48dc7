"""The one list of the project's files: which are source, which are data, and which can be rebuilt.

Source is what git tracks, wherever it lies, and whatever is not ignored. What is in an ignored build, cache or
dependency folder is rebuildable. Any other ignored file is data. Whether a file is a secret is for `secrets.py`.
"""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple

from pycoded.settings.config import user_directory
from pycoded.workspace import nofollow
from pycoded.workspace.disk import (
    MAX_SMALL_FILE_BYTES,
    is_in_any,
    is_within,
    parents_of_all,
    read_small,
    repository_top,
    with_parents,
)
from pycoded.workspace.git.commands import Git
from pycoded.workspace.git.repository import Index, Repository
from pycoded.workspace.paths.bounds import Bounds, leaves_root
from pycoded.workspace.search.globs import Ignores

Category = Literal["source", "data", "rebuildable"]

# Only tools use these names, so outside a repository they need no ignore rule.
TOOL_FOLDERS = frozenset(
    {"node_modules", "bower_components", ".venv", ".bundle", ".tox", ".nox", ".eggs", ".gradle", ".dart_tool"}
    | {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".yardoc", ".pnpm-store"}
    | {".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular", ".stack-work", ".zig-cache"}
)
# People also keep their own work under these names, so they count only where a rule ignores that very folder.
OUTPUT_FOLDERS = frozenset(
    {"build", "_build", ".build", "dist", "dist-newstyle", "target", "obj", "zig-out", "DerivedData", "_site"}
    | {"Pods", "coverage", "htmlcov", ".nyc_output", ".cache", ".terraform", ".direnv"}
)
# These hold dependencies only beside their package manager's file.
_MANIFESTS = {"vendor": ("go.mod", "composer.json", "Gemfile"), "deps": ("mix.exs", "rebar.config")}
_ANY_NAME = "\x01"  # a rule that matches this ignores all that a folder holds
_OUTPUT_SUFFIXES = (".egg-info", ".pyc", ".o", ".class", ".tsbuildinfo", ".coverage", ".eslintcache", ".DS_Store")
_FOR_TOOLS = frozenset({*TOOL_FOLDERS, *OUTPUT_FOLDERS, *_MANIFESTS, ".git", "venv", "out", "tmp", "log", "logs"})
_BULK_ENDINGS = (".lock", ".lockb", "-lock.json", "-lock.yaml", "go.sum", *_OUTPUT_SUFFIXES)
_FOR_TOOLS_ENDINGS = (*_BULK_ENDINGS, ".min.js", ".min.css", ".bundle.js", ".map", ".log")
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")  # tools put one in a folder that they can make again
# Writing one of these is enough to have a program started, or a tool added.
POWERFUL_NAMES = frozenset(
    {".mcp.json", ".ruby_coded", ".rubycoded", ".agents", ".claude", ".codex", ".cursor", ".gemini"}
    | {".vscode", ".zed", ".devcontainer", ".nvim.lua", ".exrc", ".dir-locals.el", ".gdbinit"}
    | {".husky", ".githooks", ".pre-commit-config.yaml", ".lefthook", ".lefthook-local"}
    | {f"{dot}lefthook{local}.{kind}" for dot in ("", ".") for local in ("", "-local") for kind in ("yml", "yaml")}
    | {".envrc", ".direnv", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"}
    | {".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile", ".profile", ".gitconfig", ".ssh"}
)


def starts_programs(path: str) -> bool:
    """`path` is relative to the root."""
    return not POWERFUL_NAMES.isdisjoint(path.lower().split("/"))


def is_for_tools(path: str) -> bool:
    """Whether its name says that builds, package managers or git make and read it, whether or not it is tracked."""
    return path.endswith(_FOR_TOOLS_ENDINGS) or not _FOR_TOOLS.isdisjoint(path.split("/"))


def is_only_bulk(path: str) -> bool:
    """A lock file or a compiler's output, which people deny for its size, and which most searches and diffs pass."""
    return path.endswith(_BULK_ENDINGS)


class Area(NamedTuple):
    """A folder, with all that decides the category of what it holds."""

    prefix: str  # from the root: empty, or ending in a slash. In an added folder it starts with `../`
    inner: str  # the same from the top of its repository, which is how rules and the index name it
    rules: Ignores
    repository: Repository | None
    tracked: Index
    ignored_depth: int = 0  # 1 in an ignored folder, 2 in a folder inside that, and so on
    is_tool_made: bool = False  # by its own name, or a marker in it
    is_cache: bool = False  # what is ignored in it is rebuildable
    needs_no_rule: bool = False  # what is untracked in it is rebuildable, ignored or not

    @property
    def category(self) -> Category:
        """Of the folder as a whole: source if any file in it may be."""
        if not (self.ignored_depth or self.needs_no_rule) or self.tracked.tracks_within(self.inner[:-1]):
            return "source"
        return "rebuildable" if self.is_cache else "data"

    def category_of(self, name: str) -> Category:
        """For a file or a link in this folder."""
        path = self.inner + name
        if not (self.ignored_depth or self.needs_no_rule or self.rules.match(path, False)) or self.tracked.tracks(path):
            return "source"
        return "rebuildable" if self.is_cache or name.endswith(_OUTPUT_SUFFIXES) else "data"

    @property
    def ignores_all(self) -> bool:
        return bool(self.ignored_depth) or self.rules.match(self.inner + _ANY_NAME, False)

    def with_rules(self, gitignore: bytes) -> "Area":
        """Add the folder's own `.gitignore`."""
        return self._replace(rules=self.rules.with_file(self.inner, gitignore))


class Inventory:
    def __init__(self, root: Path, git: Git, added: Sequence[Path] = ()) -> None:
        self.root = root
        self.bounds = Bounds(root, added)
        self._location = os.path.join(root, "")
        self._git = git
        self._repositories: dict[Path, Repository] = {}
        self._own_folders = {os.path.realpath(user_directory() / name) for name in ("", "checkpoints")}

    def top(self, folder: str = "") -> Area:
        """The root, or the added folder of that name, under the rules that reach it from outside."""
        location, prefix = Path(self._located(folder)), os.path.join(folder, "")
        outside = Area(prefix, "", _rules_in(self.root / self._git.user_excludes), None, _NO_INDEX)
        if not (top := repository_top(location)):
            return outside
        area, is_disowned = self._repository_area(prefix, self.repository(top)), False
        for name in location.relative_to(top).parts:
            area = area.with_rules(read_small(top / area.inner / ".gitignore"))
            is_disowned |= area.rules.match(area.inner + name, True)
            area = area._replace(inner=f"{area.inner}{name}/")
        # The rules of a repository that ignores the whole project would hide all of it.
        return outside._replace(inner=area.inner, tracked=area.tracked) if is_disowned else area

    def below(self, parent: Area, name: str) -> Area:
        """A folder in `parent`, without its own rules."""
        location = self._located(parent.prefix + name)
        is_ignored = parent.ignored_depth or parent.rules.match(parent.inner + name, True)
        area = parent._replace(
            prefix=f"{parent.prefix}{name}/",
            inner=f"{parent.inner}{name}/",
            ignored_depth=parent.ignored_depth + 1 if is_ignored else 0,
            is_tool_made=name in TOOL_FOLDERS or any(_exists(f"{location}/{marker}") for marker in MARKERS),
        )
        if not parent.is_cache:
            area = self._as_cache(parent, area, name)
        if _exists(f"{location}/.git") and area.category != "rebuildable":
            repository = self.repository(Path(location))
            if not (is_ignored and _is_worktree_of(repository, parent.repository)):  # or scans would find all twice
                return self._repository_area(area.prefix, repository)
        return area

    def as_new(self, area: Area, *, was_ignored: bool) -> Area:
        """A folder that a command has just made. Its marker counts only if more than that says that it is a tool's."""
        name = os.path.basename(area.prefix[:-1])
        if not area.is_tool_made or was_ignored or name in TOOL_FOLDERS or name in OUTPUT_FOLDERS:
            return area
        location = self._located(area.prefix[:-1])
        is_venv = _exists(f"{location}/pyvenv.cfg") and os.path.lexists(f"{location}/bin/python")
        if is_venv or (name.startswith(".") and area.is_cache):
            return area
        return area._replace(is_tool_made=False, is_cache=False, needs_no_rule=False)

    def enter(self, area: Area) -> Area:
        return area.with_rules(nofollow.read_start(self.root / area.prefix / ".gitignore", MAX_SMALL_FILE_BYTES))

    def area_of(self, folder: str) -> Area:
        """Any folder, with its own rules. The root is ""."""
        return self.enter(self.reach(folder, self.enter))

    def reach(self, folder: str, enter: Callable[[Area], Area]) -> Area:
        """Any folder, without its own rules. `enter` adds those of each folder on the way to it."""
        top = self.bounds.top_of(folder)
        area = self.top(folder if top is None else top)
        for name in filter(None, folder[len(area.prefix) :].split("/")):
            area = self.below(enter(area), name)
        return area

    def is_installed(self, folder: str) -> bool:
        """Whether a folder is, or lies in, one that holds dependencies or what a tool made, tracked or not."""
        for each in with_parents(folder):
            above, name = os.path.split(location := self._located(each))
            signs = [f"{location}/{marker}" for marker in MARKERS]
            signs += (f"{above}/{manifest}" for manifest in _MANIFESTS.get(name, ()))
            if name in TOOL_FOLDERS or name in (".git", "site-packages") or any(map(_exists, signs)):
                return True
            if (name in OUTPUT_FOLDERS or name in _MANIFESTS) and self.reach(each, self.enter).category != "source":
                return True
        return False

    def starts_programs(self, path: str) -> bool:
        """By its name, or as one of the hooks that git is set to take from the project."""
        return starts_programs(path) or (bool(self._hooks) and is_within(path, self._hooks))

    def linked_to_programs(self, paths: Collection[str]) -> set[str]:
        """Those to which a link that starts programs leads: a tracked one, or any at the top or on the way to them."""
        folders = (each for each in parents_of_all(paths) if self.bounds.top_of(each) is not None)
        links = [link for folder in {"", *folders} for link in _powerful_links(self._located(folder))]
        for top in filter(None, map(repository_top, (self.root, *self.bounds.added))):
            links += (f"{top}/{path}" for path in self.repository(top).index().links if starts_programs(path))
        targets = set(filter(None, (self.bounds.name_of(os.path.realpath(link)) for link in links)))
        return {path for path in paths if is_in_any(path, targets)}

    @cached_property
    def _hooks(self) -> str:
        top = repository_top(self.root)
        setting = self._git.setting("core.hooksPath", Event(), "--path") if top else ""
        return (top and setting and self.bounds.name_of(os.path.realpath(top / setting))) or ""

    def repository(self, top: Path) -> Repository:
        return self._repositories.setdefault(top, Repository(top, self._git))

    def _located(self, path: str) -> str:
        return os.path.normpath(self.root / path) if leaves_root(path) else self._location + path

    def _as_cache(self, parent: Area, area: Area, name: str) -> Area:
        """`area`, marked as a cache if it is a build, cache or dependency folder."""
        above = os.path.join(self._located(parent.prefix), "")
        is_installed = area.is_tool_made or any(_exists(above + manifest) for manifest in _MANIFESTS.get(name, ()))
        if name == "__pycache__" or above + name in self._own_folders or (is_installed and not parent.repository):
            return area._replace(is_cache=True, needs_no_rule=True)
        # In ignored data, such as uploads, a folder called `build` is only more data.
        is_output = (name in OUTPUT_FOLDERS or name.endswith(_OUTPUT_SUFFIXES)) and not parent.ignores_all
        if not ((is_installed or is_output) and self.enter(area).ignores_all):
            return area
        # A tool's folder often ignores itself, with a `.gitignore` of its own.
        return area._replace(is_cache=True, needs_no_rule=area.is_tool_made)

    def _repository_area(self, prefix: str, repository: Repository) -> Area:
        rules = _rules_in(repository.top / self._git.user_excludes, repository.common_directory / "info/exclude")
        return Area(prefix, "", rules, repository, repository.index())


_NO_INDEX = Index()


def _rules_in(*files: Path) -> Ignores:
    rules = Ignores()
    for file in files:
        rules = rules.with_file("", read_small(Path(os.path.realpath(file))))
    return rules


def _powerful_links(folder: str) -> Iterator[str]:
    """The folder's own, and those at the top of its `.vscode`, its git hooks and the like."""
    for location in (f"{folder}/{name}" for name in (*POWERFUL_NAMES, ".git/hooks")):
        if os.access(location, os.F_OK, follow_symlinks=False):
            if os.path.islink(location):
                yield location
            with suppress(OSError), os.scandir(location) as entries:
                yield from (entry.path for entry in entries if entry.is_symlink())


def _is_worktree_of(repository: Repository, other: Repository | None) -> bool:
    return other is not None and repository.common_directory == other.common_directory


def _exists(location: str) -> bool:
    return os.access(location, os.F_OK)  # several times quicker than a `stat` that fails
