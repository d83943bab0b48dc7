"""The certificates that the SDK's HTTP client trusts."""

import os
import ssl
from functools import cache

import httpx2


def certificates() -> ssl.SSLContext:
    return _loaded(os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))


@cache
def _loaded(*places: str | None) -> ssl.SSLContext:
    """Once, as it holds up the loop, and each request of a sign-in has a client. httpx2 finds the `places` itself."""
    return httpx2.create_ssl_context()
