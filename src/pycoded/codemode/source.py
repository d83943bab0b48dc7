"""Small changes to a program's text. No line moves, so errors name the lines that the model wrote."""

import ast
import re
import warnings
from collections.abc import Iterator

from pycoded.masking import encodable

_COMPOUND = re.compile(r"^(?:if|try|with|match)\b", re.MULTILINE)
_FUTURE = re.compile(r"\A((?:#.*\n|\n)*)from __future__ import annotations\b")  # it could not follow our first line


def tidy(code: str) -> str:
    return _FUTURE.sub(r"\1pass", encodable(code).removeprefix("\ufeff").replace("\r\n", "\n"))


def returning_last_value(code: str) -> str:
    """Make the last expression in each branch of a closing `if`, `try`, `with` or `match` the result."""
    if not _COMPOUND.search(code):
        return code
    try:
        with warnings.catch_warnings(action="ignore"):
            endings = list(_endings(ast.parse(code).body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return code  # the interpreter has the last word on syntax
    lines = code.encode().splitlines(keepends=True)
    for ending in endings:
        line, column = lines[ending.lineno - 1], ending.col_offset
        lines[ending.lineno - 1] = line[:column] + b"return " + line[column:]
    return b"".join(lines).decode()


def _endings(block: list[ast.stmt]) -> Iterator[ast.Expr]:
    branches: list[list[ast.stmt]] = []
    match block[-1] if block else None:
        case ast.Expr() as last:
            yield last
        case ast.If() as last:
            branches = [last.body, last.orelse]
        case ast.Try() as last:
            branches = [last.orelse or last.body, *(handler.body for handler in last.handlers)]
        case ast.With() as last:
            branches = [last.body]
        case ast.Match() as last:
            branches = [case.body for case in last.cases]
    for branch in branches:
        yield from _endings(branch)
