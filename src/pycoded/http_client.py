"""The HTTP client's set-up, and a reader of server-sent events. httpx is slow to load, so import this late."""

import sys
from collections.abc import Mapping
from importlib import import_module
from urllib.parse import unquote_plus

import anyio

from pycoded import __version__
from pycoded.certificates import trusted_for
from pycoded.errors import ConfigError, LoginError, ProviderError
from pycoded.patterns import compiling_late
from pycoded.text.masking import shown_url

# httpx loads its command-line client, with click and much of rich, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
with compiling_late("email", "http", "httpx", "idna", "urllib"):
    from urllib.request import getproxies, proxy_bypass

    import httpx


def _load_transport() -> None:
    """Without HTTP/2, which is a third of it. httpcore loads that later for a library that asks for it."""
    unused = [name for name in ("httpcore._async.http2", "httpcore._sync.http2") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unused))  # type: ignore[arg-type]
    try:
        import_module("httpcore")
    finally:
        for name in unused:
            del sys.modules[name]
    anyio.get_available_backends()  # or the first request would load it, after its wait for git and on the loop


_load_transport()

__all__ = [
    "CONNECT_TIMEOUT",
    "LOOPBACK",
    "EventReader",
    "httpx",
    "new_client",
    "parse_url",
    "proxy_for",
    "secrets_in",
]

CONNECT_TIMEOUT = 15.0
KEEP_ALIVE = 300.0  # outlasts a slow command or a long look at a diff
LARGEST_EVENT = 32 * 2**20
LOOPBACK = {"localhost", "127.0.0.1", "::1"}


def new_client(url: httpx.URL, headers: Mapping[str, str], idle_timeout: float) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        headers={"User-Agent": f"pycoded/{__version__}", **headers},
        timeout=httpx.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
        limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
        verify=trusted_for(url.scheme),
        proxy=proxy_for(url.scheme, url.host),
        trust_env=False,
    )


def proxy_for(scheme: str, host: str) -> str | None:
    """Chosen here, since httpx fails on proxy variables that do not apply, and aiohttp would also read ~/.netrc."""
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or host in LOOPBACK or proxy_bypass(host):  # a proxy cannot reach this machine's own server
        return None
    try:
        return str(parse_url(proxy if "://" in proxy else f"http://{proxy}"))
    except LoginError:  # its text would show the proxy's password
        raise ConfigError(
            f"The proxy for {host} is not an HTTP proxy. Set {scheme.upper()}_PROXY to one, or add {host} to NO_PROXY."
        ) from None


def parse_url(address: str) -> httpx.URL:
    try:
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and 0 <= (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise LoginError(f"{shown_url(address)!r} is not a server address. It should look like http://localhost:8080/v1.")


def secrets_in(url: httpx.URL) -> list[str]:
    """The password, and the query's values but for a version, both as they are written and decoded."""
    pairs = (pair.partition("=") for pair in url.query.decode().split("&"))
    values = [value for name, _, value in pairs if "version" not in name.lower()]
    return [url.password, *values, *map(unquote_plus, values)]


class EventReader:
    """Reads server-sent events from a stream that arrives in pieces of any size."""

    def __init__(self) -> None:
        self._open_line: list[bytes] = []
        self._ended_with_cr = False
        self._kind = b""
        self._data: list[bytes] = []
        self._size = 0

    @property
    def is_inside_event(self) -> bool:
        return bool(self._data) or b"".join(self._open_line).partition(b":")[0] == b"data"

    @property
    def unfinished(self) -> bytes:
        """The data so far of an event that has not ended."""
        return b"\n".join([*self._data, b"".join(self._open_line).removeprefix(b"data:")])

    def feed(self, piece: bytes) -> list[tuple[bytes, bytes]]:
        """The type and the data of each event that this piece finishes."""
        self._size += len(piece)
        if self._size > LARGEST_EVENT:
            raise ProviderError(f"The server sent more than {LARGEST_EVENT // 2**20} MiB without ending an event.")
        events = []
        for line in self._finished_lines(piece):
            if line:
                name, _, value = line.partition(b":")
                if name == b"data":
                    self._data.append(value.removeprefix(b" "))
                elif name == b"event":
                    self._kind = value.removeprefix(b" ")
                continue
            if self._data:
                events.append((self._kind or b"message", b"\n".join(self._data)))
                self._data.clear()
                self._size = 0
            self._kind = b""
        return events

    def _finished_lines(self, piece: bytes) -> list[bytes]:
        """A line ends with CR, LF or CRLF, and a piece may end between the CR and the LF."""
        if not piece:
            return []
        lines = (piece.removeprefix(b"\n") if self._ended_with_cr else piece).splitlines()
        last = piece[-1:]
        self._ended_with_cr = last == b"\r"
        rest = b"" if last in (b"\n", b"\r") else lines.pop()
        if lines and self._open_line:
            lines[0] = b"".join([*self._open_line, lines[0]])
            self._open_line.clear()
        if rest:
            self._open_line.append(rest)
        return lines
