"""What the git commands in a script would destroy."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from threading import Event

from pycoded.agent.permissions.script import Script, Words, has_option, is_option, program_of
from pycoded.errors import ToolError
from pycoded.workspace.git import Git
from pycoded.workspace.workspace import Workspace

LISTED_FILES = 10
MAX_FOLDERS = 16
_ACTIONS = ("reset", "checkout", "switch", "restore", "clean", "stash", "rm", "read-tree")
_VALUED_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
_UNKNOWN = "This git command may discard uncommitted work, and which files cannot be told beforehand."


def may_discard(command: str) -> bool:
    """A quick look, which spares most commands the parser."""
    bare = re.sub(r"\\\n|['\"\\]", "", command).lower()
    return "git" in bare and any(action in bare for action in _ACTIONS)


def loss_warning(command: str, script: Script, workspace: Workspace, cancelled: Event) -> str:
    if not may_discard(command):
        return ""
    lost: dict[str, None] = {}
    is_unknown = not script.commands
    is_elsewhere = "GIT_DIR=" in command or "GIT_WORK_TREE=" in command
    folders: list[Path | None] = [workspace.root]  # a `cd` may fail or be in a subshell, so earlier ones stay
    for words in script.commands:
        if words[0] in ("cd", "pushd"):
            target = words[-1] if len(words) > 1 else "~"
            folders += [_enter(folder, target) for folder in folders] if len(folders) < MAX_FOLDERS else [None]
        elif program_of(words[0]) == "git":
            for start in dict.fromkeys(folders):
                folder, rest = _past_global_options(words, start)
                if not _is_destructive(rest):
                    continue
                if folder is None or is_elsewhere:
                    is_unknown = True
                elif os.path.isdir(folder):
                    try:
                        lost |= dict.fromkeys(_lost_files(rest, workspace.git.at(folder), cancelled))
                    except ToolError as error:
                        is_unknown |= "not a git repository" not in str(error)
    if not lost:
        return _UNKNOWN * is_unknown
    more = f" and {len(lost) - LISTED_FILES} more" * (len(lost) > LISTED_FILES)
    return f"This would discard uncommitted work in {', '.join(list(lost)[:LISTED_FILES])}{more}."


def _enter(folder: Path | None, target: str | None) -> Path | None:
    return None if folder is None or target is None or target == "-" else folder / os.path.expanduser(target)


def _past_global_options(words: Words, folder: Path | None) -> tuple[Path | None, Words]:
    index = 1
    while index < len(words) - 1 and is_option(option := words[index] or ""):
        if option == "-C":
            folder = _enter(folder, words[index + 1])
        elif option.startswith(("--git-dir", "--work-tree")):
            folder = None
        index += 1 + (option in _VALUED_OPTIONS)
    return folder, words[index:]


def _is_destructive(words: Words) -> bool:
    match words:
        case ["reset", *rest]:
            return has_option(rest, "--hard") or None in rest
        case ["rm" | "checkout-index", *rest]:
            return has_option(rest, "-f", "--force") and not has_option(rest, "--cached")
        case ["read-tree", *rest]:
            return has_option(rest, "--reset") and has_option(rest, "-u")
        case ["switch", *rest]:
            return has_option(rest, "-f", "--force", "--discard-changes")
        case ["restore", *rest]:
            return has_option(rest, "-W", "--worktree") or not has_option(rest, "-S", "--staged")
        case ["clean", *rest]:
            return not any(re.fullmatch(r"-[dfxXq]*n[dfxXq]*|--dry-run", word or "") for word in rest)
        case ["checkout", *rest]:
            return has_option(rest, "-f", "--force") or not has_option(rest, "-b", "-B")
        case ["stash", "drop" | "clear" | None, *_]:
            return True
    return False


def _lost_files(words: Words, git: Git, cancelled: Event) -> Iterator[str]:
    action, *rest = words
    is_unsure = None in rest or has_option(rest, "--pathspec-from-file", "-e", "--exclude")
    operands = [] if is_unsure else [word for word in rest if word and not is_option(word)]
    if action == "stash":
        stash = (operands[1:] or ["0"])[0] if operands[:1] == ["drop"] else None
        yield from (f"{path} (stashed)" for path in git.stashed_files(stash, cancelled))
    elif action == "clean":
        options = [option for option in ("-d", "-x", "-X") if has_option(rest, option)]
        yield from git.files_to_clean(options, operands, cancelled)
    elif action == "rm":
        yield from git.changed_files(operands, cancelled)
    elif (
        is_unsure
        or action in ("reset", "switch", "read-tree")
        or ("--" not in rest and has_option(rest, "-f", "--force"))
    ):
        yield from git.changed_files([], cancelled)
    elif operands:  # a branch's name matches no file, and git itself guards a change of branch
        yield from git.changed_files(operands, cancelled)
