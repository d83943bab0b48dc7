"""The credentials that a command could print: those in its environment and in the project's .env files."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from pycoded.masking import SHORTEST_SECRET
from pycoded.workspace.secrets import Secrets

MAX_FILES = 32
MAX_FILE_CHARACTERS = 64 * 1024
MAX_VALUES = 256

# Other values, such as a host's name, are also in source files, which could then not be rewritten.
_SECRET_VARIABLE = re.compile(r"(KEY|KEY_BASE|TOKEN|SECRET|PASS|PASSWD|PASSWORD|PASSPHRASE)$", re.IGNORECASE)
_WORD = re.compile(rf"\S{{{SHORTEST_SECRET},4096}}")
_URL_PASSWORD = re.compile(rf"://[^\s:/@]*:([^\s/@]{{{SHORTEST_SECRET},4096}})@")


def credentials_in_reach(root: Path, env: Mapping[str, str]) -> set[str]:
    variables = chain(env.items(), _dotenv_variables(root))
    return set(islice((secret for name, value in variables for secret in _secrets_in(name, value)), MAX_VALUES))


def _secrets_in(name: str, value: str) -> list[str]:
    is_secret = _SECRET_VARIABLE.search(name) and not value.startswith(("/", "./", "~/"))
    return (_WORD if is_secret else _URL_PASSWORD).findall(value)


def _dotenv_variables(root: Path) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        for path in islice(chain(root.glob(".env*"), root.glob("*/.env")), MAX_FILES):
            with suppress(OSError):
                if Secrets().is_secret(path.name) and path.is_file():
                    with path.open(encoding="utf-8-sig", errors="replace") as file:
                        yield from _variables_of(file.read(MAX_FILE_CHARACTERS))


@lru_cache(MAX_FILES)
def _variables_of(text: str) -> list[tuple[str, str]]:
    from dotenv.parser import parse_stream  # `dotenv_values` would log each line that it cannot read

    return [(each.key, each.value) for each in parse_stream(io.StringIO(text)) if each.key and each.value]
