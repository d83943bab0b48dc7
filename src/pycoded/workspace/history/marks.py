"""Marks on the steps that await review, which outlast a kill. This is all of history that start-up needs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pycoded.file_io import open_locked
from pycoded.workspace.identity import stored_at

_PREFIX = "review-"
_WAIVED = "-waived"


class ReviewMark:
    """A file beside the record, which the journal ties to the steps of one command or job.

    Its owner keeps it locked, so a mark that can be locked was left by a pycoded that quit or was killed.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._held: tuple[Path, int] | None = None

    @classmethod
    def new(cls, *, is_waived: bool) -> "ReviewMark":
        """It reaches the disk only if a step is recorded under it."""
        return cls(_PREFIX + os.urandom(8).hex() + (_WAIVED if is_waived else ""))

    @classmethod
    def abandoned(cls, root: Path) -> Iterator["ReviewMark"]:
        """Take over those that have no owner."""
        for path in stored_at("checkpoints", root).glob(f"{_PREFIX}*"):
            with suppress(OSError):
                mark = cls(path.name)
                mark._held = path, open_locked(path, waits=False)
                yield mark

    @property
    def is_waived(self) -> bool:
        """Whether, when its command began, only what is reviewed in every mode would have been asked about."""
        return self.name.endswith(_WAIVED)

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def hold(self, directory: Path) -> None:
        if not self._held:
            draft = directory / f".{self.name}"  # locked before it has the name that others look for
            descriptor = open_locked(draft, os.O_RDONLY | os.O_CREAT)
            self._held = draft.rename(directory / self.name), descriptor

    def remove(self) -> None:
        if self._held:
            with suppress(OSError):
                self._held[0].unlink()
        self.abandon()

    def abandon(self) -> None:
        """Leave it to the next start."""
        if self._held:
            os.close(self._held[1])
            self._held = None
