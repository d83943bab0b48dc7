"""Has bash say when each check of a line starts, and with what status it ends.

A few words go around the check's pipeline. They hand on `$?` and `$_`, add no line, and leave `set -e` to act as it
would have. What they say travels in the shell's own stderr, between NUL bytes and under a random sign, and is taken
out as it is read. So it needs nothing of a sandbox, and no redirection in the line can lose it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from pycoded.workspace.syntax.script import Part, Span

MAX_MARK_BYTES = 8192
_CHANNEL, _SPARE = 87, 86  # descriptors that scripts have no habit of using
_SAY = "_pycoded_mark"
# With these the line would print the marks' own commands, take their descriptors, or send them to another shell.
_SEES_MARKS = re.compile(
    rf"\bset\s[^;&|\n]*(-[a-z]*[xv]|xtrace|verbose)|\btrap\s.*\b(ERR|DEBUG|RETURN)\b|\b({_CHANNEL}|{_SPARE})[<>]"
    r"|\b(export|declare|typeset)\s+-\w*f|\bulimit\s[^;&|\n]*n\s*\d\d?\b"
)
_TRAP = re.compile(r"\btrap\s")
_SAID = re.compile(r"(\d{1,4})=(\d{0,3})")
Insertion = tuple[int, str]


class Runs(Struct):
    """Those of one check in one folder, since a loop can repeat it."""

    unended: int = 0
    status: int = 0  # the first that was not 0

    def end(self, status: int) -> None:
        if self.unended:  # or a redirection failed, and it never started
            self.unended -= 1
            self.status = self.status or status


def can_mark(line: str, part: Part) -> bool:
    # Braces around `a >x` in `a >x |& b` would send its errors to the pipe, and no longer to x.
    is_moved = part.pipes_errors and part.is_redirected and _watched_span(line, part) != part.pipeline
    # In `$(…)`, bash 5.2 loses the first `;` after a here-document, which might be one of the marks'.
    return not (is_moved or part.is_beside_heredoc or _SEES_MARKS.search(line))


def ends_line(line: str, part: Part) -> bool:
    """Whether its status is the line's, once it starts. Bash may then become the check, which braces would stop."""
    return bool(part.ends_line_after) and not _TRAP.search(line)


def _watched_span(line: str, part: Part) -> Span:
    """Its whole pipeline, unless the line would notice: by PIPESTATUS, or since `&&` suspends `set -e` in a loop."""
    return part.pipeline if part.pipeline and "PIPESTATUS" not in line else part.span


class Marks:
    def __init__(self) -> None:
        self.sign = os.urandom(8).hex()
        self.runs: defaultdict[int, defaultdict[str, Runs]] = defaultdict(lambda: defaultdict(Runs))  # by folder
        self._opening = f"\0{self.sign}".encode()
        self._held = b""
        self._is_stopped = False

    def put_into(self, line: str, parts: Mapping[int, Part], *, has_jobs: bool) -> str:
        """The line with marks around these parts, each under its number."""
        source, pieces, done = line.encode(), [], 0
        for offset, words in sorted(_insertions(line, parts), key=lambda insertion: insertion[0]):
            pieces += [source[done:offset].decode(), words]
            done = offset
        printing = f"""builtin printf '\\000%s%s %s\\000' {self.sign} "$2" "${{PWD-}}" >&{_CHANNEL}"""
        say = f'{_SAY}() {{ {printing}; return "$1"; }}'
        # After a `;`, bash would no longer become the last command of `a && b`. A `&&` would join a job.
        joint = ";" if has_jobs else "&&"
        return f"{say} && exec {_CHANNEL}>&2 {joint} {''.join(pieces)}{source[done:].decode()}"

    def sift(self, chunk: bytes) -> bytes:
        """The output without the marks. What may be the start of one is held back."""
        data, kept, done = self._held + chunk, [], 0
        while (start := data.find(self._opening, done)) >= 0 and (end := data.find(b"\0", start + 1)) >= 0:
            kept.append(data[done:start])
            self._note(os.fsdecode(data[start + len(self._opening) : end]))
            done = end + 1
        last = data.rfind(b"\0", max(done, len(data) - MAX_MARK_BYTES))
        if last < 0 or not self._opening.startswith(data[last : last + len(self._opening)]):
            last = len(data)
        self._held = data[last:]
        return b"".join([*kept, data[done:last]])

    def rest(self) -> bytes:
        return self._held

    def stop(self) -> None:
        """From now on no status counts, since a check may answer TERM by exiting with 0."""
        self._is_stopped = True

    def _note(self, mark: str) -> None:
        said, _, folder = mark.partition(" ")
        for number, status in _SAID.findall(said):
            by_folder = self.runs[int(number)]
            if not status:
                by_folder[folder].unended += 1
            elif folder in by_folder and not self._is_stopped:
                by_folder[folder].end(int(status))


def _insertions(line: str, parts: Mapping[int, Part]) -> Iterator[Insertion]:
    watched: defaultdict[Span, dict[int, Part]] = defaultdict(dict)
    for number, part in parts.items():
        if part.opens_files:  # a last redirection is reached only if the others worked, and so the check starts
            yield part.span[1], f' {_SPARE}>&"$({_SAY} 0 {number}=)-"'
        if not ends_line(line, part):
            watched[_watched_span(line, part)][number] = part
        elif not part.opens_files:
            yield part.span[0], _began({number: part}, part.ends_line_after)
    for span, group in watched.items():
        places = {number: part.place if span == part.pipeline else 0 for number, part in group.items()}
        ended = _saying(",".join(f"{number}=${{PIPESTATUS[{place}]}}" for number, place in places.items()))
        yield span[0], f"{{ {_began(group, ';')}"
        yield span[1], f" && {ended} || {ended}; }}"


def _began(parts: Mapping[int, Part], operator: str) -> str:
    """It passes the last status on, so it can repeat a `&&` or `||` that comes before it."""
    began = _saying(",".join(f"{number}=" for number, part in parts.items() if not part.opens_files))
    return f"{began} {operator} " if operator in ("&&", "||") else f'{began} && : "$_"; '


def _saying(said: str) -> str:
    return f'{_SAY} "$?" "{said}" "$_"'
