"""The one list of the project's files: which are source, which are data, and which can be rebuilt.

Source is what git tracks, wherever it lies, and whatever is not ignored. An ignored file in a build, cache or
dependency folder is rebuildable. Any other ignored file is data. Whether a file is a secret is for `secrets.py`.
"""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from pycoded.config import user_directory
from pycoded.workspace.disk import read_small, repository_top
from pycoded.workspace.git import Git
from pycoded.workspace.ignore import Ignores
from pycoded.workspace.repository import Index, Repository

Category = Literal["source", "data", "rebuildable"]

# Only tools use these names, so outside a repository they need no ignore rule.
TOOL_FOLDERS = frozenset(
    {"node_modules", "bower_components", ".venv", ".bundle", ".tox", ".nox", ".eggs", ".gradle", ".dart_tool"}
    | {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".yardoc", ".pnpm-store"}
    | {".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular", ".stack-work", ".zig-cache"}
)
# People also keep their own work under these names, so they count only when they are ignored.
OUTPUT_FOLDERS = frozenset(
    {"build", "_build", ".build", "dist", "dist-newstyle", "target", "obj", "zig-out", "DerivedData", "_site"}
    | {"vendor", "deps", "Pods", "coverage", "htmlcov", ".nyc_output", ".cache", ".terraform", ".direnv"}
)
_OUTPUT_SUFFIXES = (".egg-info", ".pyc", ".o", ".class", ".tsbuildinfo", ".coverage", ".eslintcache", ".DS_Store")
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")  # tools put one in a folder that they can make again


class Area(NamedTuple):
    """A folder, with all that decides the category of what it holds."""

    prefix: str  # from the root: empty, or ending in a slash
    inner: str  # the same from the top of its repository, which is how rules and the index name it
    rules: Ignores
    repository: Repository | None
    tracked: Index
    ignored_depth: int = 0  # 1 in an ignored folder, 2 in a folder inside that, and so on
    is_tool_made: bool = False  # by its name or a marker, or those of a folder above
    is_output: bool = False  # likewise, if it is ignored
    needs_no_rule: bool = False  # what is untracked in it is rebuildable, ignored or not

    @property
    def category(self) -> Category:
        """Source if any of it may be."""
        if not (self.ignored_depth or self.needs_no_rule) or self.tracked.tracks_within(self.inner[:-1]):
            return "source"
        return "rebuildable" if self.is_tool_made or self.is_output else "data"

    def category_of(self, name: str) -> Category:
        """For a file or a link in this folder."""
        path = self.inner + name
        if not (self.ignored_depth or self.needs_no_rule or self.rules.match(path, False)) or self.tracked.tracks(path):
            return "source"
        return "rebuildable" if self.is_tool_made or self.is_output or name.endswith(_OUTPUT_SUFFIXES) else "data"

    def with_rules(self, gitignore: bytes) -> "Area":
        """Add the folder's own `.gitignore`."""
        return self._replace(rules=self.rules.with_file(self.inner, gitignore))


class Inventory:
    def __init__(self, root: Path, git: Git) -> None:
        self.root = root
        self._location = os.path.join(root, "")
        self._git = git
        self._repositories: dict[Path, Repository] = {}
        self._own_folders = {os.path.realpath(user_directory() / name) for name in ("", "checkpoints")}

    def top(self) -> Area:
        """The root, under the rules that reach it from outside."""
        if top := repository_top(self.root):
            area = self._repository_area("", self.repository(top))
            for name in self.root.relative_to(top).parts:
                area = area.with_rules(read_small(top / area.inner / ".gitignore"))
                if area.rules.match(area.inner + name, True):
                    break  # the repository disowns this project, so its rules do not apply
                area = area._replace(inner=f"{area.inner}{name}/")
            else:
                return area
        return Area("", "", _rules_in(self.root / self._git.user_excludes), None, _NO_INDEX)

    def below(self, parent: Area, name: str) -> Area:
        """A folder in `parent`, without its own rules."""
        location = self._location + parent.prefix + name
        is_ignored = parent.ignored_depth or parent.rules.match(parent.inner + name, True)
        is_own = location in self._own_folders
        is_tool_made = (
            parent.is_tool_made
            or is_own
            or name in TOOL_FOLDERS
            or parent.prefix + name == "vendor"  # where Go, Composer and Bundler put it
            or any(_exists(f"{location}/{marker}") for marker in _MARKERS)
        )
        area = Area(
            f"{parent.prefix}{name}/",
            f"{parent.inner}{name}/",
            parent.rules,
            parent.repository,
            parent.tracked,
            parent.ignored_depth + 1 if is_ignored else 0,
            is_tool_made,
            parent.is_output or name in OUTPUT_FOLDERS or name.endswith(_OUTPUT_SUFFIXES),
            parent.needs_no_rule or is_own or name == "__pycache__" or (is_tool_made and not parent.repository),
        )
        if _exists(f"{location}/.git") and area.category != "rebuildable":
            repository = self.repository(Path(location))
            if not (is_ignored and _is_worktree_of(repository, parent.repository)):  # or scans would find all twice
                return self._repository_area(area.prefix, repository)
        return area

    def enter(self, area: Area) -> Area:
        return area.with_rules(read_small(self.root / area.prefix / ".gitignore"))

    def area_of(self, folder: str) -> Area:
        """Any folder, with its own rules. The root is ""."""
        area = self.enter(self.top())
        for name in filter(None, folder.split("/")):
            area = self.enter(self.below(area, name))
        return area

    def repository(self, top: Path) -> Repository:
        return self._repositories.setdefault(top, Repository(top, self._git))

    def _repository_area(self, prefix: str, repository: Repository) -> Area:
        rules = _rules_in(repository.top / self._git.user_excludes, repository.common_directory / "info/exclude")
        return Area(prefix, "", rules, repository, repository.index())


_NO_INDEX = Index()


def _rules_in(*files: Path) -> Ignores:
    rules = Ignores()
    for file in files:
        rules = rules.with_file("", read_small(Path(os.path.realpath(file))))
    return rules


def _is_worktree_of(repository: Repository, other: Repository | None) -> bool:
    return other is not None and repository.common_directory == other.common_directory


def _exists(location: str) -> bool:
    return os.access(location, os.F_OK)  # several times quicker than a `stat` that fails
