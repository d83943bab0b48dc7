"""A call's arguments, from JSON or from `--arg` pairs."""

import ast
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from pycoded.errors import ToolError
from pycoded.messages import Json
from pycoded.tools.tool import Tool

MAX_INPUT_BYTES = 64 * 1024 * 1024
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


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
