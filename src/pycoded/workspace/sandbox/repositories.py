"""Git's own folders in a plan: read-only, or writable apart from whatever would make git start a program."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

from pycoded.errors import ToolError
from pycoded.file_io import write_atomically
from pycoded.workspace.disk import Stamp, is_within, read_small, stamp_at
from pycoded.workspace.git.repository import Repository
from pycoded.workspace.sandbox.layout import names_in
from pycoded.workspace.sandbox.settings import Copies, GitSetting, git_settings, git_text, git_without_logins, text_of

SET_ASIDE = ".set-aside"  # added to the name of a file that git must not obey
MAX_MODULE_DEPTH = 12

_OBEYED = (
    *("commondir", "config", "config.worktree", "info/attributes", "objects/info/alternates"),
    *("objects/info/http-alternates", "rebase-merge/git-rebase-todo", "rebase-merge/strategy"),
)
_OBEYED_FOLDERS = ("hooks", "remotes", "branches")
_BULK = ("objects", "refs", "logs", "lfs", "hooks", "info")
_PLAIN_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|sparse\w+)"
    r"|extensions\.(objectformat|refstorage|worktreeconfig)|index\.sparse|user\.(name|email)|remote\.(fetch|url)"
    r"|branch\.(remote|merge)|submodule\.(url|active)"
)
_EXEC_LINE = re.compile(rb"\s*(exec|x)\s")
_STRATEGIES = (b"ort", b"recursive", b"resolve", b"octopus", b"ours", b"subtree")


class GitFolders(NamedTuple):
    top: str
    own: str
    common: str  # differs from `own` in a linked worktree
    is_tied: bool  # they say that they belong to `top`, whose `.git` a command may have written
    settings: Sequence[GitSetting]
    copies: Mapping[str, str]  # for each config file with a login, one without

    def values(self, key: str) -> list[str]:
        return [os.path.expanduser(each.value) for each in self.settings if each.key == key and each.value]

    def other_worktrees(self) -> Iterator[tuple[str, str]]:
        """Each one's git directory, and its `.git` file."""
        for name in names_in(f"{self.common}/worktrees"):
            if (directory := f"{self.common}/worktrees/{name}") != self.own:
                yield directory, _named_in(directory, "gitdir")

    def borrowed_objects(self) -> Iterator[str]:
        objects = f"{self.common}/objects"
        for line in text_of(f"{objects}/info/alternates").replace("\0", "").splitlines():
            other = os.path.realpath(os.path.join(objects, line))
            if line and other.endswith("/objects") and os.path.isfile(f"{other}/../HEAD"):
                yield other


class Repositories:
    """`projects` are the folders that commands can write."""

    def __init__(self, projects: Sequence[str], copies: Copies) -> None:
        self._projects = projects
        self._copies = copies
        self._configs: dict[str, tuple[bytes, list[GitSetting], str]] = {}
        self._indexes: dict[Path, tuple[tuple[Stamp | None, Sequence[str]], str]] = {}

    def folders_of(self, repository: Repository) -> GitFolders:
        top, own, common = str(repository.top), os.path.realpath(repository.directory), str(repository.common_directory)
        configs = {path: self._config(path) for path in (f"{common}/config", f"{own}/config.worktree")}
        settings = [setting for each, _ in configs.values() for setting in each]
        folders = GitFolders(
            top, own, common, True, settings, {path: copy for path, (_, copy) in configs.items() if copy}
        )
        return folders._replace(is_tied=self._is_tied(folders))

    def index_without(self, repository: Repository, paths: Sequence[str]) -> str:
        """A copy of the index with which git leaves these tracked files alone, or "" if git makes none."""
        wanted, known = (stamp_at(repository.directory / "index"), paths), self._indexes.get(repository.top)
        if known and known[0] == wanted:
            return known[1]
        self._copies.folder.mkdir(exist_ok=True)
        directory, index = Path(mkdtemp(dir=self._copies.folder)), ""
        with suppress(OSError, ToolError):
            for original in (*repository.directory.glob("sharedindex.*"), repository.directory / "index"):
                shutil.copyfile(original, directory / original.name)
            (directory / "HEAD").write_bytes(read_small(repository.directory / "HEAD"))
            (directory / "commondir").write_bytes(os.fsencode(repository.common_directory))
            below = tuple(os.fsencode(os.path.relpath(path, repository.top)) + b"/" for path in paths)
            files = (row.partition(b"\t")[2] for row in repository.index().rows)
            given = b"".join(path + b"\0" for path in files if (path + b"/").startswith(below))
            repository.run(["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"], given, directory)
            index = str(directory / "index")
        self._indexes[repository.top] = wanted, index
        return index

    def excludes_with(self, folders: GitFolders, paths: Iterable[str]) -> str:
        """A copy of `info/exclude` that also names these, so that `git add -A` does not stage them empty."""
        names = (re.sub(r"[^\w/.-]", r"\\\g<0>", os.path.relpath(path, folders.top)) for path in paths)
        added = "".join(f"/{name}\n".replace("\\\n", "?") for name in names)
        with suppress(OSError):
            os.makedirs(f"{folders.common}/info", exist_ok=True)
            open(f"{folders.common}/info/exclude", "x").close()
        return self._copies.of(f"{text_of(f'{folders.common}/info/exclude')}\n{added}")

    def _config(self, path: str) -> tuple[list[GitSetting], str]:
        content, known = read_small(Path(path)), self._configs.get(path)
        if not (known and known[0] == content):
            settings = list(git_settings(text_of(path)))
            shown = list(git_without_logins(settings))
            known = self._configs[path] = (
                content,
                settings,
                "" if shown == settings else self._copies.of(git_text(shown)),
            )
        return known[1:]

    def _is_tied(self, folders: GitFolders) -> bool:
        top, own, common = folders[:3]
        if is_within(own, top) and is_within(common, top):
            return True
        is_own_writable, is_common_writable = (
            any(is_within(it, each) for each in self._projects) for it in (own, common)
        )
        if is_own_writable != is_common_writable or not os.path.isfile(f"{common}/HEAD"):
            return False
        if own != common:
            return os.path.dirname(own) == f"{common}/worktrees" and _named_in(own, "gitdir") == f"{top}/.git"
        return any(os.path.realpath(os.path.join(own, path)) == top for path in folders.values("core.worktree"))


def _named_in(directory: str, file: str) -> str:
    return os.path.realpath(os.path.join(directory, text_of(f"{directory}/{file}").partition("\0")[0].rstrip("\r\n")))


class GitWatch:
    """What git obeys in some git directories, before a command that may write them.

    Mounts cannot guard a name that is not there yet, and git outside would obey a new `commondir` or hook.
    """

    def __init__(self, directories: Sequence[str], is_exempt: Callable[[str], bool]) -> None:
        self._directories = list(dict.fromkeys(each for top in directories for each in _git_directories(top)))
        self._is_exempt = is_exempt
        self._before = self._look()

    def settle(self) -> Iterator[tuple[str, str]]:
        """Undo what is new. Gives each path, and what was done."""
        self._directories = list(dict.fromkeys(each for top in self._directories for each in _git_directories(top)))
        # Links first, so that nothing is put back through one.
        for are_links in (True, False):
            now = self._look()
            for path in sorted(now.keys() | self._before.keys()):
                old, new = self._before.get(path), now.get(path)
                if old != new and not self._is_exempt(path) and isinstance(new, str) == are_links:
                    try:
                        if done := _undo(path, old, new):
                            yield path, done
                    except OSError as error:
                        yield (
                            path,
                            f"was changed, and could not be put back ({error.strerror}): check it before using git",
                        )

    def _look(self) -> dict[str, bytes | str]:
        """Each file's content, and each link's target."""
        found: dict[str, bytes | str] = {}
        for directory in self._directories:
            inner = (f"{folder}/{name}" for folder in _OBEYED_FOLDERS for name in names_in(f"{directory}/{folder}"))
            obeyed = {"HEAD", *_OBEYED, *(name for name in inner if not name.endswith(".sample"))}
            for name in ("", "objects/info", *obeyed, *names_in(directory)):
                path = f"{directory}/{name}".rstrip("/")
                if os.path.realpath(parent := os.path.dirname(path)) != parent:
                    continue
                if os.path.islink(path):
                    found[path] = os.readlink(path)
                elif name in obeyed and os.path.isfile(path):
                    found[path] = read_small(Path(path))
        return found


def _git_directories(directory: str, depth: int = 0) -> Iterator[str]:
    """It and those of its worktrees and submodules, with the folders between them."""
    yield directory
    if depth < MAX_MODULE_DEPTH and not os.path.islink(directory):
        is_one = os.path.exists(f"{directory}/HEAD") or os.path.basename(directory) == ".git"
        for name in ("modules", "worktrees") if is_one and not depth else names_in(directory):
            if not (is_one and name in _BULK) and os.path.isdir(inner := f"{directory}/{name}"):
                yield from _git_directories(inner, depth + 1)


def _undo(path: str, old: bytes | str | None, new: bytes | str | None) -> str:
    name = os.path.basename(path)
    if new is None:
        # Without a HEAD, git would look for its directory elsewhere, as in the project itself.
        is_needed = name == "HEAD" and os.path.basename(os.path.dirname(path)) == ".git"
        if not (is_needed and isinstance(old, bytes)):
            return ""
        write_atomically(Path(path), old)
        return "was deleted, and has been put back"
    kept = _acceptable(path, old if isinstance(old, bytes) else b"", new) if isinstance(new, bytes) else None
    if kept == new:
        return ""
    os.replace(path, aside := next(each for each in _aside_names(path) if not os.path.lexists(each)))
    if isinstance(restored := old if kept is None else kept, bytes):
        write_atomically(Path(path), restored, 0o755 if "/hooks/" in path else None)
    elif restored is not None:
        os.symlink(restored, path)
    return (
        f"could make git start a program, so the change was undone; the command's version is {os.path.basename(aside)}"
    )


def _aside_names(path: str) -> Iterator[str]:
    yield path + SET_ASIDE
    while True:
        yield f"{path}{SET_ASIDE}-{os.urandom(3).hex()}"


def _acceptable(path: str, old: bytes, new: bytes) -> bytes | None:
    """As much of a file's new content as may stay. None for none of it."""
    folder, name = os.path.split(path)
    if name in ("config", "config.worktree"):
        known, settings = set(git_settings(os.fsdecode(old))), list(git_settings(text_of(path)))
        plain = [each for each in settings if each in known or _is_plain(each, folder)]
        is_whole = plain == settings and os.path.getsize(path) == len(new) and not re.search(rb"[\0\r]", new)
        return new if is_whole else os.fsencode(git_text(plain))
    if name == "git-rebase-todo" and os.path.getsize(path) == len(new):
        lines, known_lines = new.split(b"\n"), set(old.split(b"\n"))
        return b"\n".join(line for line in lines if line in known_lines or not _EXEC_LINE.match(line))
    is_usual = {
        "HEAD": True,
        "strategy": new.strip() in _STRATEGIES,
        "commondir": new.strip() == b"../.." and os.path.basename(os.path.dirname(folder)) == "worktrees",
    }
    return new if is_usual.get(name) else None


def _is_plain(setting: GitSetting, directory: str) -> bool:
    value = setting.value or ""
    if setting.key == "core.worktree":  # a submodule's names the folder whose `.git` leads back here
        pointer = text_of(f"{(top := os.path.join(directory, value))}/.git").removeprefix("gitdir: ").strip()
        return bool(pointer) and os.path.realpath(os.path.join(top, pointer.replace("\0", ""))) == directory
    return _PLAIN_KEY.fullmatch(setting.key) is not None and "::" not in value and not value.startswith("-")
