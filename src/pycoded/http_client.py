"""httpx, imported cheaply and set up one way. Still slow to load: import this module where it is first used."""

import ssl
import sys
from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

from pycoded import __version__
from pycoded.errors import ConfigError, LoginError

# httpx loads its command-line client, with click and much of rich, unless that import fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

__all__ = ["LOOPBACK", "httpx", "new_client", "parse_url", "proxy_for"]

CONNECT_TIMEOUT = 15.0
KEEP_ALIVE = 300.0  # outlasts a slow command or a long look at a diff
LOOPBACK = {"localhost", "127.0.0.1", "::1"}


def new_client(url: httpx.URL, headers: Mapping[str, str], idle_timeout: float) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        headers={"User-Agent": f"pycoded/{__version__}", **headers},
        timeout=httpx.Timeout(idle_timeout, connect=CONNECT_TIMEOUT),
        limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE),
        # Loading the certificates is slow. Plain HTTP gets a context that trusts nobody.
        verify=_certificates() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        proxy=proxy_for(url.scheme, url.host),
        trust_env=False,
    )


def proxy_for(scheme: str, host: str) -> str | None:
    """Not the libraries' own choice: httpx fails on variables that do not apply, and aiohttp also reads ~/.netrc."""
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


def _certificates() -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates in SSL_CERT_FILE: {error.strerror}.") from None


def parse_url(address: str) -> httpx.URL:
    try:
        url = httpx.URL(address)
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and 0 <= (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise LoginError(f"{address!r} is not a server address. It should look like http://localhost:8080/v1.")
