"""Which module speaks each transport."""

from importlib import import_module

from pycoded.errors import PycodedError
from pycoded.external.source import Connect

TRANSPORTS = {
    **{kind: kind for kind in ("mcp", "cli", "grpc", "webrtc")},
    **dict.fromkeys(("http", "sse", "streamable_http", "websocket", "graphql", "tcp", "udp", "text"), "utcp"),
}
_EXTRAS = ("grpc", "webrtc")


def load_transport(kind: str) -> Connect:
    """Slow, so call it off the loop."""
    try:
        connect: Connect = import_module(f"pycoded.external.transports.{TRANSPORTS[kind]}").connect
    except ImportError as error:
        if kind not in _EXTRAS:
            raise
        raise PycodedError(
            f"The {kind} transport needs an extra ({error}). In pycoded's source folder, run "
            f"pip install '.[{kind}]', or uv tool install --force '.[{kind}]' if uv installed it."
        ) from None
    return connect
