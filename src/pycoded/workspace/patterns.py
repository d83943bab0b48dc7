"""A search pattern from the model, compiled for RE2 to match within single lines of bytes."""

import re
from typing import Any, NamedTuple

from pycoded.errors import ToolError
from pycoded.workspace.literals import from_rarest, required_literals

MAX_PATTERN_BYTES = 1024
_TOKEN = re.compile(
    rb"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\x..|\\[pP].|\\\d+|\\.|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]])*+\]"
    rb"|\{[\d,]*\}|\(\?[-imsU]*[:)]|\(\?|.",
    re.DOTALL,
)
_LINE_ANCHORS = {rb"\A": b"^", rb"\z": b"$"}


class Pattern(NamedTuple):
    expression: Any
    # One of these matches wherever `expression` does. They are much faster when they are plain literals.
    prefilters: list[Any]


def compile_pattern(pattern: str, ignore_case: bool) -> Pattern:
    import re2  # type: ignore[import-untyped]

    encoded = pattern.encode(errors="replace")
    if not 0 < len(encoded) <= MAX_PATTERN_BYTES:
        raise ToolError(f"The pattern must be from 1 to {MAX_PATTERN_BYTES} bytes long.")
    tokens = [_LINE_ANCHORS.get(token, token) for token in _TOKEN.findall(encoded)]
    if tokens[0] == b"(?i)":
        ignore_case, tokens = True, tokens[1:]
    options = re2.Options()
    options.case_sensitive, options.log_errors = not ignore_case, False
    options.never_nl = options.never_capture = True
    try:
        expression = re2.compile(b"(?m)" + b"".join(tokens), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace").replace("(?m)", "")
        raise ToolError(f"Bad pattern: {reason}. The syntax is RE2, without look-around or backreferences.") from None
    literals = required_literals(tokens)
    prefilters = [b"".join(from_rarest(literal) if options.case_sensitive else literal) for literal in literals]
    return Pattern(expression, [re2.compile(prefilter, options) for prefilter in prefilters] or [expression])
