"""Parses in other processes, which keeps a grammar's faults away from this one and uses more than one core."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from queue import LifoQueue

import msgspec

from pycoded.errors import ToolError
from pycoded.workspace.process.parser_process import Died, ParserProcess, serve
from pycoded.workspace.search.scan import Scan
from pycoded.workspace.search.symbols.languages import LANGUAGES, Language
from pycoded.workspace.search.symbols.naming import name_all

PARSE_SECONDS = 4.0  # for one file
PROCESSES = min(os.cpu_count() or 1, 4)
_UNPARSED = msgspec.msgpack.encode((True, []))


class Workers:
    """Another process starts only when all the others are busy."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._is_closed = False
        self._threads = ThreadPoolExecutor(PROCESSES, "symbols")
        self._idle: LifoQueue[ParserProcess] = LifoQueue()
        for _ in range(PROCESSES):
            self._idle.put(ParserProcess(__name__))

    def outline(self, language: Language, source: bytes) -> Future[bytes]:
        """Whether the source has errors and its definitions, packed. Empty if the scan stopped first."""
        return self._threads.submit(self._ask, (LANGUAGES.index(language), source))

    def close(self) -> None:
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)
        while not self._idle.empty():
            self._idle.get().close()

    def _ask(self, request: tuple[int, bytes]) -> bytes:
        child = self._idle.get()
        try:
            return child.ask(request, PARSE_SECONDS, lambda: self._is_closed or self._scan.must_stop())
        except Died as death:
            if death.status >= 0:
                raise ToolError(f"The symbol parser failed with status {death.status}. Use grep.") from None
            return _UNPARSED
        finally:
            self._idle.put(child)


if __name__ == "__main__":
    from pycoded.workspace.search.symbols.parsing import capture

    def _outline(request: tuple[int, bytes]) -> bytes:
        language = LANGUAGES[request[0]]
        captures, has_errors = capture(language, request[1])
        return msgspec.msgpack.encode((has_errors, name_all(language, captures)))

    serve(_outline)
