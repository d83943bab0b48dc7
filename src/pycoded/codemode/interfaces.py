"""How tools are described to a model that writes programs. All of it is derived from their declarations."""

from collections.abc import Iterable
from typing import Any

from pycoded.messages import Json
from pycoded.tools.tool import Tool

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}


def descriptor(tool: Tool) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputs": tool.schema.parameters,
        "outputs": {"type": "object", "properties": {key: {} for key in tool.outputs}} if tool.outputs else {},
        "tags": list(tool.tags),
    }


def interfaces_text(tools: Iterable[Tool]) -> str:
    """A line for each tool, sorted by name."""
    return "\n".join(
        f"{signature(tool)} {tool.description}".rstrip() for tool in sorted(tools, key=lambda tool: tool.name)
    )


def signature(tool: Tool, *, is_bare: bool = False) -> str:
    """`name(a, b: int, c=1) -> {keys}`. Text is the usual type, so it goes unsaid; `is_bare` drops the others too."""
    outputs = f" -> {{{', '.join(tool.outputs)}}}" if tool.outputs else ""
    return f"{tool.name}({_parameters(tool.schema.parameters, is_bare)}){outputs}"


def _parameters(schema: Json, is_bare: bool) -> str:
    required = schema.get("required", ())
    return ", ".join(
        _parameter(name, part, name in required, is_bare) for name, part in schema.get("properties", {}).items()
    )


def _parameter(name: str, schema: Any, is_required: bool, is_bare: bool) -> str:
    kind = _type(schema, is_bare)
    default = "" if is_required else f"={_default(schema, kind)!r}"
    is_implied = kind in ("str", "Any") or (kind in _TYPES.values() and (is_bare or default not in ("", "=None")))
    return name + default if is_implied else f"{name}: {kind}{default}"


def _default(schema: Any, kind: str) -> object:
    """A schema leaves out a default that is empty, zero or false."""
    empty = {"str": "", "int": 0, "bool": False}.get(kind)
    return schema.get("default", empty) if isinstance(schema, dict) and "anyOf" not in schema else None


def _type(schema: Any, is_bare: bool) -> str:
    if not isinstance(schema, dict):
        return "Any"
    if "enum" in schema:
        return "|".join(map(repr, schema["enum"]))
    kind = schema.get("type")
    if options := schema.get("anyOf") or (isinstance(kind, list) and [schema | {"type": one} for one in kind]):
        return "|".join(_type(option, is_bare) for option in options if option != {"type": "null"})
    if schema.get("properties"):
        return f"{{{_parameters(schema, is_bare)}}}"
    if "items" in schema:
        return f"[{_type(schema['items'], is_bare)}]"
    return _TYPES.get(str(kind), "Any")
