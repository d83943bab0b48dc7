"""Checks the keys, servers and names of providers that a user gives."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from pycoded.auth.logins import SENDABLE, KeyLogin, ServerLogin
from pycoded.errors import LoginError
from pycoded.models.providers import PROVIDERS, SERVER_KEY_VARIABLE, variable


def is_sendable(key: str) -> bool:
    return re.match(SENDABLE, key) is not None


def parse_server(text: str) -> ServerLogin:
    """Read `URL` or `URL KEY`."""
    address, *keys = text.split() or [""]
    try:
        url = urlsplit(address if "://" in address else f"http://{address}")
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or len(keys) > 1 or not all(map(is_sendable, keys)):
        raise LoginError("That is not a server URL; it should look like http://localhost:11434/v1")
    path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return ServerLogin(url._replace(path=path).geturl(), *keys)


def server_from_option(base_url: str | None) -> ServerLogin | None:
    """The server of `--base-url`. Only it gets the key in PYCODED_API_KEY."""
    if not base_url:
        return None
    server = parse_server(base_url)
    if server.key or not (key := variable(SERVER_KEY_VARIABLE)):
        return server
    return ServerLogin(server.base_url, key_login(key, SERVER_KEY_VARIABLE).key)


def key_login(key: str, place: str) -> KeyLogin:
    if not is_sendable(key):
        raise LoginError(f"The key in {place} is blank or holds spaces or special characters.")
    return KeyLogin(key)


def no_such_provider(name: str, others: Iterable[str]) -> str:
    """`others` are LiteLLM's."""
    from difflib import get_close_matches

    by_start = [known for known in PROVIDERS if known.startswith(f"{name}_")]
    close = by_start or get_close_matches(name, PROVIDERS, 1, 0.75) or get_close_matches(name, others, 1, 0.75)
    return f"There is no provider named {name}." + (f" Did you mean {close[0]}?" if close else "")
