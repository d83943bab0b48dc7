"""Command prefixes: which commands one covers, and which to offer for a command."""

import re
from collections.abc import Sequence

from pycoded.agent.permissions import programs
from pycoded.agent.permissions.script import PLAIN_WORD, Words, first_operands, has_option, is_option, program_of

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_MAX_RUNNERS = 8  # one inside another, as in `uv run npm exec`
_MAX_ACTION_WORDS = 4


def covers(words: Words, prefix: Sequence[str]) -> bool:
    """Whether an allow rule holds. One for a known action leaves out the options that make it another."""
    if not starts_with(words, prefix):
        return False
    named = _past_runners(list(prefix))
    risky = programs.RISKY_OPTIONS.get(" ".join([program_of(named[0]), *filter(None, named[1:])]), "").split()
    return not any(_has_risky_option(words[len(prefix) :], option) for option in risky)


def _has_risky_option(words: Words, option: str) -> bool:
    if len(option) > 2 and not option.startswith("--"):  # Go's long options take one dash or two
        return any((word or "").partition("=")[0] in (option, f"-{option}") for word in words)
    return has_option(words, option)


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


def suggest(words: Words) -> list[str] | None:
    """The words that name what this command does, if it is an action known to stay the same whatever follows."""
    inner = _past_runners(words)
    head = [word if word and PLAIN_WORD.fullmatch(word) else "" for word in inner[:_MAX_ACTION_WORDS]]
    length = _action_length([program_of(head[0]), *head[1:]])
    prefix = [word or "" for word in words[: len(words) - len(inner) + length]]
    return prefix if length and covers(words, prefix) else None


def _past_runners(words: Words) -> Words:
    """`pytest -q`, of `uv run pytest -q` or `python -m pytest -q`."""
    for _ in range(_MAX_RUNNERS):
        program = _PYTHON.sub("python", program_of(words[0]))
        if len(words) < 3 or f"{program} {words[1]}" not in programs.RUNNING:
            break
        words = words[2:]
    return words


def _action_length(head: list[str]) -> int:
    """How many of these words name a known action; 0 if none do."""
    program, second, third = [*head, "", ""][:3]
    if program in programs.READERS or program in programs.WORKERS:
        return 1
    if f"{program} {second}" in programs.SCRIPT_RUNNERS and third and not is_option(third):
        return 3 if _is_routine(third) else 0
    if program == "aws" and not is_option(second) and third.startswith(programs.AWS_READING):
        return 3 if second else 0
    actions = programs.ACTIONS.get(program, "").split(", ")
    return next((length for length in range(2, len(head) + 1) if " ".join(head[1:length]) in actions and second), 0)


def _is_routine(script: str) -> bool:
    """`test:unit` is. A script such as `db` may do anything, depending on its arguments."""
    return re.split(r"[:_-]", script)[0] in programs.ROUTINE_SCRIPTS
