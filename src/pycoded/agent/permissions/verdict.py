"""Applies the rules to one call, or to one set of changes. What they deny raises a ToolError."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

from pycoded.agent.permissions.losses import loss_warning, may_discard
from pycoded.agent.permissions.prefixes import resembles, starts_with, suggest
from pycoded.agent.permissions.rules import Rule, Rules
from pycoded.agent.permissions.script import Script, read_script
from pycoded.errors import ToolError
from pycoded.messages import Json
from pycoded.workspace.changes import ChangeSet, FileChange
from pycoded.workspace.workspace import Workspace

MAX_OFFERED_PREFIXES = 3
# Writing one of these is enough to have a program started, or a tool added.
_POWERFUL_NAMES = {
    *(".mcp.json", ".ruby_coded", ".rubycoded", ".agents", ".claude", ".envrc", ".vscode", ".husky", ".githooks"),
    *(
        ".pre-commit-config.yaml",
        "lefthook.yml",
        ".bashrc",
        ".bash_profile",
        ".zshrc",
        ".profile",
        ".gitconfig",
        ".ssh",
    ),
}
_UNSURE = "Your deny rules cannot be checked, because what this command would run is not certain."


@dataclass(frozen=True)
class Verdict:
    is_allowed: bool = False
    warning: str = ""  # why the user must be asked, whatever is allowed
    offer: tuple[Rule, ...] = ()  # what "always allow" would add

    @property
    def offer_text(self) -> str:
        names = [" ".join(rule.words) + " …" * (rule.kind == "command") for rule in self.offer]
        return ", ".join(name or "edits" for name in names)


def judge_call(rules: Rules, names: Sequence[str], arguments: Json, workspace: Workspace) -> Verdict:
    """By any name of its tool, and the paths that it names."""
    for entry in rules.entries:
        if entry.problem and entry.effect == "deny":
            raise ToolError(f"{entry.problem} No tool runs until the user fixes it, or removes it with /permissions.")
    for rule in rules.of("deny", "tool"):
        if any(map(rule.covers_tool, names)):
            raise _denial(rule)
    _check_paths(rules, _spellings(_named_paths(arguments), workspace))
    if any(rule.covers_tool(name) for rule in rules.of("allow", "tool") for name in names):
        return Verdict(is_allowed=True)
    return Verdict(offer=(Rule("allow", "tool", (names[0],)),))


def judge_command(rules: Rules | None, command: str, workspace: Workspace, cancelled: Event, *, asks: bool) -> Verdict:
    """Without `asks`, it would run anyway, so only what could stop it is looked for."""
    has_denials = rules is not None and bool(rules.of("deny", "command") or rules.of("deny", "path"))
    if not (asks or has_denials or may_discard(command)):
        return Verdict()
    script = read_script(command)
    is_unsure = rules is not None and has_denials and _check_script(rules, script, workspace)
    warning = loss_warning(command, script, workspace, cancelled) or _UNSURE * is_unsure
    if warning or rules is None or not script.is_plain or not script.written:
        return Verdict(warning=warning)
    allowed = rules.of("allow", "command")
    missing = [words for words in script.written if not any(starts_with(words, rule.words) for rule in allowed)]
    prefixes = list(dict.fromkeys(tuple(suggest(words) or ()) for words in missing))
    if not all(prefixes) or len(prefixes) > MAX_OFFERED_PREFIXES:
        return Verdict()
    return Verdict(is_allowed=not missing, offer=tuple(Rule("allow", "command", prefix) for prefix in prefixes))


def judge_changes(rules: Rules, changes: ChangeSet) -> Verdict:
    _check_paths(rules, (change.path for change in changes))
    if not all(map(_is_ordinary_edit, changes)):
        return Verdict()
    return Verdict(is_allowed=bool(rules.of("allow", "edits")), offer=(Rule("allow", "edits"),))


def _is_ordinary_edit(change: FileChange) -> bool:
    is_powerful = not _POWERFUL_NAMES.isdisjoint(change.path.lower().split("/"))
    return change.after is not None and change.after.kind != "link" and not is_powerful


def _check_script(rules: Rules, script: Script, workspace: Workspace) -> bool:
    """Return whether a deny rule might cover it, though none is known to."""
    is_unsure = not script.is_understood
    for rule in rules.of("deny", "command"):
        answers = [resembles(words, rule.words) for words in script.commands]
        if any(answers):
            raise _denial(rule)
        is_unsure |= None in answers
    operands = {word.rpartition("=")[2] for words in script.commands for word in words if word}
    _check_paths(rules, _spellings([*operands, *script.files], workspace))
    return is_unsure


def _check_paths(rules: Rules, paths: Iterable[str]) -> None:
    if denied := rules.of("deny", "path"):
        for path in paths:
            for rule in denied:
                if rule.covers_path(path):
                    raise _denial(rule)


def _named_paths(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _named_paths(inner, str(key))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _named_paths(inner, name)
    elif isinstance(value, str) and name.lower().endswith(("path", "paths")):
        yield value


def _spellings(paths: Iterable[str], workspace: Workspace) -> Iterator[str]:
    """Each path as it is written, and where its links lead."""
    for path in paths:
        with suppress(ToolError):
            yield workspace.pipeline.resolve(path)
            if not (written := os.path.relpath(workspace.root / path, workspace.root)).startswith("../"):
                yield written


def _denial(rule: Rule) -> ToolError:
    return ToolError(f"The user's rule `deny {rule}` forbids this. Do not try another way to do the same.")
