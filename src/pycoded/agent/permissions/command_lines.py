"""Applies the rules that may have to read a command line. What they deny raises a ToolError."""

from collections.abc import Sequence
from threading import Event
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pycoded.agent.permissions.git_rules import GitCommand, find_git_commands, loss_warning, mentions_git
from pycoded.agent.permissions.paths_reached import PathsReached
from pycoded.agent.permissions.rules import Rule, Rules, may_be_offered, resembles, suggest, untimed
from pycoded.agent.permissions.verdict import Verdict, check_claude, check_paths, denial, possible_command
from pycoded.errors import DeniedError
from pycoded.messages import Json
from pycoded.tools.tool import Effect, Tool
from pycoded.workspace.syntax.script import Script, Words, is_setting, read_script
from pycoded.workspace.workspace import Workspace

MAX_OFFERED_RULES = 3
MAX_OFFERED_CHARACTERS = 200
_UNSURE = "Your deny rules cannot be checked, because what this command would run is not certain."


def question_on(rules: Rules, tool: Tool, arguments: Json, workspace: Workspace, cancelled: Event) -> str:
    """Why Claude Code's ask rules want the user asked about a call, if they do."""
    if not (asks := rules.claude_asks):
        return ""
    try:
        check_claude(asks, tool, arguments, workspace)
        if Effect.DELEGATE in tool.effects:
            asks.check_subagent(arguments["agent"])
        if "web_fetch" in tool.does_work_of and (rule := rules.asking_about_link(arguments["url"])):
            raise DeniedError(rule)
        if (command := possible_command(tool, arguments)) is None:
            return ""
        reached = PathsReached(script := read_script(command), workspace, cancelled)
        is_unsure = asks.check_command(command, script, reached, is_confined=True)
    except DeniedError as covered:
        return f"The rule {covered.rule} asks about this."
    return "An ask rule in Claude Code's settings may cover this." if is_unsure else ""


class Examined(NamedTuple):
    """A command line that no rule denies."""

    script: Script
    reached: PathsReached
    git_commands: Sequence[GitCommand]
    warning: str


def examine(
    rules: Rules, command: str, workspace: Workspace, cancelled: Event, *, is_confined: bool = False
) -> Examined:
    script = read_script(command)
    reached = PathsReached(script, workspace, cancelled)
    git_commands = find_git_commands(reached.placed, workspace.project.git, cancelled)
    is_unsure = bool(rules.of("deny", "command", "path")) and _check_script(rules, script, git_commands, reached)
    if rules.claude:
        unaliased = replace(script, wrapped=[*script.wrapped, *(["git", *it.words] for it in git_commands)])
        is_unsure |= rules.claude.check_command(command, unaliased, reached, is_confined=is_confined)
    warning = loss_warning(command, script, git_commands, workspace, cancelled) or (_UNSURE if is_unsure else "")
    return Examined(script, reached, git_commands, warning)


def judge_command(rules: Rules, command: str, workspace: Workspace, cancelled: Event, *, asks: bool) -> Verdict:
    """Judge a command line that no sandbox confines. With `asks` false, only denials and warnings are looked for."""
    if not (asks or rules.of("deny", "command", "path") or rules.claude or mentions_git(command)):
        return Verdict()
    found = examine(rules, command, workspace, cancelled)
    return Verdict(warning=found.warning) if found.warning or not asks else allowance(rules, found, "command")


def allowance(
    rules: Rules, found: Examined, kind: Literal["command", "outside"], *, is_inside: bool = False
) -> Verdict:
    """Whether the rules cover the script, or else the narrowest ones that would. One for outside holds inside too."""
    script, reached, exactly = found.script, found.reached, "exactly" if kind == "command" else "outside exactly"
    if not (script.fits_rules and script.forms):
        return Verdict()
    allowed = rules.of("allow", kind, exactly, "outside", "outside exactly")
    # Only in the sandbox does a rule for `pytest` cover `timeout 60 pytest`. Elsewhere it runs what the user named.
    readings = [(form, untimed(form)) if is_inside else (form,) for form in script.forms]
    holding = [rule for rule in allowed if any(rule.covers_command(words) for each in readings for words in each)]
    missing = [each[-1] for each in readings if not any(any(map(rule.covers_command, each)) for rule in holding)]
    if not missing:
        return Verdict(is_allowed=reached.stays_within([rule.words for rule in holding]))
    for narrow in (_usual_rule, _exact_rule):
        offer = tuple(dict.fromkeys(filter(None, map(narrow, missing))))
        if (
            len(offer) <= MAX_OFFERED_RULES
            and all(any(rule.covers_command(words) for rule in offer) for words in missing)
            and reached.stays_within([rule.words for rule in (*holding, *offer)], may_name_secrets=False)
        ):
            return Verdict(offer=tuple(replace(it, kind=kind if it.kind == "command" else exactly) for it in offer))
    return Verdict()


def _usual_rule(words: Words) -> Rule | None:
    prefix = suggest(words)
    return Rule("allow", "command", tuple(prefix)) if prefix else _exact_rule(words)


def _exact_rule(words: Words) -> Rule | None:
    known = tuple(word for word in words if word is not None)
    text = " ".join(known)
    is_readable = len(known) == len(words) and len(text) <= MAX_OFFERED_CHARACTERS and text.isprintable()
    if not is_readable or not may_be_offered(words):
        return None
    return Rule("allow", "exactly", known)


def _check_script(rules: Rules, script: Script, git_commands: Sequence[GitCommand], reached: PathsReached) -> bool:
    """Raise if a deny rule covers the script. Return whether one might, as part of the script is unknown."""
    is_unsure = not script.is_understood
    commands: list[Words] = [*script.commands, *(["git", *each.words] for each in git_commands)]  # aliases expanded
    commands += (form for form in script.forms if is_setting(form[0]))
    for rule in rules.of("deny", "command"):
        answers = [resembles(words, rule.words) for words in commands]
        if any(answers):
            raise denial(rule)
        is_unsure |= None in answers
    if rules.of("deny", "path"):
        paths, is_complete = reached.paths()
        check_paths(rules, paths)
        is_unsure |= not is_complete
    return is_unsure
