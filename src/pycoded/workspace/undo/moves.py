"""Finds where steps moved content, so that undo never removes the only copy of a file that it cannot put back."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pycoded.workspace.checkpoints.steps import Step

_Move = tuple[int, str | int]  # the step, and the content's hash, or its size if it was not kept


def moved_in(steps: Sequence[Step]) -> Iterator[str]:
    """New files of a command that ran `mv`, whose content left no recorded path."""
    for step in steps:
        if re.search(r"\bmv\s", step.label):
            known = {change.before.sha256 for change in step.changes if change.before}
            for change in step.changes:
                if not change.before and change.after and change.after.size and change.after.sha256 not in known:
                    yield change.path


class Moves:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._departures: dict[str, list[_Move]] = defaultdict(list)
        self._arrivals: dict[_Move, list[str]] = defaultdict(list)
        for number, step in enumerate(steps):
            for change in step.changes:
                before, after = change.before, change.after
                if before and after and before.sha256 == after.sha256:
                    continue
                if before and before.size:
                    self._departures[change.path].append((number, before.sha256 or before.size))
                if after and after.sha256:
                    self._arrivals[number, after.sha256].append(change.path)
                    self._arrivals[number, after.size].append(change.path)

    def destinations(self, sources: Iterable[str]) -> dict[str, str]:
        """Every path that content from `sources` passed through, with the one that it came from."""
        found: dict[str, str] = {}
        followed: set[_Move] = set()
        pending = list(sources)
        while pending:
            path = pending.pop()
            for move in set(self._departures[path]) - followed:
                followed.add(move)
                reached = [each for each in self._arrivals[move] if each not in found]
                found |= dict.fromkeys(reached, path)
                pending += reached
        return found
