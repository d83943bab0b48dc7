"""One kept-alive HTTP connection to a provider, which fails only with our own errors."""

import ssl
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from pycoded import __version__
from pycoded.bridges.failures import Endpoint
from pycoded.bridges.wire import from_json, to_json
from pycoded.errors import LoginError, ProviderError

# httpx loads its command-line client, with click and much of rich, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

CONNECT_TIMEOUT = 15.0
KEEP_ALIVE = 300.0  # outlasts a slow command or a long look at a diff
LARGEST_BODY = 32 * 2**20
_LOOPBACK = {"localhost", "127.0.0.1", "::1"}


class Connection:
    def __init__(self, base_url: str, headers: Mapping[str, str], idle_timeout: float) -> None:
        self._base_url = base_url.strip().rstrip("/")
        self._idle_timeout = idle_timeout
        url = _parse(self._base_url)
        self.name = str(url.copy_with(userinfo=b""))
        self._client = httpx.AsyncClient(
            headers={"User-Agent": f"pycoded/{__version__}", "Content-Type": "application/json", **headers},
            timeout=httpx.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
            limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
            # Loading the certificates is slow. Plain HTTP gets a context that trusts nobody.
            verify=url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=url.host not in _LOOPBACK,  # a proxy cannot reach this machine's own server
        )

    @asynccontextmanager
    async def open(self, path: str, endpoint: Endpoint, body: Any = None) -> AsyncIterator[httpx.Response]:
        """POST the body, or GET without one. The connection is kept only if the response is read to its end."""
        method, content = ("GET", None) if body is None else ("POST", to_json(body))
        try:
            async with self._client.stream(method, self._base_url + path, content=content) as response:
                if not response.is_success:
                    raise endpoint.failure(response.status_code, await read_body(response), response.headers)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise endpoint.unreachable(str(error) or "timed out") from error
        except httpx.TimeoutException as error:
            raise endpoint.silent(self._idle_timeout) from error
        except (httpx.RequestError, ssl.SSLError) as error:
            raise endpoint.cut() from error

    async def close(self) -> None:
        await self._client.aclose()


async def read_body(response: httpx.Response) -> Any:
    """The whole body as JSON, or else as text."""
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > LARGEST_BODY:
            raise ProviderError(f"The server's answer is larger than {LARGEST_BODY // 2**20} MiB.")
    text = body.decode(errors="replace")
    return from_json(text) or text or response.reason_phrase


def _parse(base_url: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url)
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and 0 <= (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise LoginError(f"{base_url!r} is not a server address. It should look like http://localhost:8080/v1.")
