"""JSON as providers exchange it, lone surrogates and all."""

import json
from typing import Any

import msgspec

from pycoded.masking import encodable


def to_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return encodable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))).encode()


def from_json(data: bytes | str) -> Any:
    """The value, or None if it is not JSON. Unlike msgspec, this accepts half of a surrogate pair."""
    try:
        return json.loads(data if isinstance(data, str) else data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
