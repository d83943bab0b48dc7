"""Reads the sources that a tools file, or a list of call templates, declares. Nothing is started here."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from pycoded.codemode.values import BadValueError, as_json
from pycoded.errors import PycodedError
from pycoded.external.source import Connect
from pycoded.external.values import Scalar
from pycoded.messages import Json
from pycoded.parsing.json_text import parse_json_settings
from pycoded.parsing.yaml_text import lower_keys, parse_settings, read_settings_file
from pycoded.settings.config import user_directory
from pycoded.tools.tool import PROGRAM_MODULE

MAX_SOURCES = 64
MAX_NAME_LENGTH = 40
CALL_SECONDS = 60
CONNECT_SECONDS = 30
MAX_SECONDS = 3600
_TIMED_IN_MILLISECONDS = ("streamable_http", "tcp", "udp")  # as UTCP defines them
TEXT_KEYS = ("args", "env", "env_vars", "headers", "oauth")  # what a program or a server is given as text
_Seconds = Annotated[float, msgspec.Meta(gt=0)]
TRANSPORTS = {
    "mcp": "mcp.client",
    **{kind: f"utcp.{kind}" for kind in ("cli", "grpc", "webrtc")},
    **dict.fromkeys(("http", "sse", "streamable_http", "websocket", "graphql", "tcp", "udp", "text"), "utcp.client"),
}
_EXTRAS = ("grpc", "webrtc")
SERVER_KEYS = ("mcpservers", "servers")
_FILE_KEYS = (*SERVER_KEYS, "manual_call_templates", "inputs", "$schema")


class _Options(msgspec.Struct):
    """What any entry may say, whatever its transport."""

    disabled: bool = False
    safe: bool | list[str] = False
    timeout: _Seconds | None = None
    connect_timeout: _Seconds = CONNECT_SECONDS
    env: dict[str, Scalar] = {}


class _Option(msgspec.Struct, frozen=True):
    value: str


class Input(msgspec.Struct, frozen=True):
    """A value that a file has the user asked for, in VS Code's form. An entry writes it as `${input:ID}`."""

    id: str
    type: str = "promptString"
    description: str = ""
    default: str = ""
    password: bool = False
    options: tuple[str | _Option, ...] = ()

    @property
    def choices(self) -> list[str]:
        return [each if isinstance(each, str) else each.value for each in self.options]


class Origin(Struct, frozen=True):
    label: str  # names it in messages
    folder: Path
    is_trusted: bool = True  # False for a project's file
    outside: Path | None = None  # where its programs start, if not in `folder`
    inputs: tuple[Input, ...] = ()
    is_editor: bool = False  # it has filled in its variables, so `${…}` is text and any value may be a secret


class Declaration(Struct, frozen=True):
    name: str
    kind: str
    settings: Json  # as written, with no variable filled in
    origin: Origin
    is_disabled: bool
    safe: tuple[str, ...]  # globs of tool names
    call_seconds: float
    connect_seconds: float
    answers: Mapping[str, str] = field(default_factory=dict)  # to its inputs, by id

    @property
    def runs_in_project(self) -> bool:
        """Whether it starts a program that may run the project's code."""
        is_program = self.kind == "cli" or bool(self.settings.get("command"))
        return is_program and not (self.origin.outside and self.settings.keys().isdisjoint(("cwd", "working_dir")))


class Declarations(Struct):
    """The first source of a name keeps it. A mistake costs only its own entry."""

    sources: list[Declaration] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def read(self, path: Path, folder: Path, *, is_trusted: bool = True) -> None:
        origin = Origin(str(path), folder, is_trusted, _outside(path, folder) if is_trusted else None)
        with self._noting_problems(origin.label):
            content = _shaped(_parse(path), dict, "a mapping")
            sections = {"mcpservers": content} if is_bare(content) else _lower_keys(content)
            with self._noting_problems(f"{path}: inputs"):
                origin = replace(origin, inputs=msgspec.convert(sections.pop("inputs", ()), tuple[Input, ...]))
            for key, value in sections.items():
                with self._noting_problems(f"{path}: {key}"):
                    if key == "manual_call_templates":
                        self.add_templates(_shaped(value, list, "a list"), origin)
                    elif key in SERVER_KEYS:
                        self._add_servers(_shaped(value, dict, "a mapping"), origin, str)
                    elif key != "$schema":
                        raise PycodedError("only mcpServers, servers, inputs and manual_call_templates are read")

    def add_from_editor(self, servers: Iterable[tuple[str, Json]], folder: Path) -> None:
        origin = Origin("the editor's settings", folder, is_editor=True)
        with self._noting_problems(origin.label):
            for name, entry in _within_limit(list(servers)):
                self._add_servers({name: entry}, origin, str)

    def add_templates(self, templates: Iterable[object], origin: Origin) -> None:
        for number, written in enumerate(_within_limit(list(templates)), 1):
            place = f"template {number}"
            with self._noting_problems(f"{origin.label}: {place}"):
                template = _lower_keys(written)
                if not isinstance(name := template.get("name"), str):
                    raise PycodedError("it needs a name")
                with self._noting_problems(f"{origin.label}: {name}"):
                    self._add_template(name, template, origin)

    def _add_template(self, name: str, template: Json, origin: Origin) -> None:
        kind = str(template.get("call_template_type")).lower()
        if kind not in TRANSPORTS:
            raise PycodedError(f"call_template_type must be one of {', '.join(TRANSPORTS)}")
        if kind != "mcp":
            return self._add(name, kind, template | {"call_template_type": kind}, origin)
        servers = _shaped(_lower_keys(template.get("config")).get("mcpservers"), dict, "a mapping")
        if not servers:
            raise PycodedError("it needs config.mcpServers")
        shared = {key: value for key, value in template.items() if key in _Options.__struct_fields__}
        entries = {server: shared | _lower_keys(entry) for server, entry in servers.items()}
        return self._add_servers(entries, origin, lambda server: f"{name}-{server}" if len(servers) > 1 else name)

    def _add_servers(self, servers: Json, origin: Origin, naming: Callable[[str], str]) -> None:
        for server, written in _within_limit(list(servers.items())):
            with self._noting_problems(f"{origin.label}: {naming(str(server))}"):
                entry = _lower_keys(written)
                if not (entry.get("command") or entry.get("url") or entry.get("disabled")):
                    raise PycodedError("it needs a command or a url")
                self._add(naming(str(server)), "mcp", entry, origin)

    def _add(self, written_name: str, kind: str, written: Json, origin: Origin) -> None:
        settings = as_json(written)
        options, name = msgspec.convert(settings, _Options, strict=False), source_name(written_name)
        if other := next((each for each in self.sources if each.name.lower() == name.lower()), None):
            both = origin, other.origin
            may_repeat = any(each.is_editor for each in both) or not any(each.is_trusted for each in both)
            if may_repeat and _target(other.settings) == _target(settings):
                return  # one server is listed for each assistant
            raise PycodedError(f"that name is taken by an entry in {other.origin.label}")
        _within_limit([*self.sources, name])
        if options.safe and not origin.is_trusted:
            self.problems.append(f"{origin.label}: {name}: safe is ignored, since only your own file can say that.")
        safe = ["*"] if options.safe is True else options.safe or []
        timeout = options.timeout and options.timeout / (1000 if kind in _TIMED_IN_MILLISECONDS else 1)
        self.sources.append(
            Declaration(
                name,
                kind,
                {key: value for key, value in settings.items() if key not in ("safe", "disabled", "connect_timeout")},
                origin,
                options.disabled,
                tuple(safe) if origin.is_trusted else (),
                min(timeout or CALL_SECONDS, MAX_SECONDS),
                min(options.connect_timeout, MAX_SECONDS),
            )
        )

    @contextmanager
    def _noting_problems(self, place: str) -> Iterator[None]:
        try:
            yield
        except (PycodedError, msgspec.ValidationError, UnicodeError) as error:
            self.problems.append(f"{place[:500]}: {error}.")
        except BadValueError as error:
            self.problems.append(f"{place[:500]}: it {error}.")


def source_name(written: str) -> str:
    """A name with no `.` or `__`, which separate it from a tool's name."""
    name = re.sub(r"[^A-Za-z0-9]{2,}|[^A-Za-z0-9-]", "_", written).strip("_-")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise PycodedError(f"a name needs 1 to {MAX_NAME_LENGTH} ASCII letters or digits")
    if name.lower() == PROGRAM_MODULE:
        raise PycodedError("that name belongs to the built-in tools")
    return name


def _target(settings: Json) -> tuple[object, object]:
    return settings.get("url"), settings.get("command")


def is_bare(content: Json) -> bool:
    """Whether a file is nothing but servers, by name."""
    return lower_keys(content).keys().isdisjoint(_FILE_KEYS) and any(
        isinstance(each, dict) and any(_target(lower_keys(each))) for each in content.values()
    )


def _outside(path: Path, project: Path) -> Path | None:
    """Where a tools file's programs start: outside the project, unless the file is the project's own.

    `python -m` and `npx` would otherwise run the project's code.
    """
    place, own = Path(os.path.realpath(path.parent)), user_directory()
    is_projects = place.is_relative_to(os.path.realpath(project)) and not place.is_relative_to(os.path.realpath(own))
    return None if is_projects else own / "servers"


def _parse(path: Path) -> object:
    try:
        data = read_settings_file(path)
    except OSError as error:
        raise PycodedError(f"it cannot be read ({error.strerror})") from None
    return parse_json_settings(data) if path.suffix.lower() == ".json" else parse_settings(data, TEXT_KEYS)


def _shaped(value: object, shape: type, wording: str) -> Any:
    if not isinstance(value, shape | None):
        raise PycodedError(f"expected {wording}")
    return value or shape()


def _lower_keys(value: object) -> Json:
    return {key: item for key, item in lower_keys(_shaped(value, dict, "a mapping")).items() if item is not None}


def _within_limit(entries: list[Any]) -> list[Any]:
    if len(entries) > MAX_SOURCES:
        raise PycodedError(f"the limit is {MAX_SOURCES} sources")
    return entries


def load_transport(kind: str) -> Connect:
    """Slow, so call it off the loop."""
    try:
        connect: Connect = import_module(f"pycoded.external.{TRANSPORTS[kind]}").connect
    except ImportError as error:
        if kind not in _EXTRAS:
            raise
        raise PycodedError(
            f"The {kind} transport needs an extra ({error}). In pycoded's source folder, run "
            f"pip install '.[{kind}]', or uv tool install --force '.[{kind}]' if uv installed it."
        ) from None
    return connect
