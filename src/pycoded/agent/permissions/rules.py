"""What the user has always allowed, or denied, in one project."""

import os
import re
import shlex
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from unicodedata import normalize

from pycoded.agent.permissions.prefixes import covers
from pycoded.agent.permissions.script import Words
from pycoded.config import Effect, UserConfig
from pycoded.errors import PycodedError
from pycoded.workspace.globs import PatternSet, compile_glob
from pycoded.workspace.workspace import Workspace

_FORMS: dict[Effect, str] = {
    "allow": "edits, command PREFIX, exactly COMMAND or tool NAME",
    "deny": "command PREFIX, tool NAME or path GLOB",
}


@dataclass(frozen=True)
class Rule:
    effect: Effect
    kind: str
    words: tuple[str, ...] = ()
    start: str = ""  # for a rule of a folder above, the way from there to the project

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
            case "allow", "exactly", [program, *_] if program and " " not in program:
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

    def covers_command(self, words: Words) -> bool:
        return words == list(self.words) if self.kind == "exactly" else covers(words, self.words)

    def covers_tool(self, name: str) -> bool:
        """A built-in tool is the same tool in a program."""
        return any(fnmatchcase(each.lower(), self.words[0].lower()) for each in (name, name.removeprefix("workspace.")))

    def covers_path(self, path: str) -> bool:
        """A folder's rule covers all below it. Case and how accents are composed are ignored, as on macOS."""
        parts = _folded(os.path.normpath(os.path.join(self.start, path))).split("/")
        if parts[0] in (".", ".."):
            return False
        names = accumulate(parts, "{}/{}".format)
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

    folder: Path  # the project, or one above it
    effect: Effect
    stored: object
    rule: Rule | None
    problem: str = ""


class Rules:
    def __init__(self, config: UserConfig, root: Path) -> None:
        self._config = config
        self._root = root
        self._read: tuple[list[tuple[Path, Effect, object]], list[Entry]] = [], []

    @classmethod
    def guarding(cls, config: UserConfig, workspace: Workspace) -> "Rules":
        """The workspace's rules, whose denied paths it leaves out from now on."""
        config.refresh()  # opening the workspace brings along the rules of a project that has moved
        rules = cls(config, workspace.root)
        workspace.secrets.denials = lambda: [rule.covers_path for rule in rules.of("deny", "path")]
        return rules

    @property
    def entries(self) -> list[Entry]:
        """The project's own, then the deny rules of the folders above it."""
        stored = [(self._root, *each) for each in self._config.permissions(self._root)]
        stored += [(folder, "deny", entry) for folder, entry in self._config.denials_above(self._root)]
        if stored != self._read[0]:
            self._read = stored, [self._entry(*each) for each in stored]
        return self._read[1]

    def of(self, effect: Effect, *kinds: str) -> list[Rule]:
        rules = (entry.rule for entry in self.entries if entry.rule)
        return [rule for rule in rules if rule.effect == effect and rule.kind in kinds]

    def add(self, rule: Rule) -> None:
        self._config.add_permission(self._root, rule.effect, str(rule))

    def remove(self, entry: Entry) -> None:
        self._config.remove_permission(entry.folder, entry.effect, entry.stored)

    def _entry(self, folder: Path, effect: Effect, stored: object) -> Entry:
        try:
            rule = Rule.parse(effect, stored)
        except PycodedError as error:
            problem = f"The {effect} rule {stored!r} in {self._config.path} is broken. {error}"
            return Entry(folder, effect, stored, None, problem)
        if folder != self._root:
            rule = replace(rule, start=str(self._root.relative_to(folder)))
        return Entry(folder, effect, stored, rule)
