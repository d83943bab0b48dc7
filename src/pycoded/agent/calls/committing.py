"""Calls in a row that stage and then commit make one question, which shows the message and the files."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.agent.permissions.approval import Approval
from pycoded.agent.permissions.command_kinds import is_beside_git, writes_git
from pycoded.agent.permissions.git_rules import GitCommand, mentions_git
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.verdict import Verdict
from pycoded.agent.workers import in_worker
from pycoded.errors import ToolError
from pycoded.messages import Json
from pycoded.patterns import regex
from pycoded.text.masking import encodable
from pycoded.tools.assistant.commands import git_add, git_commit, run_command
from pycoded.tools.tool import Risk, Tool, ToolContext
from pycoded.workspace.syntax.script import is_option, read_script
from pycoded.workspace.workspace import Workspace

_ADD_OPTIONS = {"-A", "--all", "-u", "--update", "-v", "--verbose", "--"}
_COMMIT_OPTION = regex(r"-[aqsnv]+|--(all|quiet|signoff|no-verify|allow-empty|message=.*)", re.DOTALL)
_BEFORE_MESSAGE = regex(r"-[aqsnv]*m|--message")


class GitStep(NamedTuple):
    """What a call does, if that is no more than to stage and to commit. The paths are git's pathspecs."""

    added: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()  # only what is tracked there
    commits: bool = False


class Proposed(NamedTuple):
    call_id: str
    tool: Tool
    arguments: Json


async def with_commit(
    approval: Approval, verdict: Verdict, calls: Iterable[Proposed], policy: ExecutionPolicy, context: ToolContext
) -> tuple[Approval, Verdict, dict[str, str]]:
    """Widen the question on the first of `calls` to the commit that it leads to, if any.

    Also return the later calls that it now covers, each with the warning that was shown for it.
    """
    workspace, cancelled = context.workspace, context.cancelled
    sees_secrets = verdict.access.is_outside or verdict.access.sees_secrets
    with suppress(ToolError):  # the call itself will report it
        finding = partial(_one_commit, calls, workspace, cancelled, shell_sees_secrets=sees_secrets)
        if found := await in_worker(finding, cancelled):
            taken, shown = found
            later = {it.call_id: await policy.judge(it.tool, it.arguments, workspace, cancelled) for it in taken[1:]}
            verdicts = [verdict, *later.values()]
            asking = [each for each in verdicts if each.warning or not each.is_allowed]
            offer = dict.fromkeys(rule for it in asking for rule in it.offer) if all(it.offer for it in asking) else ()
            warning = " ".join(dict.fromkeys(each.warning for each in verdicts if each.warning))
            risks = {each.risk or call.tool.risk for each, call in zip(verdicts, taken, strict=True)}
            widened = replace(
                approval,
                name=", ".join(dict.fromkeys(call.tool.name for call in taken)),
                words=", ".join(dict.fromkeys(call.tool.wording.verb for call in taken)),
                risk=Risk.DANGEROUS if Risk.DANGEROUS in risks else approval.risk,
                arguments=approval.arguments | shown if "command" in shown and approval.shell_argument else shown,
                warning=warning,
                shell_argument="command" if "command" in shown else "",
            )
            ahead = {call_id: each.warning for call_id, each in later.items()}
            return widened, replace(verdict, warning=warning, offer=tuple(offer)), ahead
    return approval, verdict, {}


def _one_commit(
    calls: Iterable[Proposed], workspace: Workspace, cancelled: Event, *, shell_sees_secrets: bool
) -> tuple[list[Proposed], Json] | None:
    """The calls up to the first commit, and what to show of them. None if any other call comes before it."""
    taken, steps = [], list[GitStep]()
    for call in calls:
        if (own := _steps_of(call, workspace)) is None:
            return None
        taken.append(call)
        steps += own
        if any(step.commits for step in own):
            break
    if sum(step.commits for step in steps) != 1 or not steps[-1].commits:
        return None
    commands = [call.arguments["command"] for call in taken if call.tool is run_command]
    added, updated = [path for it in steps for path in it.added], [path for it in steps for path in it.updated]
    files = workspace.project.git.files_to_commit(
        added, updated, cancelled, with_secrets=bool(commands) and shell_sees_secrets
    )
    shown: Json = {"command": "\n".join(commands)} if commands else {}
    if taken[-1].tool is git_commit:
        shown["message"] = taken[-1].arguments["message"]
    return taken, shown | {"files": encodable("\n".join(files)) or "(none)"}


def _steps_of(call: Proposed, workspace: Workspace) -> list[GitStep] | None:
    tool, arguments = call.tool, call.arguments
    if tool is git_commit:
        return [GitStep((".",) if arguments["add_all"] else (), commits=True)]
    if tool is git_add:
        try:
            paths = workspace.pipeline.resolve_all(["."] if arguments["all"] else arguments["paths"])
        except ToolError:
            return None
        return [GitStep(tuple(f":(literal){path or '.'}" for path in paths))]
    if tool is not run_command or arguments["needs"] or not mentions_git(arguments["command"]):
        return None
    script = read_script(arguments["command"])
    if not is_beside_git(script) or script.wrapped or any(step.program == "cd" for step in script.steps):
        return None
    commands = (GitCommand(None, step.words[1:]) for step in script.steps if step.program == "git")
    steps = [_step_of(command) for command in commands if writes_git(command)]
    return [step for step in steps if step is not None] if steps and None not in steps else None


def _step_of(command: GitCommand) -> GitStep | None:
    words = command.words[1:]
    if command.action == "add" and None not in words and set(filter(is_option, words)) <= _ADD_OPTIONS:
        paths = tuple(command.operands) or (":/",)
        return GitStep(updated=paths) if command.has("-u", "--update") else GitStep(paths)
    if command.action != "commit":
        return None
    options = _without_messages(words)
    if not all(word and (_COMMIT_OPTION.fullmatch(word) or _BEFORE_MESSAGE.fullmatch(word)) for word in options):
        return None
    takes_all = any(re.match(r"-[qsnv]*a|--all$", word or "") for word in options)
    return GitStep(updated=(":/",) if takes_all else (), commits=True)


def _without_messages(words: Sequence[str | None]) -> list[str | None]:
    pairs = zip([None, *words], words, strict=False)
    return [word for before, word in pairs if not _BEFORE_MESSAGE.fullmatch(before or "")]
