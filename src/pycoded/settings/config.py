"""The user's one config file, `~/.ruby_coded/config.yaml`."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from pycoded import MODES
from pycoded.errors import ConfigError
from pycoded.file_io import UnfitFileError, locked, write_atomically
from pycoded.messages import Json
from pycoded.parsing.yaml_text import (
    YamlError,
    dump_settings,
    lower_keys,
    parse_settings,
    plain_text,
    read_settings_file,
    saved_like,
)
from pycoded.patterns import regex

if TYPE_CHECKING:
    from pycoded.settings.server_entries import ServerEntry

Ruling = Literal["allow", "deny"]
_SWITCH = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_TEXT_KEYS = ("model", "key")  # text, even if all digits
FEWEST_TOKENS = 1000  # a smaller size is a slip, such as `200` for `200k`
_SIZE = regex(r"(\d{1,12}(?:\.\d+)?) ?([km]?)")
_UNITS = {"": 1, "k": 1000, "m": 1_000_000}


def user_directory() -> Path:
    return Path.home() / ".ruby_coded"


def private_folder(folder: Path) -> Path:
    """Make a folder in `user_directory`, and those on the way to it, for the user alone."""
    if folder != user_directory():
        private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def user_tools_file() -> Path:
    return as_saved(user_directory(), "tools.yaml")


def as_saved(base: Path, wanted: str) -> Path:
    """The path below `base` as the user spelled it: in any letter case, and with `.yml` for `.yaml`."""
    folder, parts = str(base), []  # text, since a start asks a hundred times, and a Path is slow to make
    for part in wanted.split("/"):
        if not os.path.lexists(f"{folder}/{part}"):
            with suppress(OSError):
                spellings = (part.lower(), part.lower().replace(".yaml", ".yml"))
                part = min((name for name in os.listdir(folder) if name.lower() in spellings), default=part)
        folder += f"/{part}"
        parts.append(part)
    return base / "/".join(parts)


class _UserSection(msgspec.Struct):
    trusted_directories: list[str | None] | None = None
    model: str | None = None
    mode: Any = None
    sandbox: Any = None
    web_search: Any = None
    context_window: Any = None
    compact_at: Any = None
    checks: Any = None
    language_servers: Any = None

    def __post_init__(self) -> None:
        if _word(self.mode) not in ("", *MODES):
            raise ValueError(f"`mode` takes one of {', '.join(MODES)}")
        for key in ("sandbox", "web_search"):
            if _word(getattr(self, key)) not in ("", *_SWITCH):
                raise ValueError(f"`{key}` takes on or off")
        _sizes("context_window", self.context_window)
        _sizes("compact_at", self.compact_at)
        _checks(self.checks)
        _language_servers(self.language_servers)


def _language_servers(value: object) -> "Mapping[str, ServerEntry] | None":
    """None if all are off."""
    if not _word(value) or _word(value) in _SWITCH:
        return {} if _SWITCH.get(_word(value), True) else None
    from pycoded.settings.server_entries import server_entries

    return server_entries(value, _SWITCH)


def _checks(value: object) -> list[str]:
    """A list of commands, or a lone one. A check is one part of a line, so each is a single command."""
    entries = [entry for entry in (value if isinstance(value, list) else [value]) if entry is not None]
    for entry in entries:
        words = []
        with suppress(ValueError):
            words = shlex.split(entry) if isinstance(entry, str) and not re.search(r"[|;&<>\n]", entry.strip()) else []
        if not words or not words[0] or "=" in words[0]:
            raise ValueError(
                "`checks` takes a list of commands such as `./scripts/verify`, each only a program and its first"
                f" arguments, not `{entry}`"
            )
    return [str(entry).strip() for entry in entries]


def _sizes(key: str, value: object) -> dict[str, int]:
    """Numbers of tokens, by a pattern for the model's name. A lone number is for every model."""
    sizes = {}
    for pattern, size in (value if isinstance(value, dict) else {"*": value}).items():
        if not (word := _word(size)):
            continue
        found = _SIZE.fullmatch(re.sub(r"[,_](?=\d{3})", "", word))
        tokens = round(float(found[1]) * _UNITS[found[2]]) if found else 0
        if tokens < FEWEST_TOKENS:
            raise ValueError(
                f"`{key}` takes a number of tokens from {FEWEST_TOKENS} up, such as 200000 or 200k,"
                f" or a mapping from models to such numbers, not `{size}`"
            )
        sizes[_word(pattern)] = tokens
    return sizes


def _word(value: object) -> str:
    return "" if value is None else str(value).strip().lower()


class _Shape(msgspec.Struct):
    user_config: _UserSection | None = None
    providers: dict[str, Json | None] | None = None
    permissions: dict[str, dict[Ruling, list[Any] | None] | None] | None = None
    tool_consents: dict[str, dict[str, str] | None] | None = None


class ProjectSettings(msgspec.Struct, frozen=True):
    """What the config holds for one project."""

    is_trusted: bool = False
    allow: list[Any] = []
    deny: list[Any] = []
    consents: dict[str, str] = {}

    @property
    def is_empty(self) -> bool:
        return self == ProjectSettings()


class UserConfig:
    """Each change is made to a fresh read under a lock, so other processes' changes and unknown keys survive."""

    def __init__(self, *, creates_file: bool = True, reads_file: bool = True) -> None:
        """With `reads_file` off it starts empty, so that a broken file can be reported on."""
        self.path = user_directory() / "config.yaml"
        self._stamp = self._current_stamp()
        self._data = self._read() if reads_file else {}
        if creates_file and not self.path.exists():
            with self.edit():
                pass

    @property
    def revision(self) -> object:
        """A new object each time that the file is read or changed."""
        return self._data

    @property
    def model(self) -> str | None:
        return (self._section("user_config").get("model") or "").strip() or None

    @property
    def mode(self) -> str:
        """The one of MODES that the assistant starts in."""
        return _word(self._section("user_config").get("mode")) or MODES[0]

    @property
    def wants_sandbox(self) -> bool:
        return _SWITCH.get(_word(self._section("user_config").get("sandbox")), True)

    @property
    def wants_web_search(self) -> bool:
        return _SWITCH.get(_word(self._section("user_config").get("web_search")), False)

    @property
    def checks(self) -> list[str]:
        """The first words of commands that count as checks, beside the usual ones."""
        return _checks(self._section("user_config").get("checks"))

    @property
    def language_servers(self) -> "Mapping[str, ServerEntry] | None":
        """Those that the user has added, changed or turned off. None if all are off."""
        return _language_servers(self._section("user_config").get("language_servers"))

    def context_window(self, model: object) -> int | None:
        """The window that the user set for this Model, which overrides what any list says."""
        return self._size_for("context_window", model)

    def compact_at(self, model: object) -> int | None:
        """The number of tokens at which the user wants this Model's conversations compacted."""
        return self._size_for("compact_at", model)

    @property
    def providers(self) -> dict[str, Json]:
        return {name.lower(): entry for name, entry in self._section("providers").items() if entry}

    def is_trusted(self, directory: Path) -> bool:
        listed = self._section("user_config").get("trusted_directories") or ()
        return any(Path(os.path.expanduser(name.strip())) == directory for name in listed if name)

    def trust(self, directory: Path) -> None:
        with self.edit() as data:
            _extend(_section_to_edit(data, "user_config"), "trusted_directories", [str(directory)])

    def set_model(self, name: str) -> None:
        with self.edit() as data:
            _section_to_edit(data, "user_config")["model"] = name

    def set_web_search(self, *, is_on: bool) -> None:
        with self.edit() as data:
            _section_to_edit(data, "user_config")["web_search"] = is_on

    def permissions(self, project: Path) -> list[tuple[Ruling, object]]:
        return [
            (ruling, entry)
            for lists in _permission_lists(self._section("permissions"), project)
            for ruling, entries in lists.items()
            for entry in entries or ()
        ]

    def denials_above(self, project: Path) -> list[tuple[Path, object]]:
        """The deny rules of the folders that hold the project, each with its folder."""
        return [
            (Path(folder), entry)
            for folder, lists in _permission_folders(self._section("permissions"))
            if lists.get("deny") and Path(folder) in project.parents
            for entry in lists["deny"]
        ]

    def add_permission(self, project: Path, ruling: Ruling, entry: str) -> None:
        with self.edit() as data:
            _extend(_section_to_edit(_section_to_edit(data, "permissions"), str(project)), ruling, [entry])

    def remove_permission(self, project: Path, ruling: Ruling, entry: object) -> None:
        with self.edit() as data:
            for lists in _permission_lists(_section_to_edit(data, "permissions"), project):
                lists[ruling] = [each for each in lists.get(ruling) or () if each != entry]

    def tool_consent(self, project: Path, source: str) -> str:
        return str((self._section("tool_consents").get(str(project)) or {}).get(source, ""))

    def set_tool_consent(self, project: Path, source: str, record: str) -> None:
        with self.edit() as data:
            _section_to_edit(_section_to_edit(data, "tool_consents"), str(project))[source] = record

    def tool_inputs(self, project: Path, source: str) -> object:
        return next((record for *owner, record in self.all_tool_inputs() if owner == [project, source]), None)

    def all_tool_inputs(self) -> list[tuple[Path, str, object]]:
        """Each with its project and its source."""
        section = self._section("tool_inputs")
        return [
            (Path(str(project)), source, record)
            for project, saved in (section.items() if isinstance(section, dict) else ())
            for source, record in (saved.items() if isinstance(saved, dict) else ())
        ]

    def set_tool_inputs(self, project: Path, source: str, record: Json | None) -> None:
        """With None, remove them."""
        with self.edit() as data:
            saved = _section_to_edit(_section_to_edit(data, "tool_inputs"), str(project))
            saved[source] = record
            if record is None:
                del saved[source]

    def settings_of(self, project: Path) -> ProjectSettings:
        """Only what is under the real path, as pycoded writes it, and any deny rule that holds there.

        An entry that the user spelled another way, such as with `~`, belongs to the path and not to the project.
        """
        name = str(project)
        own = self._section("permissions").get(name) or {}
        denied = [*(own.get("deny") or ()), *(rule for ruling, rule in self.permissions(project) if ruling == "deny")]
        return ProjectSettings(
            name in (self._section("user_config").get("trusted_directories") or ()),
            own.get("allow") or [],
            _without_repeats(denied),
            self._section("tool_consents").get(name) or {},
        )

    def add_settings(self, project: Path, settings: ProjectSettings) -> None:
        if settings.is_empty:
            return
        with self.edit() as data:
            if settings.is_trusted:
                _extend(_section_to_edit(data, "user_config"), "trusted_directories", [str(project)])
            for ruling, rules in (("allow", settings.allow), ("deny", settings.deny)):
                if rules:
                    _extend(_section_to_edit(_section_to_edit(data, "permissions"), str(project)), ruling, rules)
            if settings.consents:
                _section_to_edit(_section_to_edit(data, "tool_consents"), str(project)).update(settings.consents)

    def remove_settings(self, project: Path, denials: list[Any]) -> None:
        """Remove all that is granted under the real path, and these deny rules."""
        if self.settings_of(project).is_empty:
            return
        with self.edit() as data:
            name, user, permissions = str(project), data.get("user_config") or {}, data.get("permissions") or {}
            if trusted := user.get("trusted_directories"):
                user["trusted_directories"] = [each for each in trusted if each != name]
            (data.get("tool_consents") or {}).pop(name, None)
            if kept := [rule for rule in (permissions.pop(name, None) or {}).get("deny") or () if rule not in denials]:
                permissions[name] = {"deny": kept}

    def place_of(self, provider: str) -> str:
        return f"providers.{provider} in {self.path}"

    def set_provider(self, name: str, entry: Json | None) -> None:
        """Replace the entry, or with None remove it."""
        with self.edit() as data:
            providers = _section_to_edit(data, "providers")
            for spelling in _spellings(providers, name):
                del providers[spelling]
            if entry:
                providers[name] = entry

    def update_provider(self, name: str, changes: Json, expected: Json) -> None:
        """Change some fields, unless the entry no longer holds `expected`: a later login or logout wins."""
        with self.edit() as data:
            providers = _section_to_edit(data, "providers")
            for entry in map(providers.get, _spellings(providers, name)):
                if entry and expected.items() <= entry.items():
                    entry.update(changes)

    def reload(self) -> None:
        with self.lock("config"):
            self._data = self._read()

    def refresh(self) -> None:
        """Read the file again if it has changed, at the cost of one `stat` if not."""
        if (stamp := self._current_stamp()) != self._stamp:
            self._stamp, self._data = stamp, self._read()

    @contextmanager
    def edit(self) -> Iterator[Json]:
        with self.lock("config"):
            source, data = self._load()
            yield data
            target = self.path.resolve()  # dotfiles are often links
            content = saved_like(source, _dumped(data, plain_text(source)))
            write_atomically(target, content, 0o600, target.with_name(f".{target.name}.tmp"))
            self._data = data

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Keeps out other threads and processes."""
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with locked(self.path.with_name(f"{name}.lock"), os.O_RDWR | os.O_CREAT):
                yield
        except OSError as error:
            raise ConfigError(f"Cannot save {self.path}: {error.strerror}.") from error

    def _size_for(self, key: str, model: object) -> int | None:
        """The longest pattern that fits wins. It may leave out the provider."""
        name = _word(model)
        spellings = (name, name.partition("/")[2] or name)
        sizes = _sizes(key, self._section("user_config").get(key))
        fitting = [pattern for pattern in sizes if any(fnmatchcase(each, pattern) for each in spellings)]
        return sizes[max(fitting, key=lambda pattern: len(pattern.replace("*", "")))] if fitting else None

    def _current_stamp(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None

    def _section(self, name: str) -> Json:
        return self._data.get(name) or {}

    def _read(self) -> Json:
        return self._load()[1]

    def _load(self) -> tuple[bytes, Json]:
        try:
            data: Json = _parsed(source := read_settings_file(self.path))
            msgspec.convert(data, _Shape)
        except FileNotFoundError:
            return b"", {"user_config": {"trusted_directories": [], "model": None}}
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}.") from error
        except (UnfitFileError, YamlError, msgspec.ValidationError) as error:
            raise ConfigError(f"{self.path} is broken: {error}. It was left as it is; fix or remove it.") from error
        return source, data


def _parsed(source: bytes | str) -> Any:
    return _in_lower_case(parse_settings(source, _TEXT_KEYS) or {})


def _dumped(data: Json, earlier: str) -> str:
    if "#" not in earlier:
        return dump_settings(data)
    from pycoded.parsing.yaml_comments import dump_with_comments

    return dump_with_comments(data, earlier, _parsed)


def _in_lower_case(data: Any) -> Any:
    """Lowers the keys that are read. Folders, and keys that pycoded does not know, stay as written."""
    data = _with_known_keys(data, _Shape.__struct_fields__)
    if not isinstance(data, dict):
        return data
    if "user_config" in data:
        data["user_config"] = _with_known_keys(data["user_config"], _UserSection.__struct_fields__)
    for name in ("providers", "permissions"):
        if isinstance(section := data.get(name), dict):
            data[name] = {key: lower_keys(each) if isinstance(each, dict) else each for key, each in section.items()}
    return data


def _with_known_keys(mapping: Any, known: tuple[str, ...]) -> Any:
    if not isinstance(mapping, dict):
        return mapping
    ours = {key: value for key, value in mapping.items() if str(key).lower() in known}
    return lower_keys(ours) | {key: value for key, value in mapping.items() if key not in ours}


def _permission_lists(section: Json, project: Path) -> list[Any]:
    return [lists for folder, lists in _permission_folders(section) if folder == str(project)]


def _permission_folders(section: Json) -> list[tuple[str, Any]]:
    """A folder written by hand may have a `~`, a link or a closing slash. A relative one would fit any project."""
    folders = ((os.path.expanduser(name), lists) for name, lists in section.items() if lists)
    return [(os.path.realpath(name), lists) for name, lists in folders if os.path.isabs(name)]


def _spellings(providers: Json, name: str) -> list[str]:
    return [spelling for spelling in providers if spelling.lower() == name]


def _without_repeats(entries: list[Any]) -> list[Any]:
    """An entry written by hand may be a list or a mapping, which a set cannot hold."""
    return list({repr(entry): entry for entry in entries}.values())


def _extend(section: Json, name: str, entries: list[Any]) -> None:
    section[name] = _without_repeats([*(section.get(name) or ()), *entries])


def _section_to_edit(data: Json, name: str) -> Json:
    section: Json = data.get(name) or {}
    data[name] = section
    return section
