"""A source's tools as the Registry holds them."""

import re
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from msgspec import field
from msgspec.structs import replace
from referencing import Registry

from pycoded.codemode.values import BadValueError, as_json
from pycoded.errors import PycodedError, ToolError
from pycoded.external.declarations import Declaration
from pycoded.external.source import RemoteTool, WithMedia
from pycoded.messages import Json, ToolSchema
from pycoded.text.masking import encodable
from pycoded.tools.registry import FUNCTION_NAME, are_few
from pycoded.tools.tool import Effect, Reach, Risk, Tool, ToolContext

MAX_TOOLS = 2000  # for each source
MAX_NAME_LENGTH = 128
MAX_DESCRIPTION_LENGTH = 2000
MAX_PROBLEMS = 3
MAX_PROBLEM_LENGTH = 300
RemoteCall = Callable[[str, Json], Awaitable[Any]]
_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("properties", "$defs", "definitions", "items"), dict),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), list),
    **dict.fromkeys(("description", "title"), str),
    "type": str | list,
}
_PORTABLE_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Patterns are left to the server, since a bad one could hang this process.
_UNCHECKED = dict.fromkeys(("pattern", "patternProperties"), lambda *_: ())
_Validator = validators.extend(Draft202012Validator, _UNCHECKED)  # type: ignore[no-untyped-call]


class ExternalTool(Tool, frozen=True, dict=True):
    inputs: Json = field(default_factory=dict)

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self.inputs)

    def validate(self, arguments: Json) -> Json:
        given, problems = checked(self.inputs, arguments)
        if problems:
            expected = ", ".join(self.inputs["properties"])[:MAX_DESCRIPTION_LENGTH] or "none"
            raise ToolError(f"Bad arguments for {self.name}: {'; '.join(problems)}. Its parameters: {expected}.")
        return given


def declare_tools(
    source: Declaration, remotes: Sequence[RemoteTool], call: RemoteCall, instructions: str = ""
) -> list[Tool]:
    if len(remotes) > MAX_TOOLS:
        raise PycodedError(f"It has {len(remotes):,} tools, and the limit is {MAX_TOOLS:,}.")
    tools: dict[str, Tool] = {}
    for remote in remotes:
        name = re.sub(r"[^A-Za-z0-9_.-]|--+", "_", remote.name[:MAX_NAME_LENGTH])  # so no name is a glob in a rule
        while name.lower() in tools:
            name = f"{name}_{len(tools) + 1}"
        tools[name.lower()] = _declare(source, name, remote, call, instructions)
    return list(tools.values())


def _declare(source: Declaration, name: str, remote: RemoteTool, call: RemoteCall, instructions: str) -> Tool:
    async def function(context: ToolContext, /, **arguments: Any) -> Any:
        if not isinstance(result := await call(remote.name, arguments), WithMedia):
            return result
        for media in result.media:
            context.attach(media)
        return result.value

    return ExternalTool(
        f"{source.name}.{name}",
        encodable(" ".join(remote.description[:MAX_DESCRIPTION_LENGTH].split())),
        Risk.SAFE if any(fnmatchcase(name.lower(), glob.lower()) for glob in source.safe) else Risk.CONFIRM,
        False,
        function,
        reach=Reach.PROGRAM,
        outputs=",".join(filter(str.isidentifier, sound_inputs(remote.outputs)["properties"])),
        tags=tuple(map(encodable, remote.tags)),
        source=source.name,
        source_instructions=instructions,
        names=(f"{source.name}.{name}", f"{source.name}__{name.replace('.', '_')}"),
        effects=Effect.EXTERNAL,
        inputs=sound_inputs(remote.inputs),
    )


def as_functions(tools: Sequence[Tool]) -> list[Tool]:
    """The same tools for function calling, if they are few."""
    return [
        replace(tool, name=tool.names[1], reach=Reach.REQUEST)
        for tool in (tools if are_few(tools) else ())
        if FUNCTION_NAME.fullmatch(tool.names[1]) and is_portable(tool.schema.parameters)
    ]


def sound_inputs(schema: object) -> Json:
    """An object's schema, less whatever has the wrong shape."""
    try:
        sound = _sound(as_json(schema))
    except BadValueError:
        sound = {}
    return {"properties": {}} | sound | {"type": "object"}


def _sound(schema: object) -> Json:
    if not isinstance(schema, dict):
        return {}
    kept = {
        key: each for key, each in schema.items() if each is not None and isinstance(each, _SHAPES.get(key, object))
    }
    kept.pop("$schema", None)
    if kept.pop("patternProperties", None):
        kept.pop("additionalProperties", None)
    for key in kept.keys() & {"properties", "$defs", "definitions"}:
        kept[key] = {name: _sound(each) for name, each in kept[key].items()}
    for key in kept.keys() & {"anyOf", "oneOf", "allOf"}:
        kept[key] = [_sound(each) for each in kept[key]]
    if "items" in kept or kept.get("type") == "array":  # some providers refuse an array without it
        kept["items"] = _sound(kept.get("items"))
    return kept


def is_portable(schema: Json) -> bool:
    """Whether providers take it for a function. One that they refuse would fail every request."""
    return (
        schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "enum", "not", "$ref"))
        and all(map(_PORTABLE_PARAMETER.fullmatch, schema["properties"]))
        and Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
    )


def checked(schema: Json, arguments: Json) -> tuple[Json, list[str]]:
    """The arguments, less each null that can only mean "not given", and what is wrong with them."""
    refused = {error.path[0] for error in _errors(schema, arguments) if error.instance is None and len(error.path) == 1}
    given = {name: value for name, value in arguments.items() if name not in refused}
    return given, [_wording(error) for error in _errors(schema, given)[:MAX_PROBLEMS]]


def _errors(schema: Json, arguments: Json) -> list[ValidationError]:
    try:
        validator = _Validator(schema, registry=Registry())  # an empty registry fetches no reference
        return list(islice(validator.iter_errors(arguments), len(arguments) + MAX_PROBLEMS))
    except Exception:
        return []  # the schema is at fault, so the server has the last word


def _wording(error: ValidationError) -> str:
    place = ".".join(map(str, error.path))
    return f"{place}: {error.message}".removeprefix(": ")[:MAX_PROBLEM_LENGTH]
