"""One GET and its redirects. Each hop must be granted, and so must each local address before it is dialled."""

import asyncio
import os
import ssl
import time
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from pycoded import __version__
from pycoded.certificates import trusted_for
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import ToolError
from pycoded.http_client import CONNECT_TIMEOUT, httpx
from pycoded.text.cutting import shorten
from pycoded.workspace.sandbox.network.addresses import Destination, as_named, normal_host, resolve
from pycoded.workspace.sandbox.network.connections import LOOPBACK_ADDRESSES
from pycoded.workspace.sandbox.network.environment import UserProxy, user_proxy

MAX_URL_CHARACTERS = 4000
MAX_BODY_BYTES = 20 * 2**20  # as it is sent, and again once it is unpacked
MAX_REDIRECTS = 10
FETCH_SECONDS = 60  # for all the hops, without the time that the user takes to answer
_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "User-Agent": f"pycoded/{__version__}",
    "Accept": "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.7",
    "Accept-Encoding": "gzip",
}
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32

# Gets a destination, the URL that is wanted from it, and the host that redirected there, if one did.
Admit = Callable[[Destination, str, str], Awaitable[None]]


class Download(NamedTuple):
    url: str  # after the redirects
    status: int
    media_type: str
    charset: str
    body: bytes


def checked_url(address: str, base: httpx.URL | None = None) -> httpx.URL:
    """In the one spelling that is shown, judged and sent."""
    address = address.strip()
    try:
        url = base.join(address) if base else httpx.URL(address if "://" in address else f"https://{address}")
        if url.scheme not in _PORTS:
            raise ValueError("Only http and https are fetched.")
        if url.userinfo:
            raise ValueError("It holds a user name or a password, and web_fetch never signs in.")
        if url.port is not None and not 0 < url.port < 2**16:
            raise ValueError("A port is a number from 1 to 65535.")
        url = url.copy_with(host=normal_host(url.raw_host.decode()), fragment=None)
        if len(str(url)) > MAX_URL_CHARACTERS:
            raise ValueError(f"It has over {MAX_URL_CHARACTERS:,} characters.")
    except (httpx.InvalidURL, ValueError) as error:
        what = f"The redirect from {base.netloc.decode()}" if base else "This URL"
        raise ToolError(f"{what} cannot be fetched. {shorten(str(error), 300)}") from None
    return url


def destination_at(url: httpx.URL) -> Destination:
    return as_named(Destination(url.raw_host.decode(), url.port or _PORTS[url.scheme]))


async def download(url: httpx.URL, admit: Admit) -> Download:
    """`admit` raises for what is not granted."""
    sender = ""
    try:
        async with asyncio.timeout(FETCH_SECONDS) as clock:
            for _ in range(MAX_REDIRECTS + 1):
                got = await _get(url, partial(_untimed, clock, admit, str(url), sender))
                if isinstance(got, Download):
                    return got
                sender, url = url.netloc.decode(), checked_url(got, url)
    except TimeoutError:
        raise ToolError(f"{url.netloc.decode()} did not send the page within {FETCH_SECONDS} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        what = "Your proxy refused" if isinstance(error, httpx.ProxyError) else "Cannot fetch from"
        raise ToolError(f"{what} {url.netloc.decode()}: {_cause_of(error)}.") from None
    raise ToolError(f"Stopped after {MAX_REDIRECTS} redirects, the last from {sender}.")


async def _untimed(clock: asyncio.Timeout, admit: Admit, url: str, sender: str, destination: Destination) -> None:
    deadline, asked = clock.when() or 0, time.monotonic()
    clock.reschedule(None)
    await admit(destination, url, sender)
    clock.reschedule(deadline + time.monotonic() - asked)


async def _get(url: httpx.URL, admit: Callable[[Destination], Awaitable[None]]) -> Download | str:
    """The page, or where it redirects to."""
    destination = destination_at(url)
    await admit(destination)  # first, since even looking up a name tells it to somebody
    try:
        proxy = user_proxy(os.environ, url.scheme, destination)
    except ValueError as error:
        raise ToolError(str(error)) from None
    if proxy:
        return await _request(url, destination.host, proxy)
    if destination.host.rpartition(".")[2] == "localhost":
        addresses = [Destination(address, destination.port) for address in LOOPBACK_ADDRESSES.values()]
    else:
        addresses = await in_daemon_thread(partial(resolve, destination))
    failures = []
    for address in addresses:
        if address.named_by and address.host != destination.host:
            await admit(address)
        try:
            return await _request(url, address.host, None)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            failures.append(error)
    raise failures[0]


async def _request(url: httpx.URL, dialled: str, proxy: UserProxy | None) -> Download | str:
    """The transport is given the address, so that no second look-up can lead elsewhere. TLS still checks the name."""
    request = httpx.Request(
        "GET",
        url.copy_with(host=dialled),
        headers={"Host": url.netloc.decode(), **_HEADERS},
        extensions={"timeout": {"connect": CONNECT_TIMEOUT}}
        | ({} if proxy else {"sni_hostname": url.raw_host.decode()}),
    )
    # With no client around it, nothing follows a redirect, keeps a cookie or reads ~/.netrc.
    async with await in_daemon_thread(partial(_transport, url.scheme, proxy)) as transport:
        response = await transport.handle_async_request(request)
        try:
            if response.has_redirect_location:
                return response.headers["Location"]
            media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
            body = await _body_of(response)
            return Download(str(url), response.status_code, media_type, response.charset_encoding or "", body)
        finally:
            await response.aclose()


def _transport(scheme: str, proxy: UserProxy | None) -> httpx.AsyncHTTPTransport:
    through = None
    if proxy:
        through = httpx.Proxy(
            f"{'https' if proxy.is_tls else 'http'}://{proxy.destination}",
            ssl_context=trusted_for("https") if proxy.is_tls else None,
            headers={"Proxy-Authorization": proxy.authorization.decode()} if proxy.authorization else None,
        )
    return httpx.AsyncHTTPTransport(verify=trusted_for(scheme), proxy=through)


async def _body_of(response: httpx.Response) -> bytes:
    """Unpacked here, as httpx would unpack each piece whole, however large it grew."""
    too_large = ToolError(f"The page is larger than {MAX_BODY_BYTES // 2**20} MiB. Download it with a command.")
    if int(response.headers.get("Content-Length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for piece in response.aiter_raw():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    encoding = response.headers.get("Content-Encoding", "").lower()
    if encoding in ("br", "zstd", "compress") or "," in encoding:
        raise ToolError("The server packed the page in a way that was not asked for. Only gzip is unpacked.")
    if not (body and encoding in ("gzip", "x-gzip", "deflate")):
        return bytes(body)
    unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        unpacked = await in_daemon_thread(partial(unpacker.decompress, body, MAX_BODY_BYTES + 1))
    except zlib.error:
        unpacked = b""
    if len(unpacked) > MAX_BODY_BYTES:
        raise too_large
    if not unpacker.eof or unpacker.unused_data.strip(b"\0\r\n"):
        raise ToolError("The server's compressed page is damaged or incomplete.")
    return unpacked


def _cause_of(error: BaseException) -> str:
    """httpx says only that all attempts failed, or nothing at all."""
    if isinstance(error, httpx.ConnectTimeout):
        return f"no answer in {CONNECT_TIMEOUT:.0f} s"
    cause = error
    while isinstance(error, httpx.NetworkError) and (deeper := cause.__cause__ or cause.__context__):
        if isinstance(cause := deeper, ssl.SSLError):
            break
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message})"
    if isinstance(cause, ConnectionError) and cause.errno:
        return os.strerror(cause.errno)
    return shorten(getattr(cause, "strerror", "") or str(cause) or "the connection broke", 200).rstrip(".")
