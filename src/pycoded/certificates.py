"""The certificates that a server is checked against. Loading them is slow, but lets other threads run."""

import os
import ssl
import threading
from functools import cache, partial

import certifi

from pycoded.daemon_threads import start_daemon
from pycoded.errors import ConfigError

_loading = threading.Lock()


def trusted_for(scheme: str) -> ssl.SSLContext:
    """Plain HTTP gets a context that trusts nobody, and so loads nothing."""
    if scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with _loading:
        return _certificates(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))


def load_ahead(url: str) -> None:
    """So that they load beside the import of httpx. A failure comes again from `trusted_for`."""
    if url.startswith("https:"):
        start_daemon(partial(trusted_for, "https"))


@cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loaded once, though each subagent has a client."""
    try:
        if folder and not file:
            return ssl.create_default_context(capath=folder)
        return ssl.create_default_context(cafile=file or certifi.where())
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates in SSL_CERT_FILE: {error.strerror}.") from None
