"""Finds the lines that match a regular expression, in linear time and bounded memory."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any, NamedTuple

from pycoded.errors import ToolError
from pycoded.workspace.scan import Scan, Scanner

MAX_PATTERN_BYTES = 1024
MAX_LINE_BYTES = 1000
BYTES_BEFORE_HIT = 120
BLOCK_BYTES = 1024 * 1024
MAX_SEARCHED_LINE_BYTES = 16 * BLOCK_BYTES  # a longer line is searched in pieces


class Match(NamedTuple):
    path: str
    line: int  # 1-based
    text: str
    is_cut: bool


def grep(scanner: Scanner, scan: Scan, pattern: str, *, ignore_case: bool = False) -> Iterator[Match]:
    """One match per line, in order of path. The scan goes only as far as the caller reads."""
    expression = _compile(pattern, ignore_case)
    for path in scanner.files(scan):
        line = 1
        for block in _blocks(scanner, scan, path):
            yield from _matches(expression, path, block, line)
            line += block.count(b"\n")
        if scan.is_truncated:
            return


def _compile(pattern: str, ignore_case: bool) -> Any:
    import re2  # type: ignore[import-untyped]

    encoded = pattern.encode(errors="replace")
    if not 0 < len(encoded) <= MAX_PATTERN_BYTES:
        raise ToolError(f"The pattern must be from 1 to {MAX_PATTERN_BYTES} bytes long.")
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    options.never_nl = options.never_capture = True
    try:
        return re2.compile(b"(?m)" + encoded, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ToolError(f"Bad pattern: {reason}. The syntax is RE2, without look-around or backreferences.") from None


def _blocks(scanner: Scanner, scan: Scan, path: str) -> Iterator[bytes]:
    try:
        with scanner.staging.open(path) as file:
            rest = b""
            while not scan.must_stop():
                chunk = file.read(BLOCK_BYTES)
                if b"\0" in chunk:
                    scan.skipped += 1
                    return
                block = rest + chunk
                if len(chunk) < BLOCK_BYTES:
                    yield block
                    return
                end = len(block) if len(block) > MAX_SEARCHED_LINE_BYTES else block.rfind(b"\n") + 1
                yield block[:end]
                rest = block[end:]
    except OSError:
        scan.skipped += 1


def _matches(expression: Any, path: str, block: bytes, line: int) -> Iterator[Match]:
    block = block.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    position = counted = 0
    while position < len(block) and (hit := expression.search(block, position)):
        start = block.rfind(b"\n", 0, hit.start()) + 1
        if start == len(block):
            return
        end = block.find(b"\n", hit.start())
        end = len(block) if end < 0 else end
        line, counted, position = line + block.count(b"\n", counted, start), start, end + 1
        is_cut = end - start > MAX_LINE_BYTES
        if is_cut:
            start = max(start, hit.start() - BYTES_BEFORE_HIT)
        yield Match(path, line, block[start : min(end, start + MAX_LINE_BYTES)].decode(errors="replace"), is_cut)
