"""What the git commands in a script would destroy, if they are not known to be harmless."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from threading import Event

from pycoded.agent.permissions.git_commands import MAX_EXAMINED, READING, GitCommand
from pycoded.agent.permissions.script import Script
from pycoded.agent.permissions.wrappers import EVALUATORS, OPAQUE, SHELLS
from pycoded.errors import ToolError
from pycoded.workspace.git_work import Work
from pycoded.workspace.workspace import Workspace

LISTED_FILES = 10
_UNKNOWN = "This git command may discard uncommitted work, and which files cannot be told beforehand."
_REMOTE = "This would overwrite or delete commits on the remote, which may be someone's only copy."
_DISCARDING = re.compile(r"\bgit\W+(reset --hard|checkout|restore|clean|stash drop|stash clear)\b", re.IGNORECASE)
# These leave uncommitted work where it is. After any other command, it may not be where it is seen now.
_MOVING_NO_WORK = READING | {"fetch", "push", "pull", "config", "remote", "branch", "tag", "switch", "checkout"}
_MOVING_NO_WORK |= {"clean", "clone", "worktree", "submodule"}
_RESUMABLE = ("merge", "rebase", "cherry-pick", "revert", "am")


def loss_warning(
    text: str, script: Script, commands: Sequence[GitCommand], workspace: Workspace, cancelled: Event
) -> str:
    runs_text = not script.steps or any(step.program in ("", *SHELLS, *EVALUATORS, *OPAQUE) for step in script.steps)
    if runs_text and not script.is_understood:  # as in `echo git reset --hard | sh`
        seen = {command.action for command in commands}
        if any(found.lower().split()[0] not in seen for found in _DISCARDING.findall(text)):
            commands = [*commands, GitCommand(workspace.root, [None])]
    if sum(not command.is_harmless for command in commands) > MAX_EXAMINED:
        return _UNKNOWN
    lost: dict[str, None] = {}
    at_risk: dict[str, None] = {}
    is_unknown = False
    for index, command in enumerate(commands):
        if command.is_harmless:
            continue
        if command.action == "push" and not _is_leased(command):
            return _REMOTE
        earlier = commands[:index]
        if command.folder is None or "GIT_DIR=" in text or "GIT_WORK_TREE=" in text:
            is_unknown = True
        elif os.path.isdir(command.folder):
            try:
                work = Work(workspace.git, command.folder, cancelled)
                known = _lost(command, earlier, work)
                lost |= dict.fromkeys(known or ())
                at_risk |= dict.fromkeys(work.everything() if known is None else _moved(command, earlier, work))
            except ToolError as error:
                is_new = any(each.action == "init" for each in earlier) and _discards_files(command)
                is_unknown |= is_new or "not a git repository" not in str(error)
    if lost:
        return f"This would discard uncommitted work in {_listed(lost | at_risk)}."
    if at_risk:
        return f"This git command is not known to be harmless, and there is work to lose in {_listed(at_risk)}."
    return _UNKNOWN if is_unknown else ""


def _listed(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - LISTED_FILES} more" if len(listed) > LISTED_FILES else ""
    return ", ".join(listed[:LISTED_FILES]) + more


def _is_leased(push: GitCommand) -> bool:
    """Such a push overwrites only commits that were fetched, and so are kept here."""
    return GitCommand(None, [word for word in push.words if not (word or "").startswith("--force-")]).is_harmless


def _lost(command: GitCommand, earlier: Sequence[GitCommand], work: Work) -> Iterable[str] | None:
    """None if what the command does is not known."""
    operands, is_unsure = command.operands, None in command.words
    match command.action:
        case "stash" if command.subcommand in ("drop", "clear", None):
            # Each stash or drop before it renumbers the others.
            is_one = command.subcommand == "drop" and not is_unsure and all(it.action != "stash" for it in earlier)
            return work.stashed((operands[1:] or ["0"])[0] if is_one else None)
        case "clean":
            options = [option for option in ("-d", "-x", "-X") if command.has(option)]
            forces = sum(word.count("f") for word in command.words if word and re.fullmatch(r"-\w+|--f\w*", word))
            options += ["-ff"] if forces > 1 or is_unsure else []
            return work.to_clean(options, [] if is_unsure or command.has("-e", "--exclude") else operands)
        case "worktree" if command.subcommand == "remove":
            return work.in_worktrees(None if is_unsure else operands[1:], is_forced=command.has("-f", "--force"))
        case "branch" | "tag" | "update-ref":
            return _lost_commits(command, earlier, work)
        case "reflog" | "prune" | "gc":
            return work.only_in_reflog()
        case action if action in _RESUMABLE and command.has("--abort", "--skip"):
            return work.edited_since_conflict()
        case "checkout" | "switch" | "reset" | "restore" | "rm" | "read-tree" | "checkout-index":
            return [*_overwritten(command, work), *_lost_commits(command, earlier, work)]
    return None


def _overwritten(command: GitCommand, work: Work) -> Iterator[str]:
    action, words = command.action, command.words
    is_forced = command.has("-f", "--force", "--discard-changes")
    if action in ("checkout", "switch") and command.resets_branch and not is_forced:
        return
    sources = [word.partition("=")[2] for word in words if word and word.startswith("--source=")]
    commits = [word for word in (*sources, *command.operands[:1]) if action != "rm" and work.is_commit(word)]
    paths = [word for word in command.operands if word not in commits or action == "restore"]
    if action == "checkout" and "--" in words:
        paths = [word for word in words[words.index("--") + 1 :] if word]
    is_whole = (
        None in words
        or command.has("--pathspec-from-file")
        or action in ("reset", "switch", "read-tree", "checkout-index")
        or (action == "checkout" and "--" not in words and is_forced)
        or (not paths and command.has("-p", "--patch"))
    )
    if is_whole or paths:  # with neither it changes branch, which git itself guards
        scope = [] if is_whole else paths
        yield from work.changed(scope)
        if command.has("--recurse-submodules") or work.recurses:
            yield from work.in_submodules()
        for commit in commits:
            yield from work.in_the_way(commit, scope)


def _lost_commits(command: GitCommand, earlier: Sequence[GitCommand], work: Work) -> list[str]:
    if not (refs := _replaced_refs(command)):
        return []
    is_deleted = command.action not in ("checkout", "switch")  # those two leave the current commit in the reflog
    gone = [ref for each in earlier if not each.is_harmless for ref in _replaced_refs(each)]
    return work.only_on(refs, gone, counts_head=not is_deleted)


def _replaced_refs(command: GitCommand) -> list[str]:
    """As patterns, in which `*` stands for a name that is not known."""
    names = ["*"] if None in command.words else command.operands
    match command.action:
        case "branch" if command.has("-M", "-C", "-m", "-c", "--move", "--copy"):
            return [f"refs/heads/{name}" for name in names[-1:] if names[:-1] != [name]]
        case "branch" | "tag":
            kind = "tags" if command.action == "tag" else "remotes" if command.has("-r", "--remotes") else "heads"
            return [f"refs/{kind}/{name}" for name in (names if command.has("-D", "-d", "--delete") else names[:1])]
        case "checkout" | "switch" if command.resets_branch:
            return [f"refs/heads/{name}" for name in names[:1]]
        case "update-ref":
            return ["refs/*"] if command.has("--stdin") else names[:1]
    return []


def _moved(command: GitCommand, earlier: Sequence[GitCommand], work: Work) -> Iterable[str]:
    """The work that earlier commands may have put in this one's way, as in `git stash && git stash drop`."""
    movers = [each for each in earlier if each.action not in _MOVING_NO_WORK and each.subcommand != "list"]
    if command.action == "stash":
        stashes = [each for each in movers if each.action == "stash" and each.subcommand in ("", "push", "save")]
        if any(each.has("-a", "--all") for each in stashes):
            return [*work.uncommitted(), *work.ignored()]
        if any(each.has("-u", "--include-untracked") for each in stashes):
            return work.uncommitted()
        return work.changed([]) if stashes else ()
    if command.action == "branch" and command.has("-D", "-d", "--delete"):
        return work.uncommitted() if any(each.action == "commit" for each in movers) else ()
    if not _discards_files(command) or (command.action == "checkout" and _changes_branch(command, work)):
        return ()
    found: list[str] = []
    for each in movers:
        if each.action == "stash" and each.subcommand == "pop":
            found += work.stashed(None)
        elif each.action in ("add", "stage", "update-index", "mv"):
            found += [*work.uncommitted(), *(work.ignored() if each.has("-f", "--force") else ())]
        elif each.action in ("rm", "reset", "restore") and each.is_harmless and command.action == "clean":
            found += work.changed([])  # unstaged, a new file is untracked
    return found


def _discards_files(command: GitCommand) -> bool:
    return command.action in ("reset", "checkout", "restore", "clean", "rm") or command.has("--discard-changes", "-f")


def _changes_branch(checkout: GitCommand, work: Work) -> bool:
    if "--" in checkout.words or checkout.has("-f", "--force"):
        return False
    return checkout.has("-B") or not any(work.may_be_path(word) for word in checkout.operands)
