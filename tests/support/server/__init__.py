"""A model server that replies from a script and refuses what the real services refuse."""

from support.server.protocol import RecordedRequest
from support.server.script import Call, Failure, Reply
from support.server.server import ROUTES, ScriptedServer

__all__ = ["ROUTES", "Call", "Failure", "RecordedRequest", "Reply", "ScriptedServer"]
