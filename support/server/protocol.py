"""What the protocols have in common."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from email.message import Message

from support.server.script import Failure, chunks

# Marks among a protocol's events. Any other string is sent as a line of the stream.
PAUSE = object()  # `Reply.delay` passes here
FAULT = object()  # `Reply.fault` strikes here
COMMENT = ": keep-alive"


@dataclass
class RecordedRequest:
    protocol: str
    path: str
    headers: Message  # names match in any letter case
    raw: bytes = field(repr=False)
    body: dict = field(default_factory=dict)
    system: str = ""
    tool_names: list[str] = field(default_factory=list)
    user_texts: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    images: list[tuple[str, bytes]] = field(default_factory=list)  # media type and content


class Rejected(Exception):
    def __init__(self, failure):
        super().__init__(failure.message)
        self.failure = failure


def require(condition, message, status=400, code=None):
    if not condition:
        raise Rejected(Failure(status, message, code))


def require_tool_name(name):
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"Invalid tool name {name!r}: does not match the pattern")


def digest(*values):
    """Stands in for a signature: opaque, and different if any value is."""
    return base64.b64encode(hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()[:24]).decode()


def texts(content):
    """The texts in a content field, which is a string or a list of parts."""
    return [content] if isinstance(content, str) else [part["text"] for part in content or [] if "text" in part]


def paced(text, event):
    for chunk in chunks(text):
        yield event(chunk)
        yield PAUSE


class Protocol:
    """One service's wire format.

    A subclass adds `describe(request)`, which fills in the neutral views, `check(request)`, `events(request, reply)`,
    `error_body(failure)`, `stream_error()` and `overflow(tokens, window)`.
    """

    name = ""
    call_prefix = "call_"
    names_events = False  # whether each event has an `event:` line

    def presented_key(self, request):
        return request.headers.get("Authorization", "").removeprefix("Bearer ")

    def adapt(self, reply):
        return reply

    def bad_key(self):
        return Failure(401, "Incorrect API key provided", "invalid_api_key")


class OpenAIProtocol(Protocol):
    def error_body(self, failure):
        kind = "server_error" if failure.status >= 500 else "invalid_request_error"
        if failure.status == 429:
            kind = failure.code or "rate_limit_error"
        return {
            "error": {"message": failure.message, "type": kind, "param": None, "code": failure.code, **failure.fields}
        }
