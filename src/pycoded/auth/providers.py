"""The one definition of the providers, and of the ways to log in to each."""

import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from pycoded.auth import sign_in
from pycoded.auth.logins import SENDABLE, KeyLogin, Login, ServerLogin
from pycoded.errors import LoginError
from pycoded.models.model import LOCAL

CREDIT_NOTE = "API use is billed to your account's credits."
_KEY_PREFIXES = {"anthropic": "sk-ant-", "openrouter": "sk-or-", "openai": "sk-"}  # the most specific first
# These have no login wizard: their key comes from an environment variable.
OTHER_PROVIDERS = ("gemini", "mistral", "deepseek", "groq", "xai", "cerebras", "moonshot")


@dataclass(frozen=True)
class TypedLogin:
    """A way to log in by typing one value."""

    title: str
    question: str
    hint: str
    parse: Callable[[str], Login]  # raises LoginError, saying what is wrong
    is_secret: bool = True
    page: str | None = None


@dataclass(frozen=True)
class SignIn:
    """A way to log in that the user finishes in a browser."""

    title: str
    run: Callable[[sign_in.ShowProgress], Coroutine[Any, Any, Login]]


LoginMethod = TypedLogin | SignIn


@dataclass(frozen=True)
class Provider:
    name: str
    title: str
    methods: tuple[LoginMethod, ...]


def key_variable(provider: str) -> str:
    return f"{provider.upper()}_API_KEY"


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


def _parse_key(provider: str, text: str) -> KeyLogin:
    key = text.strip()
    owner = next((name for name, prefix in _KEY_PREFIXES.items() if key.startswith(prefix)), None)
    if not key.startswith(_KEY_PREFIXES[provider]):
        raise LoginError(f"{PROVIDERS[provider].title} keys start with {_KEY_PREFIXES[provider]}")
    if owner and owner != provider:
        raise LoginError(f"That is an {PROVIDERS[owner].title} key, not an {PROVIDERS[provider].title} one")
    if not is_sendable(key):
        raise LoginError("A key holds no spaces or special characters")
    return KeyLogin(key)


def _key_provider(name: str, title: str, page: str, *sign_ins: SignIn) -> Provider:
    hint = f"Get a key at {page}\n{CREDIT_NOTE}"
    key = TypedLogin("API key", f"{title} API key", hint, partial(_parse_key, name), page=page)
    return Provider(name, title, (*sign_ins, key))


_CHATGPT = (
    SignIn("ChatGPT subscription", sign_in.in_browser),
    SignIn("ChatGPT subscription, by device code (for SSH)", sign_in.by_device_code),
)
_SERVER = TypedLogin(
    "Server URL",
    "Server URL",
    "Ollama: http://localhost:11434/v1   llama.cpp: http://localhost:8080/v1\n"
    "If the server needs a key, add it after a space.",
    parse_server,
    is_secret=False,
)
PROVIDERS = {
    provider.name: provider
    for provider in (
        _key_provider("openai", "OpenAI", "https://platform.openai.com/account/api-keys", *_CHATGPT),
        _key_provider("anthropic", "Anthropic", "https://console.anthropic.com/settings/keys"),
        _key_provider("openrouter", "OpenRouter", "https://openrouter.ai/settings/keys"),
        Provider(LOCAL, "Local or compatible server", (_SERVER,)),
    )
}
