"""Git, confined to the root. Looking runs no program that the repository names; committing runs its hooks."""

import os
import subprocess
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from threading import Event

from msgspec import Struct, field

from pycoded.errors import SecretFileError, ToolError
from pycoded.workspace.cancellation import stop_if
from pycoded.workspace.disk import repository_top
from pycoded.workspace.process.output import KeptOutput, drawn_output
from pycoded.workspace.process.output_store import OutputStore
from pycoded.workspace.process.shell import MAX_TIMEOUT_SECONDS, CommandResult, Shell, Show
from pycoded.workspace.secrets import Secrets

LOOK_TIMEOUT_SECONDS = 60
SETTING_TIMEOUT_SECONDS = 2
MAX_LISTING_BYTES = 64 * 1024 * 1024
MAX_ERROR_BYTES = 12 * 1024
PATHS_PER_CALL = 200
_SETTINGS = {"core.fsmonitor": "false", "core.quotePath": "false", "color.ui": "false", "color.status": "false"}
_LOOKING_SETTINGS = {"core.hooksPath": os.devnull, "diff.autoRefreshIndex": "false", "log.showSignature": "false"}
# A partial clone fetches what it lacks, through a transport that the repository chooses.
_LOOKING_ENV = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
SKIP_SUBMODULES = "--ignore-submodules=dirty"  # looking inside one would obey its config, so each is asked apart
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--relative", "--submodule=short", SKIP_SUBMODULES)
STATUS = ("status", "--porcelain", "-z", "--no-renames", SKIP_SUBMODULES)
_NOT_STAGED = ("1 .", "# branch.ab")  # rows of a status, of the work tree and of the remote
_FILTERED = "they need a filter that the repository sets, which was not run, so they may be shown as changed wrongly"
_CLOSED = "these submodules could not be looked into"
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
Run = Callable[..., CommandResult]  # as Shell.run
Work = Callable[[Run], CommandResult]
Track = Callable[[Work], CommandResult]  # does work that may start the project's programs, confined and recorded
_MAY_BE_LINKS = ("hooks", "config", "description", "info", "lfs")  # they name no commit or blob


class GitResult(Struct, frozen=True):
    command: CommandResult
    withheld: Sequence[str] = ()  # secret files that were left out
    unjudged: Mapping[str, str] = field(default_factory=dict)  # paths of which git may say otherwise, and why


class Git:
    """Paths are given resolved and relative to the root, which is itself ""."""

    def __init__(self, shell: Shell, secrets: Secrets, outputs: OutputStore) -> None:
        self._shell = shell
        self._outputs = outputs
        self._folder = Path(shell.env["PWD"])
        self._secrets = secrets

    def status(self, cancelled: Event) -> GitResult:
        env = self._looking_env(cancelled)
        arguments = ["status", "--short", "--branch", SKIP_SUBMODULES, "--", "."]
        result = self._run(arguments, env, cancelled, into=KeptOutput(self._outputs))
        unjudged = self._filtered("", "", env, cancelled)
        for prefix, git, scope, inner_env in self._inner("", "", env, cancelled, unjudged):
            rows = git._listing([*STATUS, "--", _literal(scope)], inner_env, cancelled)
            result.stdout.add(os.fsencode("".join(f"{row[:3]}{prefix}{row[3:]}\n" for row in rows)))
        return GitResult(result, (), unjudged)

    def changes(self, cancelled: Event) -> list[str]:
        """The rows of a short status, from the top of the repository. It is quicker for leaving out submodules."""
        return self._listing([*STATUS, "--", "."], self._looking_env(cancelled), cancelled)

    def fingerprint(self, cancelled: Event) -> str:
        """Differs after a commit, a switch of branch, a new branch or tag, or a change to what is staged."""
        env = self._looking_env(cancelled)
        refs = ["for-each-ref", "--format=%(HEAD)%(objectname)%(refname)", "refs/heads", "refs/tags"]
        status = ["status", "--porcelain=v2", "--branch", "--untracked-files=no", "--no-renames", SKIP_SUBMODULES]
        rows = self._text(status, env, cancelled).splitlines()
        return self._text(refs, env, cancelled) + "\n".join(row for row in rows if not row.startswith(_NOT_STAGED))

    def diff(self, path: str, cancelled: Event, *, staged: bool) -> GitResult:
        env = self._looking_env(cancelled)
        diff, secret = self._diff_without_secrets(["--cached"] if staged else [], "", path, env, cancelled)
        result = self._run(diff, env, cancelled, into=KeptOutput(self._outputs))
        if staged:  # no filter or submodule has a say in it
            return GitResult(result, secret)
        unjudged = self._filtered("", path, env, cancelled)
        for prefix, git, scope, inner_env in self._inner("", path, env, cancelled, unjudged):
            # What is staged in a submodule is not staged for this repository.
            options = [f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}", "HEAD"]
            try:
                diff, inner_secret = git._diff_without_secrets(options, prefix, scope, inner_env, cancelled)
                result.stdout.add(os.fsencode(git._text(diff, inner_env, cancelled)))
                secret += inner_secret
            except ToolError:
                stop_if(cancelled)
                unjudged[prefix] = _CLOSED
        return GitResult(result, secret, unjudged)

    def add(self, paths: Sequence[str], cancelled: Event, approved: Container[str], track: Track) -> GitResult:
        """Stage changes at or below `paths`. An untracked secret file is staged only if named and approved."""
        scope = [_literal(path) for path in paths]
        listing = [*_UNTRACKED, "--", *scope]
        untracked = self._secrets.withheld(self._listing(listing, self._looking_env(cancelled), cancelled))
        for path in untracked:
            if path in paths and path not in approved and self._secrets.is_secret(path):
                raise SecretFileError(path)
        secret = [path for path in untracked if path not in paths]
        arguments = ["add", "--all", "--verbose", "--", *scope, *map(_excluded, secret)]
        return GitResult(track(self._work(arguments, cancelled)), secret)

    def commit(
        self, message: str, cancelled: Event, show: Show, stage: Callable[[], GitResult] | None, track: Track
    ) -> GitResult:
        """`stage` is called first, once it is clear that a commit can be tried."""
        if not message.strip():
            raise ToolError("The commit message is blank.")
        self._checked_settings(cancelled)
        withheld = stage().withheld if stage else ()
        return GitResult(track(self._work(["commit", f"--message={message}"], cancelled, show)), withheld)

    def head(self) -> str | None:
        """None outside a repository, and before its first commit."""
        if repository_top(self._folder):
            with suppress(ToolError):
                found = self._run(["rev-parse", "--verify", "HEAD"], _LOOKING_ENV, Event(), SETTING_TIMEOUT_SECONDS)
                return found.stdout.head.decode().strip()
        return None

    def files_to_commit(
        self, added: Sequence[str], updated: Sequence[str], cancelled: Event, *, with_secrets: bool
    ) -> list[str]:
        """Once these pathspecs are staged: `added` with their untracked files, and `updated` without.

        From the top of the repository, since a commit also takes what is staged outside the root.
        """
        env = self._looking_env(cancelled)
        paths = self._changed(["--no-relative", "--cached"], env, cancelled)
        if added or updated:
            paths += self._changed(["--no-relative", "--", *added, *updated], env, cancelled)
        if added:
            untracked = self._listing([*_UNTRACKED, "--full-name", "--", *added], env, cancelled)
            paths += set(untracked) - set(() if with_secrets else self._secrets.withheld(untracked))
        return sorted(set(paths))

    def plumbing(self, top: Path, directory: Path, arguments: Sequence[str], given: bytes = b"") -> bytes:
        """The output of a command that reads no file of the work tree `top`, so that no filter can run.

        `directory` is its git directory, and `given` the command's input.
        """
        inherited = {name: value for name, value in self._shell.env.items() if name != "GIT_INDEX_FILE"}
        env = inherited | self._env(_LOOKING_SETTINGS) | _LOOKING_ENV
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
        return Git(Shell(folder, self._shell.env, self._shell.writable), self._secrets, self._outputs)

    def looker(self, cancelled: Event) -> Callable[..., str]:
        """A function from git's arguments to its output, for commands that only look."""
        env = self._looking_env(cancelled)
        return lambda *arguments: self._text(arguments, env, cancelled)

    def setting(self, key: str, cancelled: Event, *options: str) -> str:
        """Empty if it is not set."""
        with suppress(ToolError):
            return self._text(["config", *options, "--get", key], {}, cancelled).removesuffix("\n")
        return ""

    def submodules(self, cancelled: Event) -> list[str]:
        """Those below this folder that are checked out."""
        return self._submodules(self._looking_env(cancelled), cancelled)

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

    def _submodules(self, env: Mapping[str, str], cancelled: Event) -> list[str]:
        rows = self._listing(["ls-files", "--stage", "-z"], env, cancelled)
        paths = dict.fromkeys(row.partition("\t")[2] for row in rows if row.startswith("160000"))
        here = self._folder.resolve()
        return [it for it in paths if os.path.lexists(here / it / ".git") and (here / it).resolve() == here / it]

    def _inner(
        self, prefix: str, path: str, env: Mapping[str, str], cancelled: Event, unjudged: dict[str, str]
    ) -> Iterator[tuple[str, "Git", str, Mapping[str, str]]]:
        """Each submodule that `path` holds or lies in, at any depth: its prefix, its git, the path there, its env.

        What cannot be judged in them is added to `unjudged`.
        """
        for name in self._submodules(env, cancelled):
            if path and not (Path(name).is_relative_to(path) or Path(path).is_relative_to(name)):
                continue
            git, inner_prefix, scope = self.at(self._folder / name), f"{prefix}{name}/", path[len(name) + 1 :]
            try:
                inner_env = git._looking_env(cancelled)
                if git._places(["--show-toplevel"], cancelled) != [git._folder]:
                    raise ToolError("It has no repository of its own.")
                unjudged |= git._filtered(inner_prefix, scope, inner_env, cancelled)
            except ToolError:
                stop_if(cancelled)
                unjudged[inner_prefix] = _CLOSED
            else:
                yield inner_prefix, git, scope, inner_env
                yield from git._inner(inner_prefix, scope, inner_env, cancelled, unjudged)

    def _filtered(self, prefix: str, path: str, env: Mapping[str, str], cancelled: Event) -> dict[str, str]:
        """The files that look changed while a filter of theirs is turned off."""
        keys = (key for name, key in env.items() if name.startswith("GIT_CONFIG_KEY_") and key.startswith("filter."))
        if not (filters := {key.removeprefix("filter.").rpartition(".")[0] for key in keys}):
            return {}
        changed = self._changed(["--", _literal(path)], env, cancelled)
        found: dict[str, str] = {}
        for start in range(0, len(changed), PATHS_PER_CALL):
            asked = ["check-attr", "-z", "filter", "--", *changed[start : start + PATHS_PER_CALL]]
            fields = self._listing(asked, env, cancelled)
            found |= {
                prefix + name: _FILTERED
                for name, driver in zip(fields[::3], fields[2::3], strict=True)
                if driver in filters and os.path.lexists(self._folder / name)
            }
        return found

    def _changed(self, options: Sequence[str], env: Mapping[str, str], cancelled: Event) -> list[str]:
        # Unlike --name-only, --numstat leaves out a file of which only the times changed.
        counts = self._listing([*_DIFF, "--numstat", "--no-renames", "-z", *options], env, cancelled)
        return [row.split("\t", 2)[2] for row in counts]

    def _diff_without_secrets(
        self, options: Sequence[str], prefix: str, path: str, env: Mapping[str, str], cancelled: Event
    ) -> tuple[list[str], list[str]]:
        """Git's arguments, and the files that they leave out."""
        names = self._listing(
            [*_DIFF, "--name-only", "--no-renames", "-z", *options, "--", _literal(path)], env, cancelled
        )
        secret = self._secrets.withheld(prefix + name for name in names)
        return [*_DIFF, *options, "--", _literal(path), *(_excluded(it.removeprefix(prefix)) for it in secret)], secret

    def _checked_settings(self, cancelled: Event) -> list[str]:
        """The keys that the repository sets. Raises ToolError unless the repository is this folder's."""
        # core.worktree can point git at some other folder.
        if self._run(["rev-parse", "--is-inside-work-tree"], self._env({}), cancelled).stdout.head.strip() != b"true":
            raise ToolError("The project is not inside its repository's work tree.")
        fields = self._listing(["config", "--list", "--name-only", "--show-scope", "-z"], self._env({}), cancelled)
        own = [key for scope, key in zip(fields[::2], fields[1::2], strict=True) if scope not in ("system", "global")]
        if "GIT_DIR" not in self._shell.env:  # else the user has chosen it
            check_belongs(*self._places(_PLACES, cancelled), names_work_tree="core.worktree" in own)
        return own

    def _places(self, options: Sequence[str], cancelled: Event) -> list[Path]:
        found = self._run(["rev-parse", "--path-format=absolute", *options], self._env({}), cancelled)
        text = os.fsdecode(bytes(found.stdout.head)).removesuffix("\n")
        lines = text.split("\n") if len(options) > 1 else [text]
        if len(lines) == len(options):
            return [*map(Path, lines)]
        return [self._places([option], cancelled)[0] for option in options]  # a name has a line break in it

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
        return self._env(_LOOKING_SETTINGS | filters) | _LOOKING_ENV

    def _work(self, arguments: Sequence[str], cancelled: Event, show: Show | None = None) -> Work:
        into = drawn_output(self._outputs)
        return partial(self._run, arguments, self._working_env(), cancelled, MAX_TIMEOUT_SECONDS, show, into=into)

    def _working_env(self) -> dict[str, str]:
        """Hooks and filters use the project's own tools. The sandbox confines them, or else sets another PATH."""
        return self._env({}) | {"PATH": self._shell.env.get("PATH", os.defpath)}

    def _env(self, settings: Mapping[str, str]) -> dict[str, str]:
        """Settings go by environment, after the user's, because `-c` cannot name a filter with "=" in it."""
        inherited = self._shell.env.get("GIT_CONFIG_COUNT", "")
        env = {"PATH": self._shell.trusted_path, "LANGUAGE": "en", "GIT_LITERAL_PATHSPECS": "0"}
        for index, (key, value) in enumerate(
            {**_SETTINGS, **settings}.items(), int(inherited) if inherited.isdecimal() else 0
        ):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
            env["GIT_CONFIG_COUNT"] = str(index + 1)
        return env

    def _listing(self, arguments: Sequence[str], env: Mapping[str, str], cancelled: Event) -> list[str]:
        return self._text(arguments, env, cancelled).split("\0")[:-1]

    def _text(self, arguments: Sequence[str], env: Mapping[str, str], cancelled: Event) -> str:
        result = self._shell.run(
            [self._program, *arguments], LOOK_TIMEOUT_SECONDS, cancelled, env=env, kept_bytes=MAX_LISTING_BYTES
        )
        _check(arguments[0], result, cancelled)
        if result.stdout.total_bytes > MAX_LISTING_BYTES:
            raise ToolError("Git listed too many files. Name a narrower path.")
        return os.fsdecode(bytes(result.stdout.head))

    def _run(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str],
        cancelled: Event,
        timeout: float = LOOK_TIMEOUT_SECONDS,
        show: Show | None = None,
        run: Run | None = None,
        into: KeptOutput | None = None,
    ) -> CommandResult:
        """`into` gets both streams, for the model to read."""
        command, run = [self._program, "--no-pager", *arguments], run or self._shell.run
        result = run(command, timeout, cancelled, show, env=env, merged=into is not None, into=into)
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
    raise ToolError(f"{explanation}\n{output}".strip() + result.note)


def _literal(path: str) -> str:
    return f":(literal){path or '.'}"


def _excluded(path: str) -> str:
    return f":(exclude,literal){path}"


def check_belongs(top: Path, own: Path, common: Path, *, names_work_tree: bool) -> None:
    """`own` is the git directory of the work tree `top`. It differs from `common` in a linked worktree."""
    try:
        is_tied = (own.is_relative_to(top) or names_work_tree) if own == common else _is_worktree(top, own, common)
        link = _link_out(common) or (None if own == common else _link_out(own))
    except OSError as error:
        raise ToolError(f"Cannot check the git directory {own}: {error.strerror}.") from error
    if not is_tied:
        raise ToolError(
            f"This folder's .git leads to {common}, which does not link back and may be another repository's. "
            "If it is this folder's own, the user can run `git worktree repair` in a moved worktree, "
            "or else set core.worktree to this folder."
        )
    if link:
        raise ToolError(f"{link} is a link out of the git directory, perhaps to another repository.")


def _is_worktree(top: Path, own: Path, common: Path) -> bool:
    if own.parent.parent != common or not (own / "gitdir").is_file():
        return False
    back = own / os.fsdecode((own / "gitdir").read_bytes()).rstrip("\r\n")
    return Path(os.path.realpath(back.parent)) == top


def _link_out(directory: Path) -> Path | None:
    paths = chain((path for path in directory.iterdir() if path.name not in _MAY_BE_LINKS), directory.glob("refs/**/*"))
    links = (path for path in paths if path.is_symlink())
    return next((link for link in links if not Path(os.path.realpath(link)).is_relative_to(directory)), None)
