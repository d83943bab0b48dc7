"""The git commands in a script, with aliases spelled out, and which of them are known to lose nothing."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from threading import Event

from pycoded.agent.permissions.script import (
    Folders,
    Step,
    Words,
    as_glob,
    as_text,
    enter,
    has_option,
    is_option,
    read_script,
)
from pycoded.workspace.git import Git
from pycoded.workspace.git_work import Work

MAX_ALIAS_DEPTH = 5
MAX_EXAMINED = 64  # each takes a few runs of git
_VALUED_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")

# They only look.
READING = frozenset(
    {"status", "log", "diff", "show", "blame", "annotate", "grep", "shortlog", "describe", "whatchanged", "cherry"}
    | {"ls-files", "ls-tree", "ls-remote", "rev-parse", "rev-list", "merge-base", "merge-tree", "name-rev", "cat-file"}
    | {"show-ref", "show-branch", "for-each-ref", "diff-tree", "diff-files", "diff-index", "range-diff", "patch-id"}
    | {"check-ignore", "check-attr", "check-mailmap", "check-ref-format", "count-objects", "fsck", "var", "help"}
    | {"version", "--version", "--help", "-v", "-h", "verify-commit", "verify-tag", "verify-pack", "stripspace"}
)
# They add, or git itself stops them before they overwrite work: unless they are given one of these options.
_SAFE_WITHOUT = {
    **dict.fromkeys(("add", "stage", "commit", "fetch", "pull", "clone", "init", "config", "remote", "notes"), ""),
    **dict.fromkeys(("archive", "bundle", "format-patch", "request-pull", "interpret-trailers", "hash-object"), ""),
    **dict.fromkeys(("write-tree", "commit-tree", "mktree", "update-index", "symbolic-ref", "pack-refs"), ""),
    **dict.fromkeys(("merge", "cherry-pick", "revert", "am"), "--abort --skip"),
    "rebase": "--abort --skip --exec",
    "reset": "--hard --merge",
    "switch": "-f --force --discard-changes -C --force-create",
    "rm": "-f --force",
    "mv": "-f --force",
    "apply": "-R --reverse",
    "branch": "-D -M -C -f --force",
    "tag": "-d --delete -f --force",
    "push": "-f --force -d --delete --mirror --prune --force-with-lease",
    "gc": "--prune",
    "read-tree": "-u",
    "checkout-index": "-f --force",
}
# The same, of these subcommands only and unless forced. "" stands for none.
_SAFE_SUBCOMMANDS = {
    "stash": ("", "push", "save", "pop", "apply", "list", "show", "branch", "create", "store"),
    "worktree": ("", "add", "list", "lock", "unlock", "move", "repair", "prune"),
    "submodule": ("", "add", "status", "summary", "init", "update", "sync", "set-url", "set-branch", "absorbgitdirs"),
    "bisect": ("", "start", "good", "bad", "old", "new", "skip", "reset", "log", "terms", "run"),
    "sparse-checkout": ("list", "add", "disable"),
    "rerere": ("", "status", "diff", "remaining"),
    "lfs": ("", "install", "track", "untrack", "status", "ls-files", "env", "version", "fetch", "pull", "push"),
}
_PATCH = re.compile(r"-[a-z]*[cpuU].*|--(patch.*|unified.*|cc|dd|remerge-diff|diff-merges.*|word-diff.*|binary)")
_SUMMARY = re.compile(r"-s|--(no-patch|(short|num)?stat|name-only|name-status|quiet)(=.*)?")
_WIDENING = re.compile(r"-[mg]|--(all|branches|tags|remotes|reflog|walk-reflogs|first-parent|cached|staged|full-diff)")
_COUNT = re.compile(r"(?:-n?|--max-count=)(\d+)")
_LAYOUT = re.compile(r"-[puw]|-U\d+|--(patch|stat|oneline|(no-)?(color|decorate)|format|pretty|date|reverse)(=.*)?")
_BUILT_IN = {*READING, *_SAFE_WITHOUT, *_SAFE_SUBCOMMANDS, "checkout", "restore", "clean", "reflog"}  # never aliases


@dataclass(frozen=True)
class GitCommand:
    folder: Path | None  # None if there is no telling
    words: Words  # from the action on

    @property
    def action(self) -> str | None:
        return self.words[0] if self.words else "help"

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if word and not is_option(word)]

    @property
    def subcommand(self) -> str | None:
        rest = [word for word in self.words[1:] if word not in ("-q", "--quiet")]
        return "" if not rest or is_option(rest[0]) else rest[0]

    def has(self, *options: str) -> bool:
        """Among its options, which a message or a path after `--` is not."""
        given = self.words[: self.words.index("--")] if "--" in self.words else self.words
        return has_option([word for word in given[1:] if not (word and " " in word.partition("=")[0])], *options)

    @property
    def resets_branch(self) -> bool:
        """Of a checkout or a switch."""
        return self.has("-B", "-C") or any((word or "").startswith("--force-c") for word in self.words)

    @property
    def prints_patches(self) -> bool:
        """Of what the repository holds, which `diff --no-index` does not look at."""
        words = [word for word in self.words[1:] if word]
        is_asked = any(map(_PATCH.fullmatch, words))
        if self.action in ("diff", "show"):
            return "--no-index" not in words and (is_asked or not any(map(_SUMMARY.fullmatch, words)))
        return is_asked and (self.action == "log" or (self.action == "stash" and self.subcommand in ("show", "list")))

    @property
    def is_harmless(self) -> bool:
        match self.action:
            case action if action in READING or self.words[1:] in (["--help"], ["-h"]):
                return True
            case "restore":
                return self.has("-S", "--staged") and not self.has("-W", "--worktree")
            case "clean":
                return any(re.fullmatch(r"-[dfxXq]*n[dfxXq]*|--dry-run", word or "") for word in self.words)
            case "checkout":
                return self.has("-b", "--orphan") and not self.has("-f", "--force", "-B")
            case "reflog":
                return self.subcommand not in ("expire", "delete", "drop", None)
            case "reset" if None in self.words:
                return self.has("--soft", "--mixed", "--keep") and not self.has("--hard", "--merge")
            case "rm" if self.has("--cached"):
                return True
            case "apply" if self.has("--check", "--cached"):
                return True
            case "push" if self.has("--dry-run"):
                return True
            case "push" if any(word.startswith(("+", ":")) for word in self.operands):
                return False
            case "rebase" if "-x" in self.words:
                return False
            case str(action) if action in _SAFE_SUBCOMMANDS:
                is_forced = action in ("submodule", "worktree") and self.has("-f", "--force", "-B")
                return self.subcommand in _SAFE_SUBCOMMANDS[action] and not is_forced
            case str(action) if action in _SAFE_WITHOUT:
                return not self.has(*_SAFE_WITHOUT[action].split())
        return False


def files_shown(command: GitCommand, open_work: Callable[[], Work]) -> list[str]:
    """The files whose lines a `diff`, `show`, `log -p` or `stash show -p` may print.

    Git is asked with none of the command's options but a few that are known, so the list may be too long.
    """
    action, words = command.action, [word for word in command.words[1:] if word]
    if action is None or not command.prints_patches:
        return []
    work = open_work()
    end = words.index("--") if "--" in words else len(words)
    given = [f"-n{word}" if before == "-n" else word for before, word in pairwise(["", *words[:end]]) if word != "-n"]
    options, operands = list(filter(is_option, given)), [word for word in given if not is_option(word)]
    revisions = work.revisions(operands)
    paths = words[end + 1 :] or [word for word in operands if word[0] == ":" or work.holds(word)]
    asked = [*filter(_WIDENING.fullmatch, options), *revisions]
    if all(_COUNT.fullmatch(word) or _LAYOUT.fullmatch(word) for word in options) or action == "show":
        asked += filter(_COUNT.fullmatch, options)  # with a filter, they would count other commits
    if action == "stash":
        found = [path.removesuffix(" (stashed)") for path in work.stashed(None)]
    elif action == "diff" and not revisions:
        found = work.changed(paths)
    elif action == "show" and not revisions and any(":" in word[1:] for word in operands):
        found = []  # one file, as in HEAD:a.py, which its own word names
    else:
        found = work.in_history(action, asked, paths)
    top = work.top() if found else ""
    return [os.path.join(top, path) for path in found]


def mentions_git(command: str) -> bool:
    """A quick look, which spares most commands the parser."""
    return re.search(r"\bgit\b", re.sub(r"\\\n|['\"\\]", "", command).lower()) is not None


def find_git_commands(placed: Iterable[tuple[Step, Folders]], git: Git, cancelled: Event) -> list[GitCommand]:
    """In order, and once for each folder that one may run in."""
    found: list[GitCommand] = []
    are_aliases_known = True
    for step, folders in placed:
        are_aliases_known &= len(found) < MAX_EXAMINED and not _sets_alias(step)
        for start in folders if step.program == "git" else ():
            folder, globs = past_global_options(step.globs, start)
            command = GitCommand(folder, [as_git_sees(glob) for glob in globs])
            found += _spelled_out(command, git, cancelled, MAX_ALIAS_DEPTH) if are_aliases_known else [command]
    return found


def past_global_options(globs: Words, folder: Path | None) -> tuple[Path | None, Words]:
    index = 1
    while index < len(globs) - 1 and is_option(option := globs[index] or ""):
        if option == "-C":
            folder = enter(folder, globs[index + 1])
        elif option.startswith(("--git-dir", "--work-tree")):
            folder = None
        index += 1 + (option in _VALUED_OPTIONS)
    return folder, globs[index:]


def as_git_sees(glob: str | None) -> str | None:
    """Braces with no comma, as in stash@{0}, are the shell's text."""
    if glob is None:
        return None
    text = as_text(re.sub(r"(?<!\[)\{(?=[^,{}]*\})", "[{]", glob))
    return os.path.expanduser(text) if text and glob.startswith("~") else text


def _sets_alias(step: Step) -> bool:
    return step.program == "git" and any(re.match(r"(--config-env=)?alias\.", it or "", re.I) for it in step.words)


def _spelled_out(command: GitCommand, git: Git, cancelled: Event, depth: int) -> Iterator[GitCommand]:
    """What an alias runs. One that cannot be followed stays as it is, and so counts as unknown."""
    action, folder = command.action, command.folder
    if not depth or not action or action in _BUILT_IN or folder is None:
        yield command
        return
    meaning = git.at(folder).setting(f"alias.{action}", cancelled)
    if meaning.startswith("!"):
        yield command  # a shell script, which may do more than the git commands in it
        meanings = [step.globs for step in read_script(meaning[1:]).steps if step.program == "git"]
    else:
        try:
            meanings = [["git", *map(as_glob, shlex.split(meaning))]] if meaning else []
        except ValueError:
            meanings = []
        if not meanings:
            yield command
    for globs in meanings:
        place, rest = past_global_options(globs, folder)
        words = [*map(as_git_sees, rest), *(command.words[1:] if globs is meanings[-1] else ())]
        yield from _spelled_out(GitCommand(place, words), git, cancelled, depth - 1)
