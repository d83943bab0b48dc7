"""Sources for a run with no person at it: all of them connect, or the run does not begin."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from pycoded.errors import PycodedError
from pycoded.external.connection import SourceConnection
from pycoded.external.declarations import Declarations
from pycoded.external.variables import secret_values
from pycoded.tools.tool import Tool


def read_files(paths: Iterable[str | Path], folder: Path) -> Declarations:
    """Naming a file is consent to all that it holds."""
    declared = Declarations()
    for path in dict.fromkeys(Path(path).expanduser().absolute() for path in paths):
        declared.read(path, folder)
    return declared


def refuse(problems: list[str]) -> None:
    if problems:
        raise PycodedError("\n".join(problems))


@asynccontextmanager
async def connected(
    declared: Declarations, hide: Callable[[set[str]], None], report: Callable[[list[str]], None] = refuse
) -> AsyncIterator[list[Tool]]:
    """`hide` is told the secrets that the sources are given. A `report` that returns lets the sound ones go on."""
    report(declared.problems)
    links = [SourceConnection(source) for source in declared.sources if not source.is_disabled]
    try:
        for link in links:
            hide(secret_values(link.declaration))
            link.start()
        for link in links:
            await link.settled()
        report([link.problem for link in links if link.error])
        yield [tool for link in links for tool in link.tools]
    finally:
        await asyncio.gather(*(link.close() for link in links))
