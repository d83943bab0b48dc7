"""Digs what the provider said out of LiteLLM's exceptions, which wrap, reword and renumber it."""

import re
from collections.abc import Iterator
from typing import Any

from pycoded.bridges.failures import Endpoint
from pycoded.bridges.wire import from_json
from pycoded.errors import ProviderError

_WRAPPING = re.compile(r"^(litellm\.\w+: |\w+Error: |\w+Exception( \w+)? - )+")
_EARLY_END = re.compile(r"before (a finish_reason|any terminal event)")
_NOT_CONNECTED = (
    "SSLCertVerificationError",
    "ClientConnectorSSLError",
    "ConnectError",
    "ConnectTimeout",
    "ClientConnectorError",
)
_DROPPED = {"ReadError", "RemoteProtocolError", "ClientPayloadError", "ServerDisconnectedError"}


def translate(error: Exception, endpoint: Endpoint, idle_timeout: float) -> ProviderError:
    causes = list(_causes(error))
    # By name, because the providers' clients use several HTTP libraries.
    kinds: dict[str, Any] = {type(cause).__name__: cause for cause in causes}
    if refusal := kinds.get("HTTPStatusError"):
        return endpoint.failure(refusal.response.status_code, _body(causes), refusal.response.headers)
    if cause := next((kinds[kind] for kind in _NOT_CONNECTED if kind in kinds), None):
        return endpoint.unreachable(cause)
    if kinds.keys() & {"ReadTimeout", "TimeoutException", "SocketTimeoutError", "TimeoutError"}:
        return endpoint.silent(idle_timeout)
    if kinds.keys() & _DROPPED or _EARLY_END.search(str(error)):
        return endpoint.cut()
    return endpoint.failure(getattr(error, "status_code", 400), _body(causes), {})


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = getattr(error, "original_exception", None) or error.__cause__ or error.__context__


def _body(causes: list[BaseException]) -> Any:
    """The provider's JSON error from the innermost exception that kept it, or else the plainest message."""
    messages = [getattr(cause, "message", None) or str(cause) for cause in causes]
    for cause, message in zip(reversed(causes), reversed(messages), strict=True):
        text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        body = getattr(cause, "body", None) or from_json(text[text.find("{") : text.rfind("}") + 1])
        if isinstance(body, dict):
            return body
    return _WRAPPING.sub("", str(messages[0]))
