"""A search pattern from the model, compiled for RE2 to match within single lines of bytes."""

import re
from typing import Any, NamedTuple

from pycoded.errors import ToolError

MAX_PATTERN_BYTES = 1024
SHORTEST_LITERAL = 3
_TOKEN = re.compile(
    rb"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\x..|\\[pP].|\\\d+|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]"
    rb"|\{[\d,]*\}|\(\?[-imsU]+\)|.",
    re.DOTALL,
)
_PLAIN = re.compile(rb"[\w =:;,<>/'\"#@!%&~-]|\\[^\w\s]")
_LINE_ANCHORS = {rb"\A": b"^", rb"\z": b"$"}


class Pattern(NamedTuple):
    expression: Any
    # Matches wherever `expression` does, and is much faster when it is a plain literal.
    prefilter: Any


def compile_pattern(pattern: str, ignore_case: bool) -> Pattern:
    import re2  # type: ignore[import-untyped]

    encoded = pattern.encode(errors="replace")
    if not 0 < len(encoded) <= MAX_PATTERN_BYTES:
        raise ToolError(f"The pattern must be from 1 to {MAX_PATTERN_BYTES} bytes long.")
    tokens = [_LINE_ANCHORS.get(token, token) for token in _TOKEN.findall(encoded)]
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    options.never_nl = options.never_capture = True
    try:
        expression = re2.compile(b"(?m)" + b"".join(tokens), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ToolError(f"Bad pattern: {reason}. The syntax is RE2, without look-around or backreferences.") from None
    literal = _required_literal(tokens)
    return Pattern(
        expression, re2.compile(b"".join(literal), options) if len(literal) >= SHORTEST_LITERAL else expression
    )


def _required_literal(tokens: list[bytes]) -> list[bytes]:
    """The longest run of plain characters that every match holds."""
    runs: list[list[bytes]] = [[]]
    depth = 0
    for token in tokens:
        if token.startswith((b"(?", rb"\Q")) or (token == b"|" and depth == 0):
            return []
        depth += (token == b"(") - (token == b")")
        if depth == 0 and _PLAIN.fullmatch(token):
            runs[-1].append(token)
            continue
        if token[:1] in b"?*{":
            del runs[-1][-1:]
        runs.append([])
    return max(runs, key=len)
