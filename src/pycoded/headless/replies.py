"""Reads a model's reply as programs or a report, and writes it back the way it was asked for."""

import ast
import re
import warnings
from typing import NamedTuple

import msgspec

from pycoded.codemode.tool import EXECUTE_CODE
from pycoded.errors import PycodedError
from pycoded.messages import ToolCall

MAX_PROGRAMS = 8

_FENCE = re.compile(r"(?<!`)(`{3,}+)[ \t]*+([\w+#-]*+)[ \t]*+\r?\n")
_CLOSING_LINE = re.compile(r"^`{3,}+[ \t]*+\r?$", re.MULTILINE)
_TOOL_CALL = re.compile(r"\b(?:codemode|workspace)\.\w++\(")
_PYTHON = {"py", "python", "python3"}
_MARKER = r"(?:#{1,6} )?(?P<emphasis>[*_]{0,2})FINAL(?:(?P=emphasis):|:(?P=emphasis)|(?P<unclosed>:))"
_FINAL = re.compile(rf"(?<![\w`'\"*]){_MARKER}")
_FINAL_LINE = re.compile(rf"^[ \t]*+{_MARKER}", re.MULTILINE)
_FINAL_IN_ANY_CASE = re.compile(rf"\A{_MARKER}", re.IGNORECASE)


class BadReplyError(PycodedError):
    """The reply cannot be used; the model is told why."""


class ParsedReply(NamedTuple):
    text: str  # the report, or what was said around the program
    code: str | None = None


class _Arguments(msgspec.Struct, forbid_unknown_fields=True):
    code: str


def parse_reply(text: str) -> ParsedReply:
    """Whichever comes first, a fence or `FINAL:`, decides: a report may quote code, and a program may hold anything."""
    text = text.removeprefix("\ufeff").lstrip("\r\n")
    fence = _FENCE.search(text)
    if fence:
        final = _FINAL_LINE.search(text, 0, fence.start())
    else:
        text = text.strip()
        final = _FINAL_IN_ANY_CASE.search(text) or _FINAL_LINE.search(text) or _FINAL.search(text)
    if final:
        reopened = final["emphasis"] if final["unclosed"] else ""
        if not (report := _join(text[: final.start()], reopened + text[final.end() :].lstrip())):
            raise BadReplyError("the report after FINAL: is empty")
        return ParsedReply(report)
    if not fence:
        if _TOOL_CALL.search(text) and _is_python(text):  # prose can parse too, but it calls no tool
            return ParsedReply("", text)
        raise BadReplyError("it has neither a python fence nor a FINAL: report")
    return _program(text, fence)


def write_reply(text: str, programs: list[str]) -> str:
    return _join(text, *(f"```python\n{code}\n```" for code in programs)) if programs else f"FINAL: {text}"


def as_call(call_id: str, code: str) -> ToolCall:
    return ToolCall(call_id, EXECUTE_CODE, msgspec.json.encode(_Arguments(code)).decode())


def programs_of(calls: tuple[ToolCall, ...]) -> list[str]:
    if len(calls) > MAX_PROGRAMS:
        raise BadReplyError(f"it has {len(calls)} calls, and the limit is {MAX_PROGRAMS}")
    if len({call.id for call in calls}) < len(calls):
        raise BadReplyError("two of its calls have the same id")
    if other := next((call for call in calls if call.name != EXECUTE_CODE), None):
        raise BadReplyError(f"it calls {other.name[:80]!r}, and the only function is {EXECUTE_CODE}")
    try:
        return [msgspec.json.decode(call.arguments, type=_Arguments).code for call in calls]
    except (ValueError, RecursionError) as error:
        raise BadReplyError(f'the arguments of {EXECUTE_CODE} are not JSON like {{"code": "..."}}: {error}') from None


def _program(text: str, fence: re.Match[str]) -> ParsedReply:
    if fence[2] and fence[2].lower() not in _PYTHON:
        raise BadReplyError(f"its fence holds {fence[2][:20]}, not python")
    before = text[: fence.start()]
    body, closing, after = text[fence.end() :].rpartition(fence[1])
    if not closing:
        raise BadReplyError("its fence is never closed")
    if (indent := before.rpartition("\n")[2]).isspace():
        body = "\n".join(line.removeprefix(indent) for line in body.split("\n"))
    samples = ""  # imagined output, which history must not hold as if it were real
    # A fence that follows whole statements is in no string, so it is not the program's own text.
    if (early := _CLOSING_LINE.search(body)) and _is_python(body[: early.start()]):
        body, samples, after = body[: early.start()], body[early.end() :] + closing + after, ""
        if not fence[2] or any(other[2].lower() in _PYTHON for other in _FENCE.finditer(samples)):
            raise BadReplyError("it has more than one program")
    if _FINAL.search(samples or after):
        raise BadReplyError("it has both a program and a FINAL: report, which must wait for the result")
    return ParsedReply(_join(before, after), body.rstrip("`").rstrip())


def _is_python(code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _join(*parts: str) -> str:
    return "\n\n".join(stripped for part in parts if (stripped := part.strip()))
