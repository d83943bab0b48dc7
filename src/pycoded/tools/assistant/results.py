"""Fits what a tool found into one result."""

from collections.abc import Iterable
from itertools import islice

from pycoded.errors import ToolError
from pycoded.workspace.shell import CommandResult

BODY_BYTES = 30 * 1024  # leaves room for notes within a result's 32 KiB
PAGE_ROWS = 200
MAX_OFFSET = 10_000_000


def page_of(rows: Iterable[str], offset: int, when_empty: str, max_rows: int = PAGE_ROWS) -> str:
    if not 0 <= offset <= MAX_OFFSET:
        raise ToolError(f"offset must be from 0 to {MAX_OFFSET}.")
    shown: list[str] = []
    size = 0
    for row in islice(rows, offset, None):
        size += len(row.encode(errors="surrogatepass")) + 1
        if len(shown) == max_rows or size > BODY_BYTES:
            shown.append(f"[More follow: repeat with offset={offset + len(shown)}.]")
            break
        shown.append(row)
    return "\n".join(shown) or (f"(nothing at offset {offset})" if offset else when_empty)


def output_of(result: CommandResult, advice: str) -> str:
    """Both streams, with the room that one leaves going to the other."""
    error_bytes = max(BODY_BYTES // 2, BODY_BYTES - 3 * result.stdout.total_bytes)
    errors = result.stderr.text(error_bytes, advice).rstrip()
    output = result.stdout.text(BODY_BYTES - min(error_bytes, len(errors.encode())), advice).rstrip()
    return "\n".join(filter(None, [output, errors and f"STDERR:\n{errors}"]))
