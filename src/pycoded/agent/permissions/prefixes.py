"""Command prefixes: which commands one covers, and which to offer for a command."""

import re
from collections.abc import Sequence

from pycoded.agent.permissions.script import PLAIN_WORD, Words, first_operands, has_option, is_option, program_of
from pycoded.agent.permissions.wrappers import EVALUATORS, OPAQUE, RUNNERS, SHELLS, WRAPPERS

_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|ruby|perl|php|lua|rscript|java|tsx|ts-node|pwsh|osascript)[\d.]*")
_WITH_SUBCOMMANDS = (*RUNNERS, "git", "gh", "cargo", "go", "docker", "kubectl", "pip", "pip3", "deno", "bun", "dotnet")
_WITHOUT_SUBCOMMANDS = (
    "ls",
    "cat",
    "head",
    "tail",
    "wc",
    "grep",
    "rg",
    "echo",
    "cd",
    "mkdir",
    "which",
    "pytest",
    "mypy",
)
# Whatever follows, their arguments can run any program or destroy any file.
_NEVER_OFFERED = (
    *(*SHELLS, *WRAPPERS, *EVALUATORS, *OPAQUE, "source", ".", "find", "awk", "gawk", "sed", "ssh", "tee", "dd", "rm"),
    *("mv", "cp", "ln", "chmod", "chown", "curl", "wget", "tar", "rsync", "printf", "read", "test", "set", "tmux"),
)
_SUBCOMMAND = re.compile(r"[a-z][a-z:_-]*")
_MAX_RUNNERS = 8  # one inside another, as in `uv run npm exec`


def starts_with(words: Words, prefix: Sequence[str]) -> bool:
    return words[: len(prefix)] == list(prefix)


def resembles(words: Words, prefix: Sequence[str]) -> bool | None:
    """The wide reading that a deny rule gets: any path to the program, options anywhere. None if it may."""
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
        if not found or place >= found[-1]:  # or it lies in the stretch just read, and would add nothing
            found += first_operands(words, place + 1)
    return found


def suggest(words: Words, runners: int = 0) -> list[str] | None:
    """The words that name what this command does, unless allowing them would allow anything."""
    head = [word if word and PLAIN_WORD.fullmatch(word) else "" for word in (*words, "", "")]
    program, second, third = program_of(head[0]), head[1], head[2]
    if not program or program in _NEVER_OFFERED:
        return None
    if _INTERPRETER.fullmatch(program):
        if second == "-m":
            return head[:3] if third and not is_option(third) else None
        return head[:2] if second and not is_option(second) and not second.startswith("/dev/") else None
    if program in _WITH_SUBCOMMANDS:
        if second in ("run", "exec", "x", "dlx"):
            inner = (
                None if is_option(third) or not third or runners == _MAX_RUNNERS else suggest(words[2:], runners + 1)
            )
            return head[:2] + inner if inner else None
        return head[:2] if _SUBCOMMAND.fullmatch(second) and second not in ("config", "eval") else None
    return head[:2] if _SUBCOMMAND.fullmatch(second) and program not in _WITHOUT_SUBCOMMANDS else head[:1]
