"""Words for a call's row, and for counts, lists and times. The screen imports this at start-up, so it stays light."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from pycoded.messages import Json, Wording
from pycoded.patterns import regex
from pycoded.text.masking import encodable

ARGUMENT = regex(r"\{([^{}]+)\}")
OTHERS = "*"
MAX_NAMED_PATHS = 5
PATCHED = "@paths"  # as a key into the text of a patch, the paths that it names
_OPTIONAL_PART = regex(r"\[([^\[\]]*)\]|([^\[]+|\[)")


def subject_from(wording: Wording, arguments: Json, fit: Callable[[str], str]) -> str:
    """`fit` gets each name and value, so that a long one need not hide the rest."""
    names = set(ARGUMENT.findall(wording.subject))
    given = {name: value for name, value in arguments.items() if value not in (None, "", [])}
    found = {name: list(values_at(given, name.split("."))) for name in names - {OTHERS}}
    values = {name: fit(", ".join(map(as_text, each))) for name, each in found.items() if each}
    if OTHERS in names:
        others = {name: as_text(value) for name, value in given.items() if name not in names}
        short = {name: text for name, text in others.items() if "\n" not in text}
        shown = short if short or values else others
        values[OTHERS] = ", ".join(f"{fit(name)}: {fit(text)}" for name, text in shown.items())

    def filled(part: re.Match[str]) -> str:
        optional, required = part.groups()
        if optional and any(values.get(name, ".") == "." for name in ARGUMENT.findall(optional)):
            return ""  # "." is the whole project, which goes without saying
        return ARGUMENT.sub(lambda name: values.get(name[1], ""), optional or required or "")

    subject = _OPTIONAL_PART.sub(filled, wording.subject).strip()
    return subject.removesuffix(",") if OTHERS in names and not values[OTHERS] else subject


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_few(items: Sequence[str], count: int) -> list[str]:
    """With a last item that counts the rest, if there are more."""
    return [*items[:count], f"and {len(items) - count:,} more"] if len(items) > count else list(items)


def name_some(paths: Sequence[str], count: int = MAX_NAMED_PATHS) -> str:
    rest = len(paths) - count
    return encodable(", ".join(paths[:count])) + (f" and {rest:,} more" if rest > 0 else "")


def backticks_around(text: str) -> str:
    """A run that is longer than any in the text, so that the text cannot end its own code span."""
    return "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)


def duration(seconds: float, decimals: int = 1) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.{decimals}f} s"


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def values_at(value: object, keys: Sequence[str]) -> Iterator[object]:
    """Follow the keys into a value, and into each item of the lists on the way."""
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from values_at(item, keys)
    elif isinstance(value, str) and PATCHED in keys:
        from pycoded.parsing.patches import paths_in

        yield from paths_in(value)
    elif keys:
        inner = value.get(keys[0]) if isinstance(value, dict) else getattr(value, keys[0], None)
        yield from values_at(inner, keys[1:])
    elif value is not None:
        yield value


def bad_status(code: int) -> str:
    return f"exit {code}" if code > 0 else f"signal {-code}" if code else ""
