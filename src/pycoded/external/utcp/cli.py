"""UTCP's `cli` transport: a manual, and each of its tools, is a list of shell commands."""

import math
import re
import shlex
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import msgspec
import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import ToolError
from pycoded.external.source import MAX_REPLY_BYTES, SourceEntry, ToolSource
from pycoded.external.utcp.declared import DeclaredTool, Manual
from pycoded.external.values import Scalar, as_text, brief, checked, structure_or_text, variables
from pycoded.messages import Json
from pycoded.workspace.edit.decoding import decode
from pycoded.workspace.process.shell import Shell

_PLACEHOLDER = re.compile(rb"UTCP_ARG_(\w+?)_UTCP_END")
_INTEGER = re.compile(r"-?[0-9]+")
_ARITHMETIC = {"arithmetic_expansion", "subscript"}
_ARITHMETIC_MARKS = {"((", "$((", ":", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_REFERENCES = {"raw_string": "'\"%s\"'", "ansi_c_string": "'\"%s\"$'", "string": "%s", "heredoc_body": "%s"}
_BARE = '"%s"'


class _Step(msgspec.Struct):
    command: str
    append_to_final_output: bool | None = None


class _CliTemplate(msgspec.Struct):
    commands: Annotated[list[_Step], msgspec.Meta(min_length=1)]
    env_vars: dict[str, Scalar] | None = None
    inherit_env_vars: list[str] | None = None
    working_dir: str | None = None


class _Commands:
    def __init__(self, tools: list[DeclaredTool], entry: SourceEntry) -> None:
        self.tools = [tool.as_remote() for tool in tools]
        self._templates = {tool.name: tool.tool_call_template or {} for tool in tools}
        self._entry = entry

    async def call(self, name: str, arguments: Json) -> Any:
        if name not in self._templates:
            raise ToolError(f"{self._entry.name} has no tool named {name}.")
        return await call_template(self._templates[name], arguments, self._entry)


@asynccontextmanager
async def connect(entry: SourceEntry) -> AsyncIterator[ToolSource]:
    printed = await call_template(entry.settings, None, entry)
    if isinstance(printed, str):
        raise ToolError(f"The commands must print a UTCP manual as JSON, but printed: {brief(printed) or 'nothing'}")
    tools = checked(printed, Manual, "The manual").distinct_tools()
    for tool in tools:
        if (kind := (tool.tool_call_template or {}).get("call_template_type")) != "cli":
            raise ToolError(f"A cli manual may hold only cli tools, but the type of {tool.name} is {kind}.")
    yield _Commands(tools, entry)


async def call_template(template: Json, arguments: Json | None, entry: SourceEntry) -> Any:
    settings = checked(template, _CliTemplate, "The cli template")
    stop = Event()
    try:
        return await in_worker(lambda: _run(settings, arguments, entry, stop), stop)
    finally:
        stop_if_cancelled(stop)


def _run(template: _CliTemplate, arguments: Json | None, entry: SourceEntry, stop: Event) -> Any:
    allowed = template.inherit_env_vars
    inherited = {name: value for name, value in entry.environment.items() if allowed is None or name in allowed}
    folder = entry.working_folder(template.working_dir)
    outputs: list[str] = []
    with tempfile.TemporaryDirectory(prefix="pycoded-") as scratch:
        # The script is a file, since a command line's length is limited. A step starts where the last one ended.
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


def script_for(command: str, arguments: Json | None, outputs: Sequence[str]) -> bytes:
    """Values go in variables, which bash expands after parsing; a placeholder's place decides only the quotes."""
    values = {f"CMD_{n}_OUTPUT": text for n, text in enumerate(outputs) if f"CMD_{n}_OUTPUT" in command}
    source = command.replace("\r\n", "\n").encode() + b"\n"
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node

    def refer(found: re.Match[bytes]) -> bytes:
        if arguments is None:  # a command that prints a manual may hold its tools' placeholders
            return found[0]
        name = found[1].decode()
        value = values[f"_utcp_{name}"] = as_text(arguments.get(name, f"MISSING_ARG_{name}"))
        around = list(_enclosing(root.descendant_for_byte_range(*found.span())))
        reference = f"${{_utcp_{name}}}"
        if any(node.is_error for node in around):
            raise ToolError(f"The command's syntax around {name} cannot be read, so it cannot be quoted safely.")
        if any(map(_is_arithmetic, around)):  # there, bash runs any $(command) in a variable's value
            if not _INTEGER.fullmatch(value):
                raise ToolError(f"{name} is used in arithmetic, so it must be an integer.")
            return value.encode()
        if any(map(_is_literal_document, around)):
            raise ToolError(f"The command has {name} in a quoted here-document. Take the quotes off its delimiter.")
        quoting = next((_REFERENCES[node.type] for node in around if node.type in _REFERENCES), _BARE)
        return (quoting % reference).encode()

    body = _PLACEHOLDER.sub(refer, source)
    return b"".join(_assignment(name, value) for name, value in values.items()) + body


def _assignment(name: str, value: str) -> bytes:
    if "\0" in value:
        raise ToolError(f"{name.removeprefix('_utcp_')} holds a NUL character, which no command can be given.")
    return f"{name}={shlex.quote(value)}\n".encode(errors="replace")


def _enclosing(node: Node | None) -> Iterator[Node]:
    """From the inside out, as far as a substitution, where quoting starts afresh."""
    while node and not (node.type in ("command_substitution", "process_substitution") and not _opens_sum(node)):
        yield node
        node = node.parent


def _opens_sum(node: Node) -> bool:
    """In a here-document the grammar takes $((1)) for a substitution."""
    return (node.text or b"").startswith(b"$((")


def _is_arithmetic(node: Node) -> bool:
    if node.type in _ARITHMETIC or (node.type == "command_substitution" and _opens_sum(node)):
        return True
    if node.parent and node.parent.type == "c_style_for_statement":
        return node != node.parent.child_by_field_name("body")
    if node.type == "declaration_command":
        return any(re.fullmatch(rb"-\w*i\w*", child.text or b"") for child in node.children)
    if node.type == "command":
        return node.children[0].text == b"let"
    if node.type in ("binary_expression", "expansion", "compound_statement", "test_command"):
        return any(child.text and child.text.decode() in _ARITHMETIC_MARKS for child in node.children)
    return False


def _is_literal_document(node: Node) -> bool:
    starts = (
        [child.text or b"" for child in node.parent.children if child.type == "heredoc_start"] if node.parent else []
    )
    return node.type == "heredoc_body" and any(re.search(rb"['\"\\]", start) for start in starts)
