"""Git, confined to the root. Looking runs no program that the repository names; committing runs its hooks."""

import operator
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from threading import Event

from pycoded.errors import ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.disk import repository_top
from pycoded.workspace.environment import absolute_search_path
from pycoded.workspace.git_directory import check_belongs
from pycoded.workspace.pipeline import ExecutionPipeline
from pycoded.workspace.secrets import Secrets
from pycoded.workspace.shell import MAX_TIMEOUT_SECONDS, CommandResult, Shell, Show

LOOK_TIMEOUT_SECONDS = 60
SETTING_TIMEOUT_SECONDS = 2
MAX_LISTING_BYTES = 64 * 1024 * 1024
MAX_ERROR_BYTES = 12 * 1024

_SETTINGS = {"core.fsmonitor": "false", "core.quotePath": "false", "color.ui": "false", "color.status": "false"}
_LOOKING_SETTINGS = {"core.hooksPath": os.devnull, "diff.autoRefreshIndex": "false", "log.showSignature": "false"}
# A partial clone fetches what it lacks, through a transport that the repository chooses.
_LOOKING_ENV = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_SKIP_SUBMODULES = "--ignore-submodules=dirty"  # looking inside one would obey its own config
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--relative", "--submodule=short", _SKIP_SUBMODULES)
_UNTRACKED = ("ls-files", "--others", "--exclude-standard", "-z")
_PLACES = ("--show-toplevel", "--git-dir", "--git-common-dir")
_EXPLANATIONS = {
    "not a git repository": "The project is not in a git repository.",
    "Please tell me who you are": "Git has no author identity. Ask the user to set user.name and user.email.",
    **dict.fromkeys(
        ("nothing to commit", "nothing added to commit", "no changes added to commit"),
        "Nothing to commit: no changes are staged.",
    ),
}

Track = Callable[[Callable[[], CommandResult]], CommandResult]


@dataclass(frozen=True)
class GitResult:
    command: CommandResult
    withheld: Sequence[str] = ()  # secret files that were left out


class Git:
    def __init__(self, shell: Shell, pipeline: ExecutionPipeline, secrets: Secrets) -> None:
        self._shell = shell
        self._pipeline = pipeline
        self._secrets = secrets

    def status(self, cancelled: Event) -> GitResult:
        arguments = ["status", "--short", "--branch", _SKIP_SUBMODULES, "--", "."]
        return GitResult(self._run(arguments, self._looking_env(cancelled), cancelled))

    def diff(self, path: str, cancelled: Event, *, staged: bool) -> GitResult:
        env, scope = self._looking_env(cancelled), _literal(self._pipeline.resolve(path))
        diff = [*_DIFF, "--cached"] if staged else _DIFF
        secret = self._secret_files([*diff, "--name-only", "--no-renames", "-z", "--", scope], env, cancelled)
        return GitResult(self._run([*diff, "--", scope, *map(_excluded, secret)], env, cancelled), secret)

    def add(self, paths: Sequence[str], cancelled: Event) -> GitResult:
        """Stage changes at or below `paths`. An untracked secret file is staged only if named and approved."""
        named = self._resolve_all(paths)
        scope = [_literal(path) for path in named]
        listing = [*_UNTRACKED, "--", *scope]
        untracked = self._secret_files(listing, self._looking_env(cancelled), cancelled)
        for path in untracked:
            if path in named:
                self._secrets.guard(path)
        secret = [path for path in untracked if path not in named]
        arguments = ["add", "--all", "--verbose", "--", *scope, *map(_excluded, secret)]
        return GitResult(self._run(arguments, self._env({}), cancelled, MAX_TIMEOUT_SECONDS), secret)

    def commit(
        self, message: str, cancelled: Event, show: Show, *, add_all: bool, track: Track = operator.call
    ) -> GitResult:
        """`track` is handed the part that runs hooks, which can change files."""
        if not message.strip():
            raise ToolError("The commit message is blank.")
        self._checked_settings(cancelled)
        withheld = self.add(["."], cancelled).withheld if add_all else ()
        arguments = ["commit", f"--message={message}"]
        commit = partial(self._run, arguments, self._env({}), cancelled, MAX_TIMEOUT_SECONDS, show)
        return GitResult(track(commit), withheld)

    def head(self) -> str | None:
        """None outside a repository, and before its first commit."""
        if repository_top(self._pipeline.root):
            with suppress(ToolError):
                found = self._run(["rev-parse", "--verify", "HEAD"], _LOOKING_ENV, Event(), SETTING_TIMEOUT_SECONDS)
                return found.stdout.head.decode().strip()
        return None

    def files_to_commit(self, cancelled: Event, *, add_all: bool) -> list[str]:
        """From the top of the repository, since a commit also takes what is staged outside the root."""
        env, names = self._looking_env(cancelled), [*_DIFF, "--no-relative", "--name-only", "--no-renames", "-z"]
        paths = self._listing([*names, "--cached"], env, cancelled)
        if add_all:
            paths += self._listing([*names, "--", "."], env, cancelled)
            untracked = self._listing([*_UNTRACKED, "--full-name"], env, cancelled)
            is_withheld = self._secrets.withholding()
            paths += (path for path in untracked if not is_withheld(path))
        return sorted(set(paths))

    def tracked_but_ignored(self) -> list[str]:
        """Empty outside a repository, or without git."""
        with suppress(ToolError):
            listing = ["ls-files", "--cached", "--ignored", "--exclude-standard", "-z"]
            return self._listing(listing, self._env({}) | _LOOKING_ENV, Event())
        return []

    def plumbing(self, top: Path, directory: Path, arguments: Sequence[str], given: bytes = b"") -> bytes:
        """The output of a command that reads no file of the work tree `top`, so that no filter can run.

        `directory` is its git directory, and `given` the command's input.
        """
        inherited = {name: value for name, value in self._shell.env.items() if name != "GIT_INDEX_FILE"}
        env = inherited | self._env(_LOOKING_SETTINGS) | _LOOKING_ENV | {"PATH": absolute_search_path(inherited)}
        command = [self._program, f"--git-dir={directory}", f"--work-tree={top}", *arguments]
        try:
            ended = subprocess.run(
                command, input=given, cwd=top, env=env, capture_output=True, timeout=LOOK_TIMEOUT_SECONDS, check=False
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ToolError(f"git {arguments[0]} failed: {error}") from error
        if ended.returncode:
            raise ToolError(f"git {arguments[0]} failed: {ended.stderr.decode(errors='replace').strip()}")
        return ended.stdout

    def at(self, folder: Path) -> "Git":
        """For looking at the repository that a command names, which may be another."""
        return Git(Shell(folder, self._shell.env), self._pipeline, self._secrets)

    def changed_files(self, pathspecs: Sequence[str], cancelled: Event) -> list[str]:
        """Tracked files with uncommitted changes; with no `pathspecs`, in the whole repository."""
        status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", _SKIP_SUBMODULES]
        return [row[3:] for row in self._listing([*status, "--", *pathspecs], self._looking_env(cancelled), cancelled)]

    def files_to_clean(self, options: Sequence[str], pathspecs: Sequence[str], cancelled: Event) -> list[str]:
        found = self._run(["clean", "--dry-run", *options, "--", *pathspecs], self._looking_env(cancelled), cancelled)
        return re.findall(r"^Would remove (.*)", os.fsdecode(bytes(found.stdout.head)), re.MULTILINE)

    def stashed_files(self, stash: str | None, cancelled: Event) -> list[str]:
        """In one stash, or with None in all."""
        env = self._looking_env(cancelled)
        stashes = self._listing(["stash", "list", "-z", "--format=%gd"], env, cancelled)
        show = ["stash", "show", "--include-untracked", "--name-only", "-z"]
        chosen = [stash] if stash and stashes else stashes
        return [path for each in chosen for path in self._listing([*show, each], env, cancelled)]

    @cached_property
    def user_excludes(self) -> Path:
        """The file of ignore rules that the user has for every repository."""
        with suppress(ToolError):  # not set, or no git
            setting = self._run(["config", "--path", "core.excludesFile"], {}, Event(), SETTING_TIMEOUT_SECONDS)
            return Path(os.fsdecode(bytes(setting.stdout.head)).removesuffix("\n"))
        return Path(self._shell.env.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")

    @cached_property
    def _program(self) -> str:
        if not (program := self._shell.find("git")):
            raise ToolError("Cannot start git: it is not on PATH.")
        return program

    def _resolve_all(self, paths: Sequence[str]) -> list[str]:
        resolved, problems = [], []
        for path in paths:
            try:
                resolved.append(self._pipeline.resolve(path, follow=False))
            except ToolError as error:
                problems.append(str(error))
        if problems:
            raise ToolError("\n".join(problems))
        return resolved

    def _checked_settings(self, cancelled: Event) -> list[str]:
        """The keys that the repository sets. Raises ToolError unless the repository is this folder's."""
        # core.worktree can point git at some other folder.
        if self._run(["rev-parse", "--is-inside-work-tree"], self._env({}), cancelled).stdout.head.strip() != b"true":
            raise ToolError("The project is not inside its repository's work tree.")
        fields = self._listing(["config", "--list", "--name-only", "--show-scope", "-z"], self._env({}), cancelled)
        own = [key for scope, key in zip(fields[::2], fields[1::2], strict=True) if scope not in ("system", "global")]
        if "GIT_DIR" not in self._shell.env:  # else the user has chosen it
            places = (self._place(option, cancelled) for option in _PLACES)
            check_belongs(*places, names_work_tree="core.worktree" in own)
        return own

    def _place(self, option: str, cancelled: Event) -> Path:
        found = self._run(["rev-parse", "--path-format=absolute", option], self._env({}), cancelled)
        return Path(os.fsdecode(bytes(found.stdout.head)).removesuffix("\n"))

    def _looking_env(self, cancelled: Event) -> dict[str, str]:
        """Turn off the filters that the repository defines. The user's own, such as Git LFS, stay."""
        own = self._checked_settings(cancelled)
        sections = {key.rpartition(".")[0] for key in own if key.startswith("filter.")}
        if any(key.startswith("lfs.extension.") for key in own):  # Git LFS would run them
            sections.add("filter.lfs")
        filters = {
            f"{section}.{name}": value
            for section in sections
            for name, value in (("clean", ""), ("smudge", ""), ("process", ""), ("required", "false"))
        }
        return self._env(_LOOKING_SETTINGS | filters) | _LOOKING_ENV | {"PATH": absolute_search_path(self._shell.env)}

    def _env(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Settings go by environment, after the user's, because `-c` cannot name a filter with "=" in it."""
        inherited = self._shell.env.get("GIT_CONFIG_COUNT", "")
        env = {"LANGUAGE": "en", "GIT_LITERAL_PATHSPECS": "0"}
        for index, (key, value) in enumerate(
            {**_SETTINGS, **settings}.items(), int(inherited) if inherited.isdecimal() else 0
        ):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
            env["GIT_CONFIG_COUNT"] = str(index + 1)
        return env

    def _secret_files(self, arguments: Sequence[str], env: Mapping[str, str], cancelled: Event) -> list[str]:
        return self._secrets.withheld(self._listing(arguments, env, cancelled))

    def _listing(self, arguments: Sequence[str], env: Mapping[str, str], cancelled: Event) -> list[str]:
        result = self._shell.run(
            [self._program, *arguments], LOOK_TIMEOUT_SECONDS, cancelled, env=env, kept_bytes=MAX_LISTING_BYTES
        )
        _check(arguments[0], result, cancelled)
        if result.stdout.total_bytes > MAX_LISTING_BYTES:
            raise ToolError("Git listed too many files. Name a narrower path.")
        return os.fsdecode(bytes(result.stdout.head)).split("\0")[:-1]

    def _run(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        cancelled: Event,
        timeout: float = LOOK_TIMEOUT_SECONDS,
        show: Show | None = None,
    ) -> CommandResult:
        result = self._shell.run([self._program, "--no-pager", *arguments], timeout, cancelled, show, env=env)
        _check(arguments[0], result, cancelled)
        return result


def _check(action: str, result: CommandResult, cancelled: Event) -> None:
    if result.exit_code == 0:
        return
    stop_if(cancelled)
    streams = (result.stdout, result.stderr)
    output = "".join(stream.text(MAX_ERROR_BYTES, "Run it as a command for the rest.") for stream in streams).strip()
    outcome = f"git {action} {'timed out' if result.ending == 'timeout' else 'failed'}."
    explanation = next((plain for sign, plain in _EXPLANATIONS.items() if sign in output), outcome)
    raise ToolError(f"{explanation}\n{output}".strip())


def _literal(path: str) -> str:
    return f":(literal){path or '.'}"


def _excluded(path: str) -> str:
    return f":(exclude,literal){path}"
