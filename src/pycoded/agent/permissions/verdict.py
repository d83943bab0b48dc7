"""Applies the rules to one call, or to one set of changes. What they deny raises a ToolError."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from threading import Event
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.permissions.git_rules import GitCommand, find_git_commands, loss_warning, mentions_git
from pycoded.agent.permissions.paths_reached import PathsReached, is_guarded
from pycoded.agent.permissions.rules import Rule, Rules, may_be_offered, resembles, suggest, untimed
from pycoded.errors import DeniedError, OutsideError, ToolError, UnapprovedError
from pycoded.messages import Json
from pycoded.text.masking import encodable
from pycoded.tools.tool import Effect, Risk, Tool
from pycoded.workspace.edit.changes import ChangeSet, FileChange
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.syntax.script import Script, Words, is_setting, read_script
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.agent.permissions.claude_denials import ClaudeDenials

MAX_OFFERED_RULES = 3
MAX_OFFERED_CHARACTERS = 200
_OFFERS = {
    "command": "{words} …",
    "tool": "{words}",
    "host": "{words}",
    "outside": "{words} … outside the sandbox",
    "outside exactly": "exactly {words} outside the sandbox",
    "read": "reading {words}",
    "write": "writing {words}",
    "secrets": "commands to see them",
}
_UNSURE = "Your deny rules cannot be checked, because what this command would run is not certain."


class Verdict(Struct, frozen=True):
    is_allowed: bool = False
    warning: str = ""  # why the user must be asked, whatever is allowed
    offer: tuple[Rule, ...] = ()  # what "always allow" would add
    is_sandboxed: bool = False  # a command that is asked about only for its needs, and reviewed for its changes after
    access: Access = Access(is_outside=True)  # what the call's commands may do
    is_independent: bool = False  # it may run beside other such calls
    risk: Risk | None = None  # of this very call, if that is not the tool's own
    hosts: tuple[Rule, ...] = ()  # those that the call asks for, which its approval allows until pycoded ends
    flag: str = ""  # the option that would allow it in a run with nobody to ask
    question: str = ""  # a rule wants the user asked, with the call's diff if it has one
    outside_action: str | None = None  # what a yes lets run outside the sandbox, even on unreviewed changes

    @property
    def offer_text(self) -> str:
        return ", ".join(_OFFERS.get(rule.kind, "{rule}").format(rule=rule, words=rule.text) for rule in self.offer)


def judge_call(rules: Rules, tool: Tool, arguments: Json, workspace: Workspace) -> Verdict:
    """Judge a call by its tool and by the paths among its arguments."""
    for entry in rules.entries:
        if entry.problem and entry.ruling == "deny":
            raise ToolError(f"{entry.problem} No tool runs until the user fixes it, or removes it with /permissions.")
    names = tool.names or (tool.name,)
    for rule in rules.of("deny", "tool"):
        if any(map(rule.covers_tool, names)) or rule.covers_work([*tool.does_work_of, *tool.work_in(arguments)]):
            raise denial(rule)
    paths = _paths_of(tool, arguments)
    _check_paths(rules, _spellings(paths, workspace))
    if rules.claude:
        _check_claude(rules.claude, tool, arguments, workspace)
    if any(rule.covers_tool(name) for rule in rules.of("allow", "tool") for name in names):
        return Verdict(is_allowed=not any(is_guarded(path, workspace.project.bounds) for path in paths))
    return Verdict(offer=(Rule("allow", "tool", (names[0],)),))


def question_on(rules: Rules, tool: Tool, arguments: Json, workspace: Workspace, cancelled: Event) -> str:
    """Why Claude Code's ask rules want the user asked about a call, if they do."""
    if not (asks := rules.claude_asks):
        return ""
    try:
        _check_claude(asks, tool, arguments, workspace)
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


def _check_claude(claude: "ClaudeDenials", tool: Tool, arguments: Json, workspace: Workspace) -> None:
    paths = _paths_of(tool, arguments)
    reached = (*_spellings(paths, workspace), *_spellings_outside(paths, workspace))
    claude.check_call(tool, [*tool.does_work_of, *tool.work_in(arguments)], reached)


def _paths_of(tool: Tool, arguments: Json) -> Sequence[str]:
    return tool.paths_in(arguments) if tool.paths or tool.command else list(_possible_paths(arguments))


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


def judge_stop(rules: Rules, stop: UnapprovedError) -> Verdict:
    """A rule for reading a folder does not cover the secret files in it."""
    if not isinstance(stop, OutsideError):
        return Verdict()
    for rule in rules.of("allow", "read", "write"):
        if rule.location == stop.path or (rule.covers_location(stop.path) and not stop.is_secret):
            return Verdict(is_allowed=True)
    return Verdict(offer=(Rule("allow", "read", (stop.offer,)),) if stop.offer and stop.offer.isprintable() else ())


def judge_changes(rules: Rules, changes: ChangeSet) -> Verdict:
    _check_paths(rules, (change.path for change in changes))
    if not all(map(_is_ordinary_edit, changes)):
        return Verdict()
    return Verdict(is_allowed=bool(rules.of("allow", "edits")), offer=(Rule("allow", "edits"),))


def _is_ordinary_edit(change: FileChange) -> bool:
    return change.after is not None and change.after.kind != "link"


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
        _check_paths(rules, paths)
        is_unsure |= not is_complete
    return is_unsure


def _check_paths(rules: Rules, paths: Iterable[str]) -> None:
    if denied := rules.of("deny", "path"):
        for path in paths:
            for rule in denied:
                if rule.covers_path(path):
                    raise denial(rule, f"access to {encodable(path)}")


def possible_command(tool: Tool, arguments: Json) -> str | None:
    """The declared command or, if the tool says nothing of its arguments, the one that is called `command`."""
    command = tool.command_in(arguments) if tool.paths or tool.command else arguments.get("command")
    return command if isinstance(command, str) else None


def _possible_paths(value: object, name: str = "") -> Iterator[str]:
    """For a tool that says nothing of its arguments. The guess can hold a call back, but never allows one."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _possible_paths(inner, str(key))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _possible_paths(inner, name)
    elif isinstance(value, str) and name.lower().endswith(("path", "paths")):
        yield value


def _spellings(paths: Iterable[str], workspace: Workspace) -> Iterator[str]:
    """Each path as it is written, and where its links lead."""
    for path in paths:
        with suppress(ToolError):
            yield workspace.pipeline.resolve(path)
            if written := workspace.project.bounds.name_of(os.path.normpath(workspace.root / path)):
                yield written


def _spellings_outside(paths: Iterable[str], workspace: Workspace) -> Iterator[str]:
    for path in paths:
        with suppress(ValueError):  # not a possible path
            location = os.path.join(workspace.root, os.path.expanduser(path))
            yield from (os.path.normpath(location), os.path.realpath(location))


def denial(rule: Rule, what: str = "this") -> ToolError:
    return DeniedError(rule.quoted, what)
