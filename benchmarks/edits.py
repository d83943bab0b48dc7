"""How many misquoted edits of real source are recovered, and how long a loose match takes in large files.

Give a folder as the argument to count the recoveries in its files.
"""

import random
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from timing import print_table, source_tree, time_in_turns

from pycoded.errors import ToolError
from pycoded.workspace.edit.decoding import is_binary, is_utf8
from pycoded.workspace.edit.text import replace

EDITS = 2000
ADDED = "added_by_the_edit()"
Lines = list[str]


def margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def dedented(lines: Lines) -> Lines:
    least = min(len(margin(line)) for line in lines if line.strip())
    return [line[least:] for line in lines]


def other_whitespace(line: str) -> str:
    own = margin(line)
    return (own.replace("\t", "    ") if "\t" in own else own.replace("    ", "\t")) + line[len(own) :]


SLIPS: dict[str, Callable[[Lines], Lines]] = {
    "Moved to the margin": dedented,
    "Indented further": lambda lines: [line and "    " + line for line in lines],
    "Tabs for spaces, or the reverse": lambda lines: [*map(other_whitespace, lines)],
    "Trailing spaces": lambda lines: [line if ADDED in line else line + " " for line in lines],
    "Curly quotes": lambda lines: [line.replace("'", "\u2019").replace('"', "\u201d") for line in lines],
    "Line numbers": lambda lines: [f"{number}\t{line}" for number, line in enumerate(lines, 9000)],
}


def outcome(rng: random.Random, text: str, slip: Callable[[Lines], Lines]) -> str | None:
    """Of adding a line to a passage of up to eight, which the file has once. None if there was no slip."""
    lines = text.split("\n")
    start = rng.randrange(len(lines))
    old = lines[start : start + rng.randint(1, 8)]
    if not (old[0].strip() and old[-1].strip()) or text.count("\n".join(old)) > 1:
        return None
    new = [*old, margin(old[-1]) + ADDED]
    quoted_old, quoted_new = slip(old), slip(new)
    if quoted_old == old:
        return None
    try:
        result = replace(text.encode(), "\n".join(quoted_old), "\n".join(quoted_new)).content.decode()
    except ToolError:
        return "Refused"
    if result.split("\n") == [*lines[:start], *new, *lines[start + len(old) :]]:
        return "Recovered"
    return "Exact text elsewhere" if "\n".join(quoted_old) in text else "Another edit"


def recovery(folder: Path) -> None:
    contents = (path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file() and ".git" not in path.parts)
    texts = [each.decode() for each in contents if each.strip() and is_utf8(each) and not is_binary(each)]
    texts = [text for text in texts if "\r" not in text and len(text) < 200_000]
    rng, rows, kinds = random.Random(0), [], ["Recovered", "Refused", "Exact text elsewhere", "Another edit"]
    for name, slip in SLIPS.items():
        counts: Counter[str] = Counter()
        while counts.total() < EDITS:
            counts.update(filter(None, [outcome(rng, rng.choice(texts), slip)]))
        rows.append([name, *(counts[kind] for kind in kinds)])
    print_table(["Slip", *kinds], rows)


def attempt(content: bytes, old: str) -> None:
    with suppress(ToolError):
        replace(content, old, "x")


def times() -> None:
    varied = "".join(f"    value_{number} = compute({number}, 'it\u2019s')\n" for number in range(180_000)).encode()
    same, last = b"    same_line()\n" * 500_000, "value_179999 = compute(179999, 'it\u2019s')"
    cases = {
        "8 MB, exact": (varied, last),
        "8 MB, with a slip": (varied, f"\t{last}"),
        "8 MB, with line numbers": (varied, f"180000\t    {last}"),
        "8 MB, no match": (varied, "value_7 = other(7)\nvalue_8 = other(8)\nvalue_9 = other(9)"),
        "500,000 identical lines, each a candidate": (same, "same_line()\n" * 50),
        "The same, none nested alike": (same, "same_line()\n" * 49 + "  same_line()"),
        "The same, and 5,000 lines quoted": (same, "same_line()\n" * 4999 + "other()"),
    }
    timings = time_in_turns(*(partial(attempt, *case) for case in cases.values()))
    print_table(["Edit", "Wall time (CPU time)"], zip(cases, timings, strict=True))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        recovery(Path(sys.argv[1]))
    else:
        with source_tree(3000) as tree:
            recovery(tree)
        times()
