"""What the user has always allowed, or denied, in one project."""

import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from pycoded.config import Effect, UserConfig
from pycoded.errors import PycodedError
from pycoded.workspace.globs import PatternSet, compile_glob
from pycoded.workspace.workspace import Workspace

_FORMS: dict[Effect, str] = {
    "allow": "edits, command PREFIX or tool NAME",
    "deny": "command PREFIX, tool NAME or path GLOB",
}


@dataclass(frozen=True)
class Rule:
    effect: Effect
    kind: str
    words: tuple[str, ...] = ()

    @classmethod
    def parse(cls, effect: Effect, entry: object) -> "Rule":
        try:
            kind, *words = shlex.split(entry) if isinstance(entry, str) else [""]
        except ValueError:
            kind, words = "", []
        rule = cls(effect, kind.lower(), tuple(words))
        match effect, rule.kind, words:
            case ("allow", "edits", []) | (_, "tool", [_]) if all(words):
                return rule
            case _, "command", [program, *_] if program:
                if " " in program or any(set(word) & set("*|;&<>") for word in words):
                    raise PycodedError("A command prefix is the first words of one command, unquoted and without `*`.")
                return rule
            case "deny", "path", [glob] if glob.strip("./"):
                if glob.startswith(("/", "~", "../")) or glob.count("[") != glob.count("]"):
                    raise PycodedError("A path is a glob inside the project, such as secrets/ or ./notes/*.md.")
                rule.covers_path("")  # a glob that is too complex is refused now
                return rule
        raise PycodedError(f"After {effect}, write {_FORMS[effect]}.")

    def __str__(self) -> str:
        quoted = (word if re.fullmatch(r"[^\s'\"\\]+", word) else shlex.quote(word) for word in self.words)
        return " ".join([self.kind, *quoted])

    def covers_tool(self, name: str) -> bool:
        """A built-in tool is the same tool in a program."""
        return any(fnmatchcase(each.lower(), self.words[0].lower()) for each in (name, name.removeprefix("workspace.")))

    def covers_path(self, path: str) -> bool:
        """A folder's rule covers all below it. Case and how accents are composed are ignored, as on macOS."""
        place = PurePosixPath(_folded(path))
        names = [str(each) for each in (place, *place.parents) if each.name]
        glob = self._glob
        return any(glob.matching(name.encode(errors="replace")) for name in names)

    @cached_property
    def _glob(self) -> PatternSet:
        return compile_glob(_folded(self.words[0]).rstrip("/"))


def _folded(path: str) -> str:
    return normalize("NFC", path).lower()


@dataclass(frozen=True)
class Entry:
    """One item in the config, sound or broken."""

    effect: Effect
    stored: object
    rule: Rule | None
    problem: str = ""


class Rules:
    def __init__(self, config: UserConfig, root: Path) -> None:
        self._config = config
        self._root = root
        self._read: tuple[list[tuple[Effect, object]], list[Entry]] = [], []

    @classmethod
    def guarding(cls, config: UserConfig, workspace: Workspace) -> "Rules":
        """The workspace's rules, whose denied paths it leaves out from now on."""
        config.refresh()  # opening the workspace brings along the rules of a project that has moved
        rules = cls(config, workspace.root)
        workspace.secrets.denials = lambda: [rule.covers_path for rule in rules.of("deny", "path")]
        return rules

    @property
    def entries(self) -> list[Entry]:
        stored = self._config.permissions(self._root)
        if stored != self._read[0]:
            self._read = stored, [self._entry(*each) for each in stored]
        return self._read[1]

    def of(self, effect: Effect, kind: str) -> list[Rule]:
        return [
            entry.rule for entry in self.entries if entry.rule and (entry.effect, entry.rule.kind) == (effect, kind)
        ]

    def add(self, rule: Rule) -> None:
        self._config.add_permission(self._root, rule.effect, str(rule))

    def remove(self, entry: Entry) -> None:
        self._config.remove_permission(self._root, entry.effect, entry.stored)

    def _entry(self, effect: Effect, stored: object) -> Entry:
        try:
            return Entry(effect, stored, Rule.parse(effect, stored))
        except PycodedError as error:
            return Entry(
                effect, stored, None, f"The {effect} rule {stored!r} in {self._config.path} is broken. {error}"
            )
