"""Decides what a command may do in the sandbox, or that it runs outside, and what of that the user is asked."""

import os
from collections.abc import Sequence
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from pycoded.agent.permissions import command_kinds
from pycoded.agent.permissions.command_lines import Examined, allowance, examine
from pycoded.agent.permissions.git_rules import GitCommand
from pycoded.agent.permissions.grants import SECRETS, rules_for_host
from pycoded.agent.permissions.rules import Rule, Rules, suggest
from pycoded.agent.permissions.unreviewed import Unreviewed
from pycoded.agent.permissions.verdict import Verdict, denial
from pycoded.errors import ModeError, PycodedError, ToolError
from pycoded.patterns import regex
from pycoded.tools.tool import Risk
from pycoded.workspace.disk import is_within
from pycoded.workspace.paths.bounds import Bounds, is_own
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.secrets import is_project
from pycoded.workspace.workspace import Workspace

OUTSIDE = Rule("allow", "outside")
_NEEDS = regex(r"\s*[,;]\s*(?=(?:read|write|port|host|outside)\b)")
_NEED_FORMS = "needs takes outside, port N, host NAME, read PATH or write PATH, with commas between them."
_ONLY_READING = "In this mode a command may only read, so this did not run."
_MORE_THAN_GIT = (
    "This lets more than git change .git, which undo cannot bring back. Git in a command of its own would not."
)


def standing_access(rules: Rules, bounds: Bounds, wanted: Sequence[Rule] = ()) -> Access:
    """What the rules give every command, with what one command has asked for."""
    granted = [*rules.of("allow", "read", "write", "port"), *wanted]
    readable, writable = ({rule.location for rule in granted if rule.kind == kind} for kind in ("read", "write"))
    of_git = {path for path in writable if os.path.basename(path) == ".git" and bounds.name_of(path) is not None}
    return Access(
        writes_git=bool(of_git),
        sees_secrets=rules.shows_secrets,
        readable=tuple(sorted(readable)),
        writable=tuple(sorted(writable - of_git)),
        ports=tuple({int(rule.words[0]) for rule in granted if rule.kind == "port"}),
    )


class CommandJudge:
    """Judges one command that the sandbox can confine. It blocks."""

    def __init__(
        self, rules: Rules, workspace: Workspace, cancelled: Event, *, may_change: bool, unreviewed: Unreviewed
    ) -> None:
        self._rules = rules
        self._workspace = workspace
        self._project = workspace.project
        self._cancelled = cancelled
        self._git = command_kinds.GitFacts(workspace.project.git, workspace.root, cancelled)
        self._may_change = may_change
        self._unreviewed = unreviewed

    def judge(self, command: str, needs: str, *, is_job: bool, waives_all: bool) -> Verdict:
        needed = (rule for text in _NEEDS.split(needs.strip()) if text for rule in self._need(text))
        wanted = [rule for rule in needed if not self._is_met(rule)]
        found = examine(self._rules, command, self._workspace, self._cancelled, is_confined=True)
        script, in_git = found.script, list(filter(self._is_on_project, found.git_commands))
        # A repository that a command has made in the sandbox's /tmp does not exist outside.
        on_real_disk = [each for each in found.git_commands if each in in_git or os.path.isdir(each.folder or "")]
        why = command_kinds.why_outside(script, on_real_disk, self._git)
        writes_git = any(map(command_kinds.writes_git, in_git))
        if not self._may_change and (why or writes_git or is_job or any(rule.kind != "read" for rule in wanted)):
            raise ModeError(_ONLY_READING)
        if why or OUTSIDE in wanted:
            if self._rules.claude:
                self._rules.claude.check_command(command, script, found.reached, is_confined=False)
            return self._outside(found, why)
        missing = [rule for rule in wanted if not self._rules.holds(rule)]
        access = standing_access(self._rules, self._project.bounds, wanted)
        if not wanted and not is_job and command_kinds.only_reads(script, found.git_commands):
            is_named = command_kinds.prints_only_what_it_names(script, found.git_commands)
            named = found.reached.named() if is_named else None
            access = access._replace(only_reads=True, named=named, is_offline=True, ports=())
            waits = any(step.program == "sleep" for step in script.steps)  # so that the calls after it come later
            return Verdict(True, found.warning, access=access, is_sandboxed=True, is_independent=not waits)
        if not self._may_change:
            access = access._replace(only_reads=True, is_offline=True, ports=())
        access = access._replace(writes_git=access.writes_git or writes_git)
        verdict = replace(allowance(self._rules, found, "command", is_inside=True), access=access, risk=Risk.CONFIRM)
        verdict = replace(verdict, is_sandboxed=not (writes_git or found.warning))
        if missing:
            warning = " ".join(filter(None, [*map(self._warning_on, missing), found.warning]))
            offer = () if found.warning or writes_git else tuple(missing)
            hosts, risk = tuple(rule for rule in missing if rule.kind == "host"), self._risk_of(missing)
            return replace(verdict, warning=warning, offer=offer, risk=risk, hosts=hosts)
        if found.warning:
            return Verdict(warning=found.warning, access=access, risk=Risk.DANGEROUS)
        return _with_git_writable(verdict, found, waives_all=waives_all) if writes_git else verdict

    def judge_git_tool(self, verdict: Verdict, *, commits: bool) -> Verdict:
        """Hooks and filters run inside, unless a commit needs the user's key."""
        if commits and self._git.is_set("commit.gpgSign"):
            commit = Rule("allow", "outside", ("git", "commit"))
            held = Verdict(is_allowed=True) if self._rules.holds(commit) else Verdict(offer=(commit,))
            return self._leaving("git commit", held, "signing a commit needs your key")
        return replace(verdict, access=standing_access(self._rules, self._project.bounds)._replace(writes_git=True))

    def _outside(self, found: Examined, why: str) -> Verdict:
        held = Verdict() if found.warning else allowance(self._rules, found, "outside")
        action = "; ".join(" ".join(filter(None, suggest(words) or words)) for words in found.script.forms)
        return self._leaving(action, held, why, found.warning)

    def _leaving(self, action: str, held: Verdict, why: str, also: str = "") -> Verdict:
        verdict = replace(held, access=Access(is_outside=True), risk=Risk.DANGEROUS, flag="--no-sandbox")
        unreviewed = self._unreviewed.warning_for(action)
        if held.is_allowed and not unreviewed:
            return verdict
        parts = [f"This runs outside the sandbox, with all your rights{f': {why}' if why else ''}.", also]
        if unreviewed:
            parts.append(unreviewed)
        return replace(verdict, warning=" ".join(filter(None, parts)), outside_action=action)

    def _need(self, text: str) -> list[Rule]:
        kind, _, value = text.partition(" ")
        kind, value = kind.lower().rstrip(":"), value.strip().strip("'\"")
        if kind == "outside" and not value:
            return [OUTSIDE]
        if kind in ("read", "write") and value and "\0" not in value:
            if kind == "read" and self._project.outputs.is_named_in(value):  # a line that names it can read it
                return []
            if kind == "read" and self._is_in_skill(value):
                return []
            return [Rule("allow", kind, (self._grantable(value, changes=kind == "write"),))]
        if kind not in ("host", "port") or "*" in value:
            raise ToolError(_NEED_FORMS)
        try:
            rules = rules_for_host(value if kind == "host" else f"localhost:{value}")
        except PycodedError as error:
            raise ToolError(str(error)) from None
        for denied in self._rules.of("deny", "host"):
            if denied.covers_host_of(Rule("allow", "host", (value,))) and kind == "host":
                raise denial(denied)
        return rules

    def _is_in_skill(self, given: str) -> bool:
        seeming = os.path.normpath(self._workspace.root / os.path.expanduser(given))
        return self._workspace.outside.skill_with(seeming, os.path.realpath(seeming)) is not None

    def _is_met(self, need: Rule) -> bool:
        """Whether every command has it anyway, so that it needs neither a question nor a grant."""
        if need.kind == "host":
            return any(rule.covers_host_of(need) for rule in self._rules.of("allow", "host"))
        if need.kind == "write":
            return need.location == str(self._workspace.root)
        if need.kind != "read" or self._project.secrets.is_secret(need.location):
            return False
        is_granted = any(rule.covers_location(need.location) for rule in self._rules.of("allow", "read", "write"))
        is_shown = is_granted or self._project.bounds.name_of(need.location) is not None
        return is_shown and os.path.isfile(need.location)

    def _grantable(self, given: str, *, changes: bool) -> str:
        path = os.path.realpath(self._workspace.root / os.path.expanduser(given))
        name = self._project.bounds.name_of(path)
        if self._rules.claude:
            self._rules.claude.check_paths([path], changes=changes)
        if is_own(path) or (name and any(is_denied(name) for is_denied in self._rules.denials())):
            raise ToolError(f"{given} is closed to commands, and cannot be asked for.")
        if name and self._rules.of("deny", "secrets") and self._project.secrets.is_secret(path):
            raise denial(replace(SECRETS, ruling="deny"))
        if not is_project(Path(path)):
            raise ToolError(f"{given} holds all of the user's keys. Ask for the one folder in it that is needed.")
        if not os.path.exists(path):
            raise ToolError(f"{given} does not exist. Ask for a folder that does, or to run outside.")
        return path

    def _warning_on(self, need: Rule) -> str:
        match need.kind:
            case "port":
                return f"The command could use the service on port {need.text}, and changes there cannot be undone."
            case "host":
                return f"Commands could reach {need.text}, and send it anything that they can read."
            case "read":
                what = f"{need.location}{', which may hold your logins' if _may_hold_logins(need.location) else ''}"
                return f"The command could read {what}, and the model's provider would see what it prints."
        return f"The command could change {need.location}, which undo may not bring back."

    def _risk_of(self, needs: Sequence[Rule]) -> Risk:
        paths = [need.location for need in needs if need.kind == "read"]
        is_secret = self._project.secrets.is_secret
        is_mild = len(paths) == len(needs) and not any(is_secret(path) or _may_hold_logins(path) for path in paths)
        return Risk.CONFIRM if is_mild else Risk.DANGEROUS

    def _is_on_project(self, command: GitCommand) -> bool:
        """A repository elsewhere can only be the command's own, in its /tmp."""
        if command.folder is None:
            return True
        folder = os.path.realpath(command.folder)
        return self._project.bounds.name_of(folder) is not None or self._workspace.root.is_relative_to(folder)


def _with_git_writable(verdict: Verdict, found: Examined, *, waives_all: bool) -> Verdict:
    """No checkpoint holds the history, so only git may write it unasked. A rule can vouch for git's own options."""
    if not command_kinds.is_beside_git(found.script):
        verdict, is_held_back = replace(verdict, offer=()), waives_all or verdict.is_allowed
    else:
        is_vouched_for = verdict.is_allowed or command_kinds.is_git_alone(found.script, found.git_commands)
        is_held_back = waives_all and not is_vouched_for
    if is_held_back:
        return replace(verdict, warning=_MORE_THAN_GIT, offer=(), risk=Risk.DANGEROUS, flag="--no-sandbox")
    return verdict


def _may_hold_logins(path: str) -> bool:
    """Programs keep theirs in the home's hidden folders, under names that no list could cover."""
    home = os.path.realpath(Path.home())
    return path.startswith(f"{home}/.") or is_within(path, f"{home}/Library")
