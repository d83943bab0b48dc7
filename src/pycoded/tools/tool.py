"""A tool is declared once, as a typed function; its schema and validation are derived from that."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from enum import Flag, StrEnum, auto
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol, get_args, get_origin, is_typeddict

import msgspec
from msgspec import Struct, field

from pycoded.errors import ToolError
from pycoded.messages import Json, Media, Recap, ToolSchema, Wording
from pycoded.wording import ARGUMENT, OTHERS, values_at
from pycoded.workspace.sandbox.plan import Access
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.workspace.sandbox.network.addresses import Destination

PROGRAM_MODULE = "workspace"  # through which programs call the built-in tools
PROGRAM_PREFIX = f"{PROGRAM_MODULE}."


class Risk(StrEnum):
    SAFE = "safe"
    CONFIRM = "confirm"
    DANGEROUS = "dangerous"


class Effect(Flag):
    """What a call does."""

    UNDECLARED = 0
    READ = auto()
    EDIT = auto()
    DELETE = auto()
    SHELL = auto()  # runs its command in a shell at the project root
    GIT = auto()  # changes the index or the history
    NETWORK = auto()
    EXTERNAL = auto()  # whatever an MCP or UTCP source does
    CONVERSATION = auto()  # only keeps something in the conversation
    DELEGATE = auto()  # runs the subagent that its `agent` names, whose own calls are judged one by one


_CHANGING = Effect.EDIT | Effect.DELETE | Effect.SHELL | Effect.GIT


class Reach(Flag):
    """Where a tool can be called from."""

    REQUEST = auto()  # by function calling, so its schema is in every request
    PROGRAM = auto()


class Toolbox(Protocol):
    """The tools that a program may call."""

    untimed_seconds: float  # spent in commands or waiting for the user, which no deadline counts
    failures: list[tuple[str, str]]  # the tool and the error of each call that failed

    def tools(self) -> Sequence["Tool"]: ...

    def all_tools(self) -> Sequence["Tool"]:
        """Those that the mode refuses too, so that a call to one is told why."""

    async def call(self, name: str, arguments: Json) -> Any:
        """A failure is the value `{"error": …}`. What this raises must end the program."""

    def trace(self, name: str, arguments: Json, result: Any) -> None:
        """Show a step that is not a call, such as a search for tools."""


async def _admit_nothing(destination: "Destination", url: str, sender: str) -> None:
    raise ToolError(f"{destination} was not granted.")


class ToolContext(Struct, frozen=True):
    """The first argument of every tool."""

    workspace: Workspace
    cancelled: threading.Event = field(default_factory=threading.Event)  # slow tools must watch it
    show_output: Callable[[str], None] = lambda text: None  # live, to the user alone
    toolbox: Toolbox | None = None
    access: Access = Access()  # what the policy lets its commands do
    recap: Callable[[Recap], None] = lambda recap: None  # tells the user's row how the call went
    attach: Callable[[Media], None] = lambda media: None  # to the result, if the model takes its kind
    delegate: Callable[[str], Awaitable[str]] | None = None  # from a prompt to the subagent's report
    admit: Callable[["Destination", str, str], Awaitable[None]] = _admit_nothing  # to a host; see `Grants.admit`


# From a call's validated arguments, further facts to show beside them when the user is asked.
Preview = Callable[[ToolContext, Json], Json]


class Tool(Struct, frozen=True, dict=True):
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
    source_instructions: str = ""  # what that server says of all its tools
    names: tuple[str, ...] = ()  # an external tool's name in programs, and as a function; a rule may use either
    effects: Effect = Effect.UNDECLARED
    paths: tuple[str, ...] = ()  # the arguments that hold paths; "files.path" is the `path` of each of `files`
    command: str = ""  # the argument that holds a command line
    does_work_of: tuple[str, ...] = ()  # built-in tools of either set; a rule that denies one denies this tool
    work_in: Callable[[Json], Iterable[str]] = lambda arguments: ()  # the same, where that depends on the call
    replaces: tuple[str, ...] = ()  # the tools in whose place it is offered, to the models that write patches
    grammar: str = ""  # see `ToolSchema`
    shows_command_output: bool = False  # in its result
    is_confined: bool = False  # it runs its commands through the workspace, with `ToolContext.access`
    row: str = ""  # how the transcript words a call, as in "Edit/Edited {path}"; `Wording` has the rest
    runs_program: bool = False  # the argument that its row names is Python
    unlisted: tuple[str, ...] = ()  # arguments that are taken, but not worth their bytes in every request

    @property
    def is_read_only(self) -> bool:
        return self.risk is Risk.SAFE and not self.effects & _CHANGING

    @property
    def shell_argument(self) -> str:
        return self.command if Effect.SHELL in self.effects else ""

    @cached_property
    def wording(self) -> Wording:
        if self.row:
            verbs, _, subject = self.row.partition(" ")
            verb, _, past = verbs.partition("/")
        else:
            leading = [f"[{{{place}}}, ]" for place in (self.command, *self.paths) if place.isidentifier()]
            verb, past, subject = self.names[0] if self.names else "", "", "".join([*leading, "{*}"])
        wording = partial(Wording, verb=verb, past=past, subject=subject)
        if self.runs_program:
            return wording("program")
        if self.shows_command_output:
            return wording("command")
        if self.edits_files:
            return wording("change")
        return wording("look" if self.effects is Effect.READ and self.is_read_only else "other")

    @property
    def edits_files(self) -> bool:
        """Or deletes them. What its commands do does not count."""
        return bool(self.effects & (Effect.EDIT | Effect.DELETE))

    def paths_in(self, arguments: Json) -> list[str]:
        found = (value for place in self.paths for value in values_at(arguments, place.split(".")))
        return [path for path in found if isinstance(path, str)]

    def command_in(self, arguments: Json) -> str | None:
        command = arguments.get(self.command) if self.command else None
        return command if isinstance(command, str) else None

    @cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        _context, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields = [(p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default) for p in parameters]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    @cached_property
    def accepted(self) -> Json:
        """The JSON Schema of its arguments, the unlisted ones included."""
        (root,), components = msgspec.json.schema_components([self._arguments], ref_template="{name}")
        return _inline(root, components)

    @cached_property
    def schema(self) -> ToolSchema:
        listed = {name: each for name, each in self.accepted["properties"].items() if name not in self.unlisted}
        parameters = self.accepted | {"properties": listed}
        for place in filter(None, (*self.paths, self.command, *ARGUMENT.findall(self.row))):
            if place != OTHERS and not _has_argument(parameters, place.split(".")):  # it would escape the deny rules
                raise ValueError(f"{self.name} has no argument named {place!r}")
        return ToolSchema(self.name, self.description, parameters, self.grammar)

    def validate(self, arguments: Json) -> Json:
        """Return the keyword arguments for `function`. Models send null for "not given" and "5" for 5."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except (msgspec.ValidationError, UnicodeError) as error:
            expected = ", ".join(self.schema.parameters["properties"]) or "none"
            raise ToolError(f"Bad arguments for {self.name}: {error}. Its parameters: {expected}.") from None


def tool(
    risk: Risk,
    effects: Effect = Effect.UNDECLARED,
    *,
    paths: str = "",
    command: str = "",
    does_work_of: str = "",
    shows_command_output: bool = False,
    staged: bool = False,
    confined: bool = False,
    prefix: str = "",
    preview: Preview | None = None,
    tags: str = "",
    row: str = "",
    unlisted: str = "",
) -> Callable[[Callable[..., Any]], Tool]:
    """Declare a tool. Its docstring is what the model reads. One with a `prefix` is for programs.

    `paths`, `does_work_of`, `tags` and `unlisted` are words with spaces between them.
    """

    def declare(function: Callable[..., Any]) -> Tool:
        if Effect.SHELL in effects and not command:
            raise ValueError(f"{function.__name__} is a shell, so `command` must name the argument that it runs")
        return Tool(
            prefix + function.__name__,
            " ".join((function.__doc__ or "").split()),
            risk,
            staged,
            function,
            preview,
            Reach.PROGRAM if prefix else Reach.REQUEST,
            _keys(function.__annotations__.get("return")),
            tuple(tags.split()),
            effects=effects,
            paths=tuple(paths.split()),
            command=command,
            does_work_of=tuple(does_work_of.split()),
            shows_command_output=shows_command_output or Effect.SHELL in effects,
            is_confined=confined,
            row=row,
            unlisted=tuple(unlisted.split()),
        )

    return declare


def _has_argument(schema: Json, keys: Sequence[str]) -> bool:
    """A part whose keys the schema does not list, such as a plain dict, may have any."""
    if "items" in schema:
        return _has_argument(schema["items"], keys)
    if not keys or "properties" not in schema:
        return True
    return keys[0] in schema["properties"] and _has_argument(schema["properties"][keys[0]], keys[1:])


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
