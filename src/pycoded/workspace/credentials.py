"""The credentials that a tool could show: those in the commands' environment and in secret files.

Folders and files are read again only when they have changed, so that looking costs one `stat` for each. Around a
command, its checkpoints have listed the folders already.
"""

import io
import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from pycoded.patterns import regex
from pycoded.text.masking import SHORTEST_SECRET, Credentials, Setting, name_words, names_a_credential
from pycoded.text.secret_shapes import SHORTEST_DISTINCTIVE, is_distinctive, is_stand_in, private_key_lines
from pycoded.workspace.disk import stamp_to_cache_by
from pycoded.workspace.history.steps import Tree
from pycoded.workspace.secrets import head_of, is_secret_name, secret_files_among

MAX_FOLDERS = 2000  # where no checkpoint lists them
NEAREST_FOLDERS = 32  # before each reply's calls
ENTRIES_PER_FOLDER = 100  # on average, so that a few huge folders also end the search
MAX_FILES = 256
MAX_WORDS = 200  # of a command, as names of files

_PASSED_OVER = frozenset({".git", "node_modules", ".venv", "venv", "__pycache__", ".cache", "Library"})
_HINTS = frozenset({"key", "keys", "token", "secret", "password", "auth", "salt", "webhook", "private"})
_PUBLIC = frozenset({"public", "publishable", "id", "name", "fingerprint"})
_PLAIN = regex(r"\d{1,5}|true|false|yes|no|on|off|localhost|dev(elopment)?|prod(uction)?|test", re.IGNORECASE)
# A setting as INI, YAML, TOML, JSON and shell files write it, also in a comment.
_SETTING = regex(
    r"""(?<![\w.-])([\w.-]{1,100}+)(?:["'](?=[ \t]*[:=][ \t]*["']))?[ \t]*[:=][ \t]*"""
    r"""(?:"((?>(?:[^"\\\n]|\\.)*))"|'([^'\n]*+)'|([^\s{\[|>].*))"""
)
_NETRC_PASSWORD = regex(r"\b(password)[ \t]+(\S+)")
_PGPASS_PASSWORD = regex(r"^(?:[^:\n]*:){4}(\S+)", re.MULTILINE)
_NPM_REGISTRY = regex(r"^//\S*:(?=_)", re.MULTILINE)
_URL_PASSWORD = regex(r"://[^\s:/@]*+:(\S{1,256})@")
_COMMAND_WORD = regex(r"""[^\s"'`;|&<>()=]{1,1024}""")

T = TypeVar("T")


class _Folder(Struct, frozen=True):
    secret_files: list[str]
    folders: list[str]
    entries: int


class CredentialFinder:
    def __init__(
        self, root: Path, env: Mapping[str, str], tell: Callable[[Credentials], None], added: Sequence[Path] = ()
    ) -> None:
        self.linked: set[str] = set()  # the locations that links with secret names lead to
        self._tell = tell  # gets what each `look_…` finds
        self._root = os.path.join(root, "")
        self._tops = [self._root, *(os.path.join(folder, "") for folder in added)]
        self._env = env
        self._has_found_links = False
        self._folders: dict[str, tuple[object, _Folder]] = {}
        # For each folder of the last checkpoint: its names, and the secret files among them.
        self._checkpointed: dict[bytes, tuple[Sequence[bytes], list[str]]] = {}
        self._files: dict[str, tuple[object, Credentials]] = {}

    def nearby(self) -> Credentials:
        """Those of the environment, and of the secret files at the top of the project."""
        return self._with_files(self.secret_files(NEAREST_FOLDERS))

    def in_reach_of(self, command: str) -> Credentials:
        """Also those deeper in the project, and in the files that `command` names, wherever they are."""
        return self._with_files([*self._named_by(command), *self.secret_files(MAX_FOLDERS)])

    def in_file(self, path: str) -> Credentials:
        return self._with_files([os.path.join(self._root, path)])

    def look_in_checkpoint(self, tree: Tree, command: str) -> None:
        """Like `in_reach_of`, with no walk of its own."""
        found: list[str] = []
        for prefix, folder in tree.items():
            known = self._checkpointed.get(prefix)
            if known is None or (known[0] is not folder.names and known[0] != folder.names):
                known = folder.names, secret_files_among(self._root + os.fsdecode(prefix), folder.names)
                self._checkpointed[prefix] = known
            found += known[1]
        nearest = sorted(found, key=lambda location: location.count("/"))[:MAX_FILES]
        self._tell(self._with_files([*self._named_by(command), *nearest]))

    def look_on_disk(self, command: str, named: Sequence[str] | None = None) -> None:
        """`named` holds all the files that the command can print, if that is known."""
        self._tell(self.in_reach_of(command) if named is None else self._with_files(filter(os.path.isfile, named)))

    def find_links(self) -> None:
        """Fill `linked`, the first time only. A later link is noted when a look for credentials meets it."""
        if not self._has_found_links:
            self._note_links(self.secret_files(MAX_FOLDERS))
            self._has_found_links = True

    def _note_links(self, locations: Iterable[str]) -> None:
        self.linked.update(
            os.path.realpath(each) for each in locations if os.path.islink(each) and is_secret_name(each)
        )

    def _named_by(self, command: str) -> Iterator[str]:
        words = islice(dict.fromkeys(_COMMAND_WORD.findall(command.replace("\0", ""))), MAX_WORDS)
        paths = (os.path.join(self._root, re.sub(r"^(~|\$HOME|\$\{HOME\})/", _home, word)) for word in words)
        return filter(os.path.isfile, paths)

    def _with_files(self, locations: Iterable[str]) -> Credentials:
        found = [_in_environment(tuple(self._env.items()))]
        for location in locations:
            with suppress(OSError):
                found.append(_unless_unchanged(self._files, location, self._read))
        return Credentials.joined(found)

    def _read(self, location: str) -> Credentials:
        self._note_links([location])
        return _in_file(location)

    def secret_files(self, most_folders: int) -> list[str]:
        """Nearest the root first. Ignored folders count too, since that is where secrets are put."""
        pending, entries = deque(self._tops), 0
        found: list[str] = []
        for _ in range(most_folders):
            if not pending or entries > most_folders * ENTRIES_PER_FOLDER or len(found) >= MAX_FILES:
                break
            with suppress(OSError):
                folder = _unless_unchanged(self._folders, pending.popleft(), _listed)
                found += folder.secret_files
                pending += folder.folders[:most_folders]
                entries += folder.entries
        return found[:MAX_FILES]


def holds_credential(name: str, value: str) -> bool:
    """Whether a variable does. A path, or a stand-in such as `postgres`, is none."""
    found = credentials_among([(name, value)])
    return bool(found.values or found.settings)


def _home(_: re.Match[str]) -> str:
    return os.path.expanduser("~/")


def _unless_unchanged(cache: dict[str, tuple[object, T]], location: str, read: Callable[[str], T]) -> T:
    stamp = stamp_to_cache_by(os.stat(location))
    if stamp and (kept := cache.get(location)) and kept[0] == stamp:
        return kept[1]
    cache[location] = stamp, (content := read(location))
    return content


def _listed(location: str) -> _Folder:
    files, folders = [], []
    with os.scandir(os.fsencode(location)) as entries:
        for entry in islice(entries, MAX_FOLDERS * ENTRIES_PER_FOLDER):
            if not entry.is_dir(follow_symlinks=False):
                files.append(entry.name)
            elif (name := os.fsdecode(entry.name)) not in _PASSED_OVER:
                folders.append(f"{location}{name}/")
    return _Folder(sorted(secret_files_among(location, files)), sorted(folders), len(files) + len(folders))


@lru_cache(2)
def _in_environment(variables: tuple[Setting, ...]) -> Credentials:
    return credentials_among(variables)


def _in_file(location: str) -> Credentials:
    """Each line of a private key, as a command may print any part. From a secret file, its settings too."""
    text, name = head_of(location).decode("utf-8-sig", errors="replace"), os.path.basename(location).lower()
    is_secret = is_secret_name(location) or is_secret_name(os.path.realpath(location))
    lines = (text[start:end] for start, end in private_key_lines(text))
    key = Credentials(frozenset(line for line in lines if len(line) >= SHORTEST_SECRET))
    if not is_secret or "\0" in text or name.endswith("_history"):
        return key
    if "env" not in name and ".vars" not in name:
        return Credentials.joined([key, credentials_among(_settings_in(text, name))])
    variables = [*dotenv_variables(text), *_settings_in(text, name)]
    others = frozenset(each for each in variables if not _PLAIN.fullmatch(each[1]))
    return Credentials.joined([key, credentials_among(variables), Credentials(other_settings=others)])


def dotenv_variables(text: str) -> Iterator[Setting]:
    from dotenv.parser import parse_stream  # `dotenv_values` would log each line that it cannot read

    return ((each.key, each.value) for each in parse_stream(io.StringIO(text)) if each.key and each.value)


def _settings_in(text: str, file_name: str) -> Iterator[Setting]:
    """With values as they are written, escapes included."""
    if len(words := text.split(maxsplit=1)) == 1 and not re.search(r"[:{]|=[^=]", text):
        yield "secret", words[0]  # the whole file is one token
    if "netrc" in file_name or "authinfo" in file_name:
        yield from _NETRC_PASSWORD.findall(text)
    if "pgpass" in file_name:
        yield from (("password", each) for each in _PGPASS_PASSWORD.findall(text))
    for name, double_quoted, single_quoted, bare in _SETTING.findall(_NPM_REGISTRY.sub("", text)):
        if value := double_quoted or single_quoted or bare.partition(" #")[0].strip():
            yield name, value


def credentials_among(variables: Iterable[Setting]) -> Credentials:
    values: set[str] = set()
    settings: set[Setting] = set()
    stand_ins: set[Setting] = set()
    for name, value in variables:
        values.update(filter(is_distinctive, _URL_PASSWORD.findall(value)))
        is_named, words = names_a_credential(name), name_words(name)
        is_hinted = not _HINTS.isdisjoint(words) and _PUBLIC.isdisjoint(words) and "://" not in value
        if not (is_named or is_hinted) or not value or _is_path(value):
            continue
        if is_distinctive(value) or (is_named and len(value) >= SHORTEST_SECRET and not is_stand_in(value)):
            values.update(line for line in _spellings(value) if len(line) >= SHORTEST_DISTINCTIVE)
        if is_named:
            (stand_ins if is_stand_in(value) else settings).update((name, each) for each in _spellings(value))
    return Credentials(frozenset(values), frozenset(settings), frozenset(stand_ins))


def _is_path(value: str) -> bool:
    """An absolute path must start in a real folder, as a generated key may also start with a slash."""
    top = "/" + value[1:].partition("/")[0]
    return value.startswith(("./", "../", "~/")) or (value.startswith("/") and os.path.isdir(top.replace("\0", "")))


def _spellings(value: str) -> set[str]:
    """Each line, as it is and as JSON escapes it, except a key's BEGIN and END lines, which are no secret."""
    lines = [line for line in value.splitlines() if line.strip() and not line.startswith("-----")]
    return {*lines, *(json.dumps(line, ensure_ascii=False)[1:-1] for line in lines)}
