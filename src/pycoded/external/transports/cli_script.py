"""Turns a command with UTCP placeholders into a bash script in which every argument is only data."""

import re
import shlex
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from pycoded.errors import ToolError
from pycoded.external.transports.program_values import as_text
from pycoded.messages import Json

_PLACEHOLDER = re.compile(rb"UTCP_ARG_(\w+?)_UTCP_END")
_INTEGER = re.compile(r"-?[0-9]+")
_ARITHMETIC = {"arithmetic_expansion", "subscript"}
_ARITHMETIC_MARKS = {"((", "$((", ":", "-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_REFERENCES = {"raw_string": "'\"%s\"'", "ansi_c_string": "'\"%s\"$'", "string": "%s", "heredoc_body": "%s"}
_BARE = '"%s"'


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
