"""Finds the lines that match a pattern, in linear time and bounded memory.

This thread reads files while others search them. RE2 releases the GIL, but handing it over is dear,
so each thread gets many files at once.
"""

from bisect import bisect_right
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import accumulate, groupby, islice
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.text.masking import AROUND_A_CUT, Mask, masked_part
from pycoded.text.secret_shapes import KEY_LABEL, mask_private_keys
from pycoded.workspace.cancellation import TICK_SECONDS
from pycoded.workspace.edit.decoding import decode, is_utf8
from pycoded.workspace.search.patterns import LinePattern, compile_pattern
from pycoded.workspace.search.scan import OutputMode, Scan, Scanner
from pycoded.workspace.secrets import holds_secret

MAX_LINE_BYTES = 1000
BYTES_BEFORE_HIT = 120
BLOCK_BYTES = 256 * 1024
BATCH_BYTES = 4 * 1024 * 1024
BATCH_BLOCKS = 512
MAX_SEARCHED_LINE_BYTES = 16 * 1024 * 1024  # a longer line is searched in pieces
THREADS = 2
FILES_PER_CHECK = 16  # between looks at the clock

_Block = tuple[str, int, bytes]  # a path, a line number, and whole lines from there on


class LineMatch(NamedTuple):
    path: str
    line: int  # 1-based
    text: str
    is_cut: bool
    is_utf8: bool  # the whole line
    is_context: bool = False  # it is only near a match
    lines_in_file: int = 0  # that match, if they were counted


def grep(
    scanner: Scanner,
    scan: Scan,
    pattern: str,
    *,
    ignore_case: bool = False,
    context_lines: int = 0,
    output_mode: OutputMode = "content",
) -> Iterator[LineMatch]:
    """Each line once, in order of path. The scan goes little further than the caller reads.

    Any other mode than "content" gives only the first match of each file.
    """
    matches = _search(scanner, scan, compile_pattern(pattern, ignore_case), output_mode == "files_with_matches")
    if output_mode == "content" and context_lines <= 0:
        yield from matches
        return
    for path, in_file in groupby(matches, lambda match: match.path):
        if output_mode == "content":
            yield from _with_context(in_file, _lines(scanner, scan, path), context_lines, scanner.mask)
        elif output_mode == "count":
            yield next(in_file)._replace(lines_in_file=1 + sum(1 for _ in in_file))
        else:
            yield next(in_file)


def _search(scanner: Scanner, scan: Scan, compiled: LinePattern, one_will_do: bool) -> Iterator[LineMatch]:
    batches = _batches(scanner, scan)
    pool = ThreadPoolExecutor(THREADS, "grep")
    pending: deque[Future[list[_Block]]] = deque()
    try:
        while True:
            pending.extend(pool.submit(_with_hits, compiled, b) for b in islice(batches, 2 * THREADS - len(pending)))
            if not pending:
                return
            oldest = pending.popleft()
            while not oldest.done() and not scan.must_stop():
                wait([oldest], TICK_SECONDS)
            if not oldest.done():
                return
            for block in oldest.result():
                yield from islice(_matches(compiled, scan, block, scanner.mask), 1 if one_will_do else None)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _batches(scanner: Scanner, scan: Scan) -> Iterator[list[_Block]]:
    batch: list[_Block] = []
    size = 0
    for block in _blocks(scanner, scan, scanner.files(scan)):
        batch.append(block)
        size += len(block[2])
        if size >= BATCH_BYTES or len(batch) == BATCH_BLOCKS:
            yield batch
            batch, size = [], 0
    yield batch


def _blocks(scanner: Scanner, scan: Scan, paths: Iterable[str]) -> Iterator[_Block]:
    read = scanner.staging.read
    for count, path in enumerate(paths):
        line, offset, rest = 1, 0, b""
        while (not offset and count % FILES_PER_CHECK) or not scan.must_stop():
            try:
                chunk = read(path, offset, BLOCK_BYTES)
            except OSError:
                chunk = None
            if chunk is None or 0 in chunk:
                scan.skipped += 1
                break
            if not offset and holds_secret(chunk) and not scan.is_one_file:
                scan.withheld.append(path)
                break
            lines = rest + chunk if offset else chunk.removeprefix(BOM_UTF8)
            if len(chunk) < BLOCK_BYTES:
                yield path, line, lines
                break
            end = len(lines) if len(lines) > MAX_SEARCHED_LINE_BYTES else lines.rfind(b"\n") + 1
            yield path, line, lines[:end]
            line, offset, rest = line + lines.count(b"\n", 0, end), offset + BLOCK_BYTES, lines[end:]
        else:
            return


def _without_keys(lines: bytes) -> bytes:
    """Mask private keys first: in one matching line, shown alone, a key could no longer be recognised."""
    return mask_private_keys(lines.decode("latin-1")).encode("latin-1") if KEY_LABEL.encode() in lines else lines


def _plain(lines: bytes) -> bytes:
    return lines.replace(b"\r\n", b"\n") if ord("\r") in lines else lines


def _with_hits(pattern: LinePattern, batch: list[_Block]) -> list[_Block]:
    texts = [_plain(lines) for _, _, lines in batch]
    ends = list(accumulate(len(text) + 1 for text in texts))
    joined, candidates = b"\n".join(texts), set()
    for prefilter in pattern.prefilters:
        position = 0
        while position < len(joined) and (hit := prefilter.search(joined, position)):
            index = bisect_right(ends, hit.start())
            candidates.add(index)
            position = ends[index]
    return [(*batch[i][:2], texts[i]) for i in sorted(candidates) if pattern.expression.search(texts[i])]


def _matches(pattern: LinePattern, scan: Scan, block: _Block, mask: Mask) -> Iterator[LineMatch]:
    path, line, text = block
    text = _without_keys(text)
    position = counted = 0
    while position < len(text) and not scan.must_stop() and (hit := pattern.expression.search(text, position)):
        start = text.rfind(b"\n", 0, hit.start()) + 1
        if start == len(text):
            return
        end = text.find(b"\n", hit.start())
        end = len(text) if end < 0 else end
        line, counted, position = line + text.count(b"\n", counted, start), start, end + 1
        yield _row(path, line, text[start:end], mask, hit.start() - start)


def _row(path: str, number: int, line: bytes, mask: Mask, hit: int = 0, *, is_context: bool = False) -> LineMatch:
    if len(line) <= MAX_LINE_BYTES:
        return LineMatch(path, number, decode(line), False, is_utf8(line), is_context)
    stop = (start := max(hit - BYTES_BEFORE_HIT, 0)) + MAX_LINE_BYTES
    parts = line[max(start - AROUND_A_CUT, 0) : start], line[start:stop], line[stop : stop + AROUND_A_CUT]
    before, part, after = map(decode, parts)
    return LineMatch(path, number, masked_part(before, part, after, mask), True, is_utf8(line), is_context)


def _lines(scanner: Scanner, scan: Scan, path: str) -> Iterator[tuple[int, bytes]]:
    """A file that has a match is read again, so that a search without context keeps nothing that it does not need."""
    last = 0
    for _, first, block in _blocks(scanner, replace(scan, withheld=[]), [path]):  # the search has counted its skips
        lines = _without_keys(_plain(block)).removesuffix(b"\n").split(b"\n") if block else []
        for number, line in enumerate(lines, first):
            if number > last:  # else it is a further piece of a very long line
                yield (last := number), line
    scan.must_stop()  # the copy's deadline may have cut the file short


def _with_context(
    matches: Iterator[LineMatch], lines: Iterable[tuple[int, bytes]], reach: int, mask: Mask
) -> Iterator[LineMatch]:
    coming: LineMatch | None = (first := next(matches))
    until = 0
    for number, line in lines:
        if coming and number >= coming.line:
            yield coming
            coming, until = next(matches, None), number + reach
        elif number <= until or (coming and number >= coming.line - reach):
            yield _row(first.path, number, line, mask, is_context=True)
        elif not coming:
            return
    if coming:  # the file has changed meanwhile
        yield coming
        yield from matches
