"""`pycoded tools`: the tools that programs use, for shells and for other UTCP clients."""

import argparse
import ast
import asyncio
import gc
import json
import os
import shlex
import signal
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pycoded import __version__
from pycoded.agent.calls.results import describe_failure
from pycoded.agent.events import Event, Notice
from pycoded.app.build import Core, SandboxFlags, build_core, project_root
from pycoded.auth.manager import AuthManager
from pycoded.cli import tools_file
from pycoded.cli.output import print_line
from pycoded.codemode.prompt import descriptor, signature
from pycoded.errors import ToolError
from pycoded.messages import Json
from pycoded.settings.config import UserConfig, user_tools_file
from pycoded.text.masking import each_text
from pycoded.text.terminal_text import printable
from pycoded.tools.programs import program_tools
from pycoded.tools.programs.commands import run_command
from pycoded.tools.tool import PROGRAM_PREFIX, Reach, Tool
from pycoded.unattended_options import add_sandbox_arguments
from pycoded.workspace.process.shell import allowed_environment

MAX_INPUT_BYTES = 64 * 1024 * 1024
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
UTCP_VERSION = "1.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="name and describe each tool")
    call = actions.add_parser("call", help="call one tool and print its JSON result")
    manual = actions.add_parser("manual", help="print a UTCP manual for the CLI transport")
    call.add_argument("name", help="such as workspace.grep")
    given = call.add_argument("arguments", default="{}", help="a JSON object ({}), or - to read it from standard input")
    given.required = False  # with nargs="?", argparse would settle for the default at the first option after the name
    call.add_argument("--arg", metavar="KEY=VALUE", action="append", default=[], help="one argument; repeatable")
    tools_file.add_actions(actions.add_parser)
    login = actions.add_parser("login", help="sign in to an MCP server, in your browser")
    logout = actions.add_parser("logout", help="forget a source's sign-in, and what you entered for it")
    for each in (login, logout):
        each.add_argument("name", metavar="SOURCE")
        each.add_argument("--workspace", metavar="DIR", default=argparse.SUPPRESS, help="the project (default: here)")
    for each in (parser, listing, call, manual):
        # Only the outer parser has defaults, so these work on either side of the action.
        each.add_argument("--workspace", metavar="DIR", default=argparse.SUPPRESS, help="the root (default: here)")
        each.add_argument("--allow-shell", action="store_true", default=argparse.SUPPRESS, help="add run_command")
        add_sandbox_arguments(each)
    for each in (listing, call, login, logout):
        each.add_argument("--tools", metavar="FILE", action="append", default=[], help="add its external tools")
    parser.set_defaults(workspace=".", allow_shell=False)


def main(options: argparse.Namespace) -> int:
    gc.freeze()
    gc.enable()
    if "edit" in options:
        return print_line(printable(options.edit(options)))
    root, tools = project_root(options.workspace), program_tools(options.allow_shell)
    if options.action == "manual":
        return print_line(json.dumps(utcp_manual(tools, root, SandboxFlags.of(options)), indent=2))
    try:
        if options.action == "call":
            options.given = json_arguments(options.arguments)  # before the loop, where no signal could end the read
    except ToolError as error:
        return print_line(json.dumps({"error": str(error)}, ensure_ascii=False)) or 1
    try:
        return asyncio.run(_until_signalled(_act(options, tools, root)))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


async def _until_signalled(work: Coroutine[Any, Any, int]) -> int:
    task = asyncio.create_task(work)
    for number in (signal.SIGTERM, signal.SIGHUP):  # child processes must end with this one
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await task


async def _act(options: argparse.Namespace, tools: Sequence[Tool], root: Path) -> int:
    """Each call is a process of its own, which remembers no read, so an edit needs none."""
    if options.action in ("login", "logout"):
        from pycoded.cli import tools_login

        return await tools_login.run(options, root)
    auth, is_call = AuthManager(UserConfig(creates_file=False)), options.action == "call"
    core = build_core(
        root,
        auth,
        allowed_environment(()),
        tools,
        flags=SandboxFlags.of(options),
        listener=_tell,
        approves_all=True,
        requires_reads=False,
        is_worked_on=is_call,
    )
    _warn(core.project.notices)
    try:
        return await (_call if is_call else _list)(options, core)
    finally:
        core.project.close()
        await core.close_tools()


async def _list(options: argparse.Namespace, core: Core) -> int:
    problems, mask = await _connect(options, core), core.auth.gate.mask
    tools = core.calls.policy.allowed_tools(Reach.PROGRAM)
    _warn([mask(problem) for problem in problems])
    text = "\n".join(f"{signature(tool)}\n    {tool.description}" for tool in tools)
    return print_line(printable(mask(text))) or int(bool(problems))


async def _call(options: argparse.Namespace, core: Core) -> int:
    gate, name = core.auth.gate, options.name if "." in options.name else PROGRAM_PREFIX + options.name
    problems = await _connect(options, core, name.partition(".")[0])
    try:
        if name == run_command.name and not options.allow_shell:
            raise ToolError(f"{name} needs --allow-shell.")
        if problems and not any(tool.source for tool in core.registry):
            raise ToolError("\n".join(problems))
        tool = core.calls.policy.find_tool(name, Reach.PROGRAM)
        result = await core.calls.call(name, options.given | named_arguments(tool, options.arg))
    except Exception as error:
        result = {"error": describe_failure(error, gate)}
    has_failed = isinstance(result, dict) and "error" in result
    return print_line(json.dumps(each_text(result, gate.mask), ensure_ascii=os.isatty(1))) or int(has_failed)


async def _connect(options: argparse.Namespace, core: Core, only: str = "") -> list[str]:
    """Start the sources of the named files and the user's own, or `only` the one that a call needs.

    Return what is wrong with them.
    """
    problems: list[str] = []
    files = [*options.tools, *filter(os.path.lexists, [user_tools_file()])]
    if files and f"{only}." != PROGRAM_PREFIX:
        from pycoded.external.unattended import read_files

        declared = read_files(files, core.project.root)
        sources = [source for source in declared.sources if only in ("", source.name)]
        await core.connect(replace(declared, sources=sources), problems.extend)
    return problems


def _tell(event: Event) -> None:
    if isinstance(event, Notice):
        _warn([event.text])


def _warn(lines: list[str]) -> None:
    for line in lines:
        print(f"pycoded: {printable(line)}", file=sys.stderr)


def json_arguments(given: str) -> Json:
    text = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if given == "-" else os.fsencode(given)
    if len(text) > MAX_INPUT_BYTES:
        raise ToolError(f"The arguments are over {MAX_INPUT_BYTES >> 20} MiB.")
    try:
        arguments = json.loads(text.strip() or "{}")
    except _UNREADABLE as error:
        raise ToolError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object.")
    return arguments


def named_arguments(tool: Tool, pairs: Sequence[str]) -> Json:
    """UTCP's CLI transport writes each value with Python's `str`, and an absent one as MISSING_ARG_name."""
    arguments = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise ToolError(f"--arg takes KEY=VALUE, not {pair!r}.")
        if value != f"MISSING_ARG_{name}":
            is_text = tool.schema.parameters["properties"].get(name, {}).get("type", "string") == "string"
            arguments[name] = value if is_text else _literal(name, value)
    return arguments


def _literal(name: str, value: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(value)
        except _UNREADABLE:
            continue
    raise ToolError(f"The value of {name} is neither JSON nor a Python literal.")


def utcp_manual(tools: Sequence[Tool], root: Path, flags: SandboxFlags) -> Json:
    descriptors = [
        {
            **descriptor(tool),
            "name": tool.name.removeprefix(PROGRAM_PREFIX),  # a client puts its own name for the manual in front
            "tool_call_template": {
                "call_template_type": "cli",
                "commands": [{"command": _command_line(tool, root, flags)}],
            },
        }
        for tool in tools
    ]
    return {"utcp_version": UTCP_VERSION, "manual_version": __version__, "tools": descriptors}


def _command_line(tool: Tool, root: Path, flags: SandboxFlags) -> str:
    words = [os.path.abspath(sys.argv[0]), "tools", "call", tool.name, "--workspace", str(root)]
    if tool is run_command:
        switches = {"--allow-shell": True, "--allow-secrets": flags.allow_secrets, "--no-sandbox": flags.no_sandbox}
        words += [*filter(switches.get, switches), *(f"--allow-host={host}" for host in flags.allow_host)]
    for name in tool.schema.parameters["properties"]:
        words += ["--arg", f"{name}=UTCP_ARG_{name}_UTCP_END"]
    return shlex.join(words).replace("$", "$''")  # a client would take $NAME for one of its variables
