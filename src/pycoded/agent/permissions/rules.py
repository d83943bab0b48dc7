"""What the user has always allowed, or denied, in one project."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from pycoded.errors import PycodedError
from pycoded.patterns import regex
from pycoded.searches import SEARCH_TOOL
from pycoded.settings.config import Ruling, UserConfig
from pycoded.settings.places import Kind, existing, existing_above
from pycoded.text.masking import encodable
from pycoded.tools.tool import PROGRAM_PREFIX
from pycoded.workspace.disk import repository_top
from pycoded.workspace.search.globs import PatternSet, compile_glob
from pycoded.workspace.secrets import Barred
from pycoded.workspace.syntax import shell_rules
from pycoded.workspace.syntax.script import (
    PLAIN_WORD,
    Words,
    first_operands,
    has_option,
    is_option,
    is_setting,
    past_settings,
    program_of,
)

if TYPE_CHECKING:
    from pycoded.agent.permissions.claude_denials import ClaudeDenials

FORMS: dict[Ruling, tuple[str, ...]] = {
    "allow": (
        *("edits", "command PREFIX", "exactly COMMAND", "tool NAME", "outside [exactly] COMMAND"),
        *("host NAME", "port NUMBER", "read PATH", "write PATH", "secrets"),
    ),
    "deny": ("command PREFIX", "tool NAME", "path GLOB", "host NAME", "secrets"),
}
WEB_PORTS = (80, 443)
_HOST = regex(r"(?P<name>(\*\.)?[\w-]+(\.[\w-]+)*|\[[\da-f:.]+\])\.?(:(?P<port>\d{1,5}))?", re.ASCII)
_PYTHON = regex(r"(python|pypy)[\d.]*")
_DURATION = regex(r"[0-9.]+[smhd]?")
_NOT_IN_PREFIX = frozenset("*|;&<>")
_MAX_RUNNERS = 8  # one inside another, as in `uv run npm exec`
_MAX_ACTION_WORDS = 4


class Rule(Struct, frozen=True, dict=True):
    ruling: Ruling
    kind: str
    words: tuple[str, ...] = ()
    root: str = ""  # for a glob: the project, from which paths are named
    folders: tuple[str, ...] = ("",)  # and those in which it is matched, each ending in a slash
    origin: str = ""  # for one from another assistant's file: how it is written there, and which file that is

    @classmethod
    def parse(cls, ruling: Ruling, entry: object) -> "Rule":
        try:
            kind, *words = shlex.split(entry) if isinstance(entry, str) else [""]
        except ValueError:
            kind, words = "", []
        if (kind := kind.lower()) == "outside" and words[:1] == ["exactly"]:
            kind, words = "outside exactly", words[1:]
        rule = cls(ruling, kind, tuple(words))
        match ruling, kind, words:
            case ("allow", "edits", []) | (_, "secrets", []) | (_, "tool", [_]) if all(words):
                return rule
            case "allow", "exactly" | "outside exactly", [program, *_] if program and not _is_quoted_whole(words):
                return rule
            case (_, "command", [program, *_]) | ("allow", "outside", [program, *_]) if program:
                if _is_quoted_whole(words) or any(_NOT_IN_PREFIX.intersection(word) for word in words):
                    raise PycodedError("A command prefix is the first words of one command, unquoted and without `*`.")
                return rule
            case _, "host", [host]:
                if not _HOST.fullmatch(host.lower()):
                    raise PycodedError("A host is a name such as pypi.org, *.example.com or example.com:8443.")
                return rule
            case "allow", "port", [number]:
                if not (re.fullmatch("[0-9]{1,5}", number) and 0 < int(number) < 2**16):
                    raise PycodedError("A port is a number from 1 to 65535.")
                return rule
            case "allow", "read" | "write", [path]:
                if not path.startswith(("/", "~/")) or "\0" in path:
                    raise PycodedError("Give the whole path, starting with / or ~/.")
                return rule
            case "deny", "path", [glob] if glob.strip("./"):
                if glob.startswith(("/", "~", "../")) or glob.count("[") != glob.count("]"):
                    raise PycodedError("A path is a glob inside the project, such as secrets/ or ./notes/*.md.")
                rule.covers_path("")  # a glob that is too complex is refused now
                return rule
        raise PycodedError(f"After {ruling}, write {', '.join(FORMS[ruling][:-1])} or {FORMS[ruling][-1]}.")

    def __str__(self) -> str:
        return f"{self.kind} {self.text}".rstrip()

    @property
    def quoted(self) -> str:
        """As a refusal names it."""
        return self.origin or f"`{self.ruling} {self}`"

    @property
    def text(self) -> str:
        return " ".join(word if re.fullmatch(r"[^\s'\"\\]+", word) else shlex.quote(word) for word in self.words)

    def covers_command(self, words: Words) -> bool:
        return words == list(self.words) if self.kind.endswith("exactly") else covers(words, self.words)

    def covers_host(self, host: str, port: int) -> bool:
        """With no port, an allow rule stands for the web's ports, and a deny rule for all."""
        if not (found := _HOST.fullmatch(self.words[0].lower())):
            return False
        is_port = int(found["port"]) == port if found["port"] else port in WEB_PORTS or self.ruling == "deny"
        return is_port and fnmatchcase(host, found["name"].strip("[]"))

    def covers_host_of(self, other: "Rule") -> bool:
        found = _HOST.fullmatch(other.words[0].lower())
        return found is not None and self.covers_host(found["name"].strip("[]"), int(found["port"] or WEB_PORTS[-1]))

    @property
    def location(self) -> str:
        """Links are not followed, since a command could make one lead anywhere."""
        return os.path.normpath(os.path.expanduser(self.words[0]))

    def covers_location(self, real_path: str) -> bool:
        return Path(real_path).is_relative_to(self.location)

    def covers_tool(self, name: str) -> bool:
        """A built-in tool is the same tool in a program."""
        spellings = (name, name.removeprefix(PROGRAM_PREFIX))
        return any(fnmatchcase(each.lower(), self.words[0].lower()) for each in spellings)

    def covers_work(self, work: Iterable[str]) -> bool:
        """Whether it names a built-in tool, of either set, whose work a call does. Only deny rules go so far."""
        pattern = self.words[0].lower().removeprefix(PROGRAM_PREFIX)
        is_whole_set = pattern == "*"  # denying programs their tools leaves the assistant its own
        return not is_whole_set and any(fnmatchcase(name, pattern) for name in work)

    def covers_path(self, path: str) -> bool:
        """A folder's rule covers all below it."""
        location = os.path.normpath(os.path.join(self.root, path))
        return any(self._covers_inner(location[len(each) :]) for each in self.folders if location.startswith(each))

    def _covers_inner(self, path: str) -> bool:
        parts = folded(path).split("/")
        if parts[0] in (".", ".."):
            return False
        names = accumulate(parts, "{}/{}".format)
        glob = self._glob
        return any(glob.matching(name.encode(errors="replace")) for name in names)

    @cached_property
    def _glob(self) -> PatternSet:
        return compile_glob(folded(self.words[0]).rstrip("/"))


def _is_quoted_whole(words: list[str]) -> bool:
    """A variable's value may hold a space, and a program's name may not."""
    return " " in next((word for word in words if not is_setting(word)), words[0])


def folded(path: str) -> str:
    """Case and how accents are composed are ignored, as on macOS."""
    return normalize("NFC", path).lower()


class RuleEntry(Struct, frozen=True):
    """One item in the config, sound or broken."""

    folder: Path  # the project, an added folder, or one above them
    ruling: Ruling
    stored: object
    rule: Rule | None
    problem: str = ""


class Rules:
    def __init__(self, config: UserConfig, root: Path, added: Sequence[Path] = ()) -> None:
        self._for_now: tuple[Rule, ...] = ()
        self._config = config
        self._root = root
        self._added = added
        self._read: tuple[object, list[RuleEntry]] = None, []

    @property
    def entries(self) -> list[RuleEntry]:
        """The project's own, then the deny rules of the folders above it, and those that hold in added folders."""
        if (revision := self._config.revision) is not self._read[0]:
            stored = [(self._root, *each) for each in self._config.permissions(self._root)]
            stored += [(folder, "deny", entry) for folder, entry in self._config.denials_above(self._root)]
            for added in self._added:
                own = ((added, entry) for ruling, entry in self._config.permissions(added) if ruling == "deny")
                denials = (*own, *self._config.denials_above(added))
                stored += [(folder, "deny", each) for folder, each in denials if (folder, "deny", each) not in stored]
            self._read = revision, [self._entry(*each) for each in stored]
        return self._read[1]

    @cached_property
    def claude(self) -> "ClaudeDenials | None":
        """Read once, before the first call, so that nothing done to the files afterwards lifts a rule."""
        return self._read_claude("deny")

    @cached_property
    def claude_asks(self) -> "ClaudeDenials | None":
        asks = self._read_claude("ask")
        return asks if asks and (asks.denials or asks.problems) else None

    def _read_claude(self, ruling: str) -> "ClaudeDenials | None":
        root = self._root
        files = existing(Kind.SETTINGS, root) + existing_above(Kind.SETTINGS, root, repository_top(root))
        if not files:
            return None
        from pycoded.agent.permissions.claude_denials import ClaudeDenials

        return ClaudeDenials(files, [self._root, *self._added], _host_denial, ruling)

    @cached_property
    def _claude_hosts(self) -> list[Rule]:
        return _host_rules(self.claude)

    @property
    def problems(self) -> list[str]:
        return [
            *filter(None, (entry.problem for entry in self.entries)),
            *(self.claude.problems if self.claude else ()),
            *(self.claude_asks.problems if self.claude_asks else ()),
        ]

    def denied(self) -> list[str]:
        """The text of each deny rule that refuses calls."""
        own = (entry.rule for entry in self.entries if entry.rule and entry.ruling == "deny")
        return [*(str(rule) for rule in own if rule.kind != "secrets"), *(self.claude.for_model if self.claude else ())]

    def against_search(self) -> str:
        """The rule against the provider's web search, or nothing. An ask rule counts, as no search can wait."""
        own = (rule.quoted for rule in self.of("deny", "tool") if rule.covers_tool(SEARCH_TOOL))
        claude = (each for rules in (self.claude, self.claude_asks) if rules for each in rules.denials)
        return next(own, "") or next((each.origin for each in claude if each.rule.tool in ("WebSearch", "*")), "")

    def asking_about_link(self, address: str) -> str:
        """The ask rule on its host, or nothing. Raises a ToolError for an address that cannot be fetched."""
        if not (rules := _host_rules(self.claude_asks)):
            return ""
        from pycoded.workspace.web.download import checked_url, destination_at

        host, port, _ = destination_at(checked_url(encodable(address)))
        return next((rule.quoted for rule in rules if rule.covers_host(host, port)), "")

    def of(self, ruling: Ruling, *kinds: str) -> list[Rule]:
        rules = (*(entry.rule for entry in self.entries if entry.rule), *self._for_now, *self._claude_hosts)
        return [rule for rule in rules if rule.ruling == ruling and rule.kind in kinds]

    def holds(self, wanted: Rule) -> bool:
        """Whether the allow rules grant all that this one would."""
        if wanted.kind not in ("read", "write"):
            return wanted in self.of("allow", wanted.kind)
        # A grant of a folder leaves the secret and locked files in it as they are.
        return any(rule.location == wanted.location for rule in self.of("allow", wanted.kind, "write"))

    @property
    def shows_secrets(self) -> bool:
        return bool(self.of("allow", "secrets")) and not self.of("deny", "secrets")

    def denials(self, barred: Barred = "reading") -> list[Callable[[str], bool]]:
        """Tests for the deny rules on paths. A `deny path` rule bars everything."""
        own: list[Callable[[str], bool]] = [rule.covers_path for rule in self.of("deny", "path")]
        return own + self.claude.tests(barred) if self.claude else own

    def add(self, rule: Rule) -> None:
        self._config.add_permission(self._root, rule.ruling, str(rule))

    def add_for_now(self, rules: Sequence[Rule]) -> None:
        """They hold until pycoded ends, and are not stored."""
        self._for_now += tuple(rules)

    def remove(self, entry: RuleEntry) -> None:
        self._config.remove_permission(entry.folder, entry.ruling, entry.stored)

    def _entry(self, folder: Path, ruling: Ruling, stored: object) -> RuleEntry:
        try:
            rule = Rule.parse(ruling, stored)
        except PycodedError as error:
            problem = f"The {ruling} rule {stored!r} in {self._config.path} is broken. {error}"
            return RuleEntry(folder, ruling, stored, None, problem)
        if rule.kind == "path":
            folders = [folder]
            if self._root.is_relative_to(folder):  # what is denied in the project is denied in each added folder too
                folders += (each for each in self._added if not each.is_relative_to(folder))
            rule = replace(rule, root=str(self._root), folders=tuple(os.path.join(each, "") for each in folders))
        return RuleEntry(folder, ruling, stored, rule)


def _host_rules(claude: "ClaudeDenials | None") -> list[Rule]:
    denials = claude.denials if claude else ()
    return [replace(_host_denial(each.host), origin=each.origin) for each in denials if each.host]


def _host_denial(host: str) -> Rule:
    return Rule.parse("deny", shlex.join(["host", host]))


def covers(words: Words, prefix: Sequence[str]) -> bool:
    """Whether an allow rule's prefix covers a command. It does not if a risky option follows, such as `--amend`."""
    if not starts_with(words, prefix) or not (named := _past_runners(list(prefix))):
        return False
    return not shell_rules.is_risky(" ".join([program_of(named[0]), *filter(None, named[1:])]), words[len(prefix) :])


def starts_with(words: Words, prefix: Sequence[str]) -> bool:
    return words[: len(prefix)] == list(prefix)


def resembles(words: Words, prefix: Sequence[str]) -> bool | None:
    """Whether a deny rule's prefix covers a command, with any path to the program and options anywhere.

    None if that depends on a word that only running the command would reveal.
    """
    if program_of(words[0]) != program_of(prefix[0]):
        return False
    places, is_unsure = {0}, False
    for wanted in (word for word in prefix[1:] if not is_option(word)):
        following = _operands_after(words, places)
        is_unsure |= any(words[index] is None for index in following)
        places = {index for index in following if words[index] == wanted}
    if not places:
        return None if is_unsure else False
    if all(has_option(words, option.partition("=")[0]) for option in prefix[1:] if is_option(option)):
        return True
    return None if None in words else False


def _operands_after(words: Words, places: set[int]) -> list[int]:
    found: list[int] = []
    for place in sorted(places):
        if not found or place >= found[-1]:  # an earlier place would only find the same operands again
            found += first_operands(words, place + 1)
    return found


def suggest(words: Words) -> list[str] | None:
    """The words that name what this command does, if it is an action known to stay the same whatever follows."""
    if not (inner := _past_runners(words)):
        return None
    head = [word if word and PLAIN_WORD.fullmatch(word) else "" for word in inner[:_MAX_ACTION_WORDS]]
    length = _action_length([program_of(head[0]), *head[1:]])
    prefix = [word or "" for word in words[: len(words) - len(inner) + length]]
    is_readable = all(word.isprintable() and _NOT_IN_PREFIX.isdisjoint(word) for word in prefix)
    return prefix if length and is_readable and covers(words, prefix) else None


def may_be_offered(words: Words) -> bool:
    """Whether "always allow" may name this command: its program is a plain word, and acts as no other user."""
    program, inner = ((each or [None])[0] for each in (past_settings(words), _past_runners(words)))
    return bool(PLAIN_WORD.fullmatch(program or "")) and program_of(inner) not in shell_rules.NEVER_OFFERED


def untimed(words: Words) -> Words:
    """The command inside `time` or `timeout 60`, which change nothing of what it does."""
    if words[0] == "timeout" and len(words) > 2 and _DURATION.fullmatch(words[1] or ""):
        inner = words[2:]
    else:
        inner = words[1:] if words[0] == "time" else words
    return inner if inner and not is_setting(inner[0]) else words  # there, `A=b/c` may be the path of a program


def _past_runners(words: Words) -> Words:
    """The command inside its runners: `CI=1 uv run pytest -q` and `timeout 60 pytest -q` give `pytest -q`."""
    words = past_settings(words)
    for _ in range(_MAX_RUNNERS if words else 0):
        program = _PYTHON.sub("python", program_of(words[0]))
        if len(words) > 2 and f"{program} {words[1]}" in shell_rules.RUNNING:
            words = words[2:]
        elif program in shell_rules.LAUNCHERS:
            words = (past_settings(words[1:]) if program == "env" else words[1:]) or words
        else:
            words = untimed(words)
    return words


def _action_length(head: list[str]) -> int:
    """How many of these words name a known action; 0 if none do."""
    program, second, third = [*head, "", ""][:3]
    if program in shell_rules.READERS or program in shell_rules.WORKERS:
        return 1
    if f"{program} {second}" in shell_rules.SCRIPT_RUNNERS and third and not is_option(third):
        return 3 if _is_routine(third) else 0
    if program == "aws" and not is_option(second) and third.startswith(shell_rules.AWS_READING):
        return 3 if second else 0
    actions = shell_rules.ACTIONS.get(program, "").split(", ")
    return next((length for length in range(2, len(head) + 1) if " ".join(head[1:length]) in actions and second), 0)


def _is_routine(script: str) -> bool:
    """Whether a script is one like `test:unit`. One like `db` may do anything, depending on its arguments."""
    return re.split(r"[:_-]", script)[0] in shell_rules.ROUTINE_SCRIPTS
