"""Applies the rules to one call, or to one set of changes. What they deny raises a ToolError."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from pycoded.agent.permissions.rules import Rule, Rules
from pycoded.errors import DeniedError, OutsideError, ToolError, UnapprovedError
from pycoded.messages import Json
from pycoded.text.masking import encodable
from pycoded.tools.tool import Risk, Tool
from pycoded.workspace.edit.changes import ChangeSet, FileChange
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.agent.permissions.claude_denials import ClaudeDenials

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
    check_paths(rules, _spellings(paths, workspace))
    if rules.claude:
        check_claude(rules.claude, tool, arguments, workspace)
    if any(rule.covers_tool(name) for rule in rules.of("allow", "tool") for name in names):
        from pycoded.agent.permissions.paths_reached import is_guarded

        return Verdict(is_allowed=not any(is_guarded(path, workspace.project.bounds) for path in paths))
    return Verdict(offer=(Rule("allow", "tool", (names[0],)),))


def check_claude(claude: "ClaudeDenials", tool: Tool, arguments: Json, workspace: Workspace) -> None:
    paths = _paths_of(tool, arguments)
    reached = (*_spellings(paths, workspace), *_spellings_outside(paths, workspace))
    claude.check_call(tool, [*tool.does_work_of, *tool.work_in(arguments)], reached)


def _paths_of(tool: Tool, arguments: Json) -> Sequence[str]:
    return tool.paths_in(arguments) if tool.paths or tool.command else list(_possible_paths(arguments))


def judge_stop(rules: Rules, stop: UnapprovedError) -> Verdict:
    """A rule for reading a folder does not cover the secret files in it."""
    if not isinstance(stop, OutsideError):
        return Verdict()
    for rule in rules.of("allow", "read", "write"):
        if rule.location == stop.path or (rule.covers_location(stop.path) and not stop.is_secret):
            return Verdict(is_allowed=True)
    return Verdict(offer=(Rule("allow", "read", (stop.offer,)),) if stop.offer and stop.offer.isprintable() else ())


def judge_changes(rules: Rules, changes: ChangeSet) -> Verdict:
    check_paths(rules, (change.path for change in changes))
    if not all(map(_is_ordinary_edit, changes)):
        return Verdict()
    return Verdict(is_allowed=bool(rules.of("allow", "edits")), offer=(Rule("allow", "edits"),))


def _is_ordinary_edit(change: FileChange) -> bool:
    return change.after is not None and change.after.kind != "link"


def check_paths(rules: Rules, paths: Iterable[str]) -> None:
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
