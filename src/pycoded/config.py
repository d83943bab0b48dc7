"""The user's one config file, `~/.ruby_coded/config.yaml`."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import yaml

from pycoded.atomic import write_atomically
from pycoded.errors import ConfigError
from pycoded.messages import Json
from pycoded.yaml_text import YamlError, parse_yaml


def user_directory() -> Path:
    return Path.home() / ".ruby_coded"


class _Settings(msgspec.Struct):
    trusted_directories: list[str | None] | None = None
    model: str | None = None


class _Shape(msgspec.Struct):
    user_config: _Settings | None = None
    providers: dict[str, Json | None] | None = None


class UserConfig:
    """Each change is made to a fresh read under a lock, so other processes' changes and unknown keys survive."""

    def __init__(self) -> None:
        self.path = user_directory() / "config.yaml"
        self._data = self._read()
        if not self.path.exists():
            with self.edit():
                pass

    @property
    def model(self) -> str | None:
        return (self._section("user_config").get("model") or "").strip() or None

    @property
    def providers(self) -> dict[str, Json]:
        return {name.lower(): entry for name, entry in self._section("providers").items() if entry}

    def is_trusted(self, directory: Path) -> bool:
        return str(directory) in (self._section("user_config").get("trusted_directories") or ())

    def trust(self, directory: Path) -> None:
        with self.edit() as data:
            settings = _section_to_edit(data, "user_config")
            trusted = [*(settings.get("trusted_directories") or ()), str(directory)]
            settings["trusted_directories"] = list(dict.fromkeys(trusted))

    def set_model(self, name: str) -> None:
        with self.edit() as data:
            _section_to_edit(data, "user_config")["model"] = name

    def set_provider(self, name: str, entry: Json) -> None:
        with self.edit() as data:
            _section_to_edit(data, "providers")[name] = entry

    @contextmanager
    def edit(self) -> Iterator[Json]:
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            with self.path.with_suffix(".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                data = self._read()
                yield data
                text = yaml.safe_dump(data, explicit_start=True, sort_keys=False, allow_unicode=True)
                write_atomically(self.path.resolve(), text.encode(), 0o600)  # resolved: dotfiles are often links
        except OSError as error:
            raise ConfigError(f"Cannot save {self.path}: {error.strerror}.") from error
        self._data = data

    def _section(self, name: str) -> Json:
        return self._data.get(name) or {}

    def _read(self) -> Json:
        try:
            data: Json = parse_yaml(self.path.read_bytes()) or {}
            msgspec.convert(data, _Shape)
        except FileNotFoundError:
            return {"user_config": {"trusted_directories": [], "model": None}}
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}.") from error
        except (YamlError, msgspec.ValidationError) as error:
            raise ConfigError(f"{self.path} is broken: {error}. It was left as it is; fix or remove it.") from error
        return data


def _section_to_edit(data: Json, name: str) -> Json:
    section: Json = data.get(name) or {}
    data[name] = section
    return section
