"""Regular expressions for a module's constants. A start would otherwise compile two hundred, and use a dozen."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, AnyStr, cast

_compile = re.compile


class _Uncompiled:
    __class__ = re.Pattern  # type: ignore[assignment]  # so that the functions of `re` take it too

    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        """Runs once for each name, so later calls go straight to the compiled pattern."""
        attribute = getattr(_compile(self.pattern, self._flags), name)
        setattr(self, name, attribute)
        return attribute


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile`, put off until the first use."""
    return cast(re.Pattern[AnyStr], _Uncompiled(pattern, flags))


@contextmanager
def compiling_late(*libraries: str) -> Iterator[None]:
    """Make a `regex` of each pattern that these libraries compile meanwhile."""

    def compile_(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
        caller = sys._getframe(1).f_globals.get("__name__", "")  # any other module, on any thread, gets real ones
        return (regex if caller.partition(".")[0] in libraries else _compile)(pattern, flags)

    re.compile = compile_  # type: ignore[assignment]
    try:
        yield
    finally:
        re.compile = _compile
