"""A tool is declared once, as a typed function; its schema and validation are derived from that."""

import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto
from functools import cached_property
from typing import Any, Protocol, get_args, get_origin, is_typeddict

import msgspec

from pycoded.errors import ToolError
from pycoded.messages import Json, ToolSchema
from pycoded.workspace.workspace import Workspace


class Risk(StrEnum):
    SAFE = "safe"
    CONFIRM = "confirm"
    DANGEROUS = "dangerous"


class Reach(Flag):
    """Where a tool can be called from."""

    REQUEST = auto()  # by function calling, so its schema is in every request
    PROGRAM = auto()


class Toolbox(Protocol):
    """The tools that a program may call."""

    untimed_seconds: float  # spent in commands or waiting for the user, which no deadline counts

    def tools(self) -> Sequence["Tool"]: ...

    async def call(self, name: str, arguments: Json) -> Any:
        """A failure is the value `{"error": …}`. What this raises must end the program."""

    def trace(self, name: str, arguments: Json, result: Any) -> None:
        """Show a step that is not a call, such as a search for tools."""


@dataclass(frozen=True)
class ToolContext:
    """The first argument of every tool."""

    workspace: Workspace
    cancelled: threading.Event = field(default_factory=threading.Event)  # slow tools must watch it
    show_output: Callable[[str], None] = lambda text: None  # live, to the user alone
    toolbox: Toolbox | None = None


# From a call's validated arguments, further facts to show beside them when the user is asked.
Preview = Callable[[ToolContext, Json], Json]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    risk: Risk
    # A staged tool works on the open ChangeSet, whose review approves it. Any other tool sees the
    # real disk, so the set is closed before it runs.
    is_staged: bool
    function: Callable[..., Any]  # runs in a worker thread, or on the agent's loop if it is async
    preview: Preview | None = None
    reach: Reach = Reach.REQUEST
    outputs: str = ""  # the result's keys, as in "total,rows:[{path,line}]"
    tags: tuple[str, ...] = ()  # further words that a search for tools should find it by
    source: str = ""  # the server or manual that an external tool comes from
    names: tuple[str, ...] = ()  # an external tool's name in programs, and as a function; a rule may use either

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        _context, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields = [(p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in parameters]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    @cached_property
    def schema(self) -> ToolSchema:
        (root,), components = msgspec.json.schema_components([self._arguments], ref_template="{name}")
        return ToolSchema(self.name, self.description, _inline(root, components))

    def validate(self, arguments: Json) -> Json:
        """Return the keyword arguments for `function`. Models send null for "not given" and "5" for 5."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except msgspec.ValidationError as error:
            expected = ", ".join(self.schema.parameters["properties"]) or "none"
            raise ToolError(f"Bad arguments for {self.name}: {error}. Its parameters: {expected}.") from None


def tool(
    risk: Risk, *, staged: bool = False, prefix: str = "", preview: Preview | None = None, tags: str = ""
) -> Callable[[Callable[..., Any]], Tool]:
    """Declare a tool. Its docstring is what the model reads. One with a `prefix` is for programs."""

    def declare(function: Callable[..., Any]) -> Tool:
        description = " ".join((function.__doc__ or "").split())
        return Tool(
            prefix + function.__name__,
            description,
            risk,
            staged,
            function,
            preview,
            Reach.PROGRAM if prefix else Reach.REQUEST,
            _keys(function.__annotations__.get("return")),
            tuple(tags.split()),
        )

    return declare


def _keys(annotation: Any) -> str:
    """The keys of a TypedDict, with those of the TypedDicts that it lists."""
    if not is_typeddict(annotation):
        return ""
    inner = {
        name: get_origin(kind) is list and _keys(get_args(kind)[0]) for name, kind in annotation.__annotations__.items()
    }
    return ",".join(f"{name}:[{{{keys}}}]" if keys else name for name, keys in inner.items())


def _inline(schema: Json, components: Json) -> Json:
    """Resolve references and drop what tells the model nothing, since each request pays for it."""
    schema = dict(components[schema["$ref"]] if "$ref" in schema else schema)
    schema.pop("title", None)
    schema.pop("additionalProperties", None)
    for keyword in ("default", "required"):
        if not schema.get(keyword):
            schema.pop(keyword, None)
    if "properties" in schema:
        schema["properties"] = {name: _inline(value, components) for name, value in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = _inline(schema["items"], components)
    return schema
