"""UTCP's `cli` transport: a manual, and each of its tools, is a list of shell commands."""

import math
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import msgspec

from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES, Entry, Source
from pycoded.external.transports.cli_script import script_for
from pycoded.external.transports.program_values import brief, checked, structure_or_text, variables
from pycoded.external.transports.utcp_declared import DeclaredTool, Manual
from pycoded.messages import Json
from pycoded.workspace.shell import Shell
from pycoded.workspace.text import decode


class _Step(msgspec.Struct):
    command: str
    append_to_final_output: bool | None = None


class _Template(msgspec.Struct):
    commands: Annotated[list[_Step], msgspec.Meta(min_length=1)]
    env_vars: dict[str, str | int | float | bool] | None = None
    inherit_env_vars: list[str] | None = None
    working_dir: str | None = None


class _Commands:
    def __init__(self, tools: list[DeclaredTool], entry: Entry) -> None:
        self.tools = [tool.as_remote() for tool in tools]
        self._templates = {tool.name: tool.tool_call_template or {} for tool in tools}
        self._entry = entry

    async def call(self, name: str, arguments: Json) -> Any:
        if name not in self._templates:
            raise ToolError(f"{self._entry.name} has no tool named {name}.")
        return await call_template(self._templates[name], arguments, self._entry)


@asynccontextmanager
async def connect(entry: Entry) -> AsyncIterator[Source]:
    printed = await call_template(entry.settings, None, entry)
    if isinstance(printed, str):
        raise ToolError(f"The commands must print a UTCP manual as JSON, but printed: {brief(printed) or 'nothing'}")
    tools = checked(printed, Manual, "The manual").distinct_tools()
    for tool in tools:
        if (kind := (tool.tool_call_template or {}).get("call_template_type")) != "cli":
            raise ToolError(f"A cli manual may hold only cli tools, but the type of {tool.name} is {kind}.")
    yield _Commands(tools, entry)


async def call_template(template: Json, arguments: Json | None, entry: Entry) -> Any:
    settings = checked(template, _Template, "The cli template")
    stop = Event()
    try:
        return await in_worker(lambda: _run(settings, arguments, entry, stop), stop)
    finally:
        stop_if_cancelled(stop)


def _run(template: _Template, arguments: Json | None, entry: Entry, stop: Event) -> Any:
    allowed = template.inherit_env_vars
    inherited = {name: value for name, value in entry.environment.items() if allowed is None or name in allowed}
    folder = entry.working_folder(template.working_dir)
    outputs: list[str] = []
    with tempfile.TemporaryDirectory(prefix="pycoded-") as scratch:
        # A file, because the system bounds a command line. Each step starts in the folder where the last one ended.
        script, last_folder = Path(scratch, "command"), Path(scratch, "folder")
        trap = shlex.join(["trap", f'printf %s "$PWD" > {shlex.quote(str(last_folder))}', "EXIT"])
        for step in template.commands:
            script.write_bytes(f"{trap}\n".encode() + script_for(step.command, arguments, outputs))
            shell = Shell(folder, inherited | variables(template.env_vars))
            outputs.append(_output_of(shell, script, MAX_REPLY_BYTES - sum(map(len, outputs)), stop))
            if last_folder.exists():
                folder = Path(decode(last_folder.read_bytes()))
    last = template.commands[-1]
    shown = [
        output
        for step, output in zip(template.commands, outputs, strict=True)
        if (step is last if step.append_to_final_output is None else step.append_to_final_output)
    ]
    return structure_or_text("\n".join(shown))


def _output_of(shell: Shell, script: Path, room: int, stop: Event) -> str:
    limit = _Limit(room, stop)
    bash, *_ = shell.arguments_for(str(script), 1)
    result = shell.run([bash, str(script)], math.inf, limit, limit.count, kept_bytes=MAX_REPLY_BYTES)
    if limit.is_passed or result.stdout.total_bytes + result.stderr.total_bytes > room:
        raise ToolError(f"The command printed over {MAX_REPLY_BYTES >> 20} MiB.")
    stdout, stderr = (
        decode(bytes(each.head)).removeprefix("\ufeff").rstrip("\r\n") for each in (result.stdout, result.stderr)
    )
    if result.exit_code:
        parts = (f"The command exited with status {result.exit_code}.", stdout, stderr)
        raise ToolError(brief("\n".join(filter(None, parts))))
    return stdout or stderr


class _Limit(Event):
    """Stops a command on a cancel, or once it has printed too much."""

    def __init__(self, room: int, stop: Event) -> None:
        super().__init__()
        self._room = room
        self._stop = stop

    @property
    def is_passed(self) -> bool:
        return self._room < 0

    def count(self, text: str) -> None:
        self._room -= len(text)

    def is_set(self) -> bool:
        return self.is_passed or self._stop.is_set()
