"""Changes that are nearly always a slip, and yet may be meant. Each is refused once, and made if it is sent again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from pycoded.errors import ToolError
from pycoded.workspace.disk import digest, parents
from pycoded.workspace.edit.decoding import decode
from pycoded.workspace.edit.matching.numbers import check_not_a_listing, has_numbered_lines
from pycoded.workspace.edit.read_ledger import ReadLedger
from pycoded.workspace.edit.staging import Staging
from pycoded.workspace.paths.near_names import check_no_twin

_COMPARED_FILES = 10


class Doubts:
    def __init__(self, staging: Staging, ledger: ReadLedger) -> None:
        self._staging = staging
        self._ledger = ledger
        self._raised: set[tuple[str, str]] = set()

    @contextmanager
    def unspent(self) -> Iterator[None]:
        """A refusal within does not count as the one refusal."""
        raised = set(self._raised)
        try:
            yield
        finally:
            self._raised = raised

    def check_name(self, path: str, *, moved_from: str = "") -> None:
        """Doubt a new path that has a look-alike."""
        first_new = next((each for each in parents(path) if self._staging.kind(each) is None), path)
        self._once((path, ""), partial(check_no_twin, self._staging, first_new, but=moved_from))

    def check_numbers(self, path: str, before: bytes | None, after: bytes, written: bytes) -> None:
        """Doubt lines that were copied with their numbers. `written` is the model's part of `after`."""

        def check() -> None:
            for source, content in self._recently_read() if before is None else [(path, before)]:
                check_not_a_listing(source, decode(content), decode(after), is_same_file=before is not None)

        if has_numbered_lines(decode(written)):
            self._once((path, digest(after)), check)

    def _recently_read(self) -> Iterator[tuple[str, bytes]]:
        for path in self._ledger.paths[-_COMPARED_FILES:]:
            with suppress(OSError, ToolError):
                if not path.startswith("/") and (node := self._staging.node(path) or self._staging.original(path)):
                    yield path, node.content

    def _once(self, change: tuple[str, str], check: Callable[[], None]) -> None:
        if change in self._raised:
            return
        try:
            check()
        except ToolError as error:
            self._raised.add(change)
            raise ToolError(f"{error} Only if you do mean this, send the same call again.") from None
