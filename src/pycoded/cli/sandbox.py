"""`pycoded sandbox`: what the sandbox allows in this folder, and a way to try a command in it."""

import argparse
import gc
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event

from pycoded.agent.permissions.access import standing_access
from pycoded.agent.permissions.rules import Rules
from pycoded.app.build import SandboxFlags, build_core, project_root
from pycoded.auth.manager import AuthManager
from pycoded.cli.output import say, write_out
from pycoded.errors import PycodedError
from pycoded.settings.config import UserConfig
from pycoded.text.terminal_text import printable
from pycoded.unattended_options import add_sandbox_arguments
from pycoded.wording import first_few
from pycoded.workspace.disk import is_within
from pycoded.workspace.process.shell import MAX_TIMEOUT_SECONDS
from pycoded.workspace.sandbox.plan import Place, Plan

MAX_LISTED = 40  # places of one kind
_HEADINGS: dict[str, str] = {
    "writable": "Writable",
    "private": "Writable, but the sandbox's own",
    "device": "Devices",
    "overlaid": "Caches, whose real folders do not change",
    "scratch": "Empty, and thrown away after each command",
    "readable": "Read-only",
    "hidden": "Shown empty",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("command", nargs="*", help="after --: a program and its arguments, or one line for the shell")
    add("--add-dir", metavar="DIR", action="append", default=[], help="let the command work in this folder too")
    add("--pass-env", metavar="NAME", action="append", default=[], help="let it see a variable that is withheld")
    add_sandbox_arguments(parser)


def main(options: argparse.Namespace) -> int:
    gc.enable()
    auth = AuthManager(UserConfig(creates_file=False))
    env, flags = auth.command_environment("", options.pass_env), SandboxFlags.of(options)
    core = build_core(project_root("."), auth, env, (), added=options.add_dir, flags=flags, approves_all=True)
    with closing(core.project) as project:
        if not project.sandbox.open():
            raise PycodedError(f"there is no sandbox. {project.sandbox.problem or 'It is turned off.'}")
        rules = core.calls.policy.rules
        access = standing_access(rules, project.bounds)
        if not options.command:
            plan = project.sandbox.plan(access)
            assert plan
            say(f"Sandbox: {project.sandbox.rung}", *_described(plan, rules))
            return 0
        workspace, command = core.calls.workspace, _as_one_line(options.command)
        workspace.record.begin_turn(auth.gate.mask(command))
        stop = Event()
        result = workspace.run_command(command, MAX_TIMEOUT_SECONDS, stop, partial(_show, stop), True, access)
    if result.ending == "timeout":
        print(f"pycoded: it was stopped after {MAX_TIMEOUT_SECONDS} s, as the model's would be.", file=sys.stderr)
    if result.note:
        print(printable(result.note.lstrip()), file=sys.stderr)
    return result.exit_code if result.exit_code >= 0 else 128 - result.exit_code


def _as_one_line(words: list[str]) -> str:
    return words[0] if len(words) == 1 else shlex.join(words)


def _show(stop: Event, text: str) -> None:
    """The command is stopped once nothing reads its output, as it would be in a shell's pipe."""
    if not write_out(text.encode()):
        stop.set()


def _described(plan: Plan, rules: Rules) -> Iterator[str]:
    home = str(Path.home().resolve())
    for kind, heading in _HEADINGS.items():
        places = (place.path for place in plan.places if _kind_of(place) == kind)
        paths = [f"~{path[len(home) :]}" if is_within(path, home) else path for path in places]
        if paths:
            yield f"{heading}:"
        for path in first_few(paths, MAX_LISTED):
            yield f"  {path}"
    yield "Nothing else exists inside."
    for kind, heading in (("host", "Hosts"), ("port", "Ports of this machine")):
        yield f"{heading}: {', '.join(rule.text for rule in rules.of('allow', kind)) or 'none until you allow one'}"


def _kind_of(place: Place) -> str:
    return "private" if place.kind == "writable" and place.source else place.kind
