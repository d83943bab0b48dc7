"""The ways to log in to each provider of the table."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from msgspec import Struct

from pycoded.auth import registration, sign_in
from pycoded.auth.logins import KeyLogin, Login
from pycoded.auth.providers import is_sendable, parse_server
from pycoded.errors import LoginError
from pycoded.models.providers import LOCAL, OFFERED, OPENAI, Provider

CREDIT_NOTE = "API use is billed to your account's credits."


class TypedLogin(Struct, frozen=True):
    """A way to log in by typing one value."""

    title: str
    question: str
    hint: str
    parse: Callable[[str], Login]  # raises LoginError, saying what is wrong
    is_secret: bool = True
    page: str | None = None


class SignIn(Struct, frozen=True):
    """A way to log in that the user finishes in a browser."""

    title: str
    run: Callable[[sign_in.ShowProgress], Coroutine[Any, Any, Login]]


LoginMethod = TypedLogin | SignIn


def login_methods(provider: Provider) -> list[LoginMethod]:
    """For one of the OFFERED providers, the best first."""
    if provider.name == LOCAL:
        return [_SERVER]
    page = provider.key_page
    hint = f"Get a key at {page}\n{CREDIT_NOTE}"
    key = TypedLogin("API key", f"{provider.title} API key", hint, partial(_parse_key, provider), page=page)
    if provider.name != OPENAI:
        return [key]
    return [_CHATGPT, *([_OTHER_ACCOUNT] if registration.is_registered() else []), *_CODEX, key]


def _parse_key(provider: Provider, text: str) -> KeyLogin:
    key = text.strip()
    if not key.startswith(provider.key_prefix):
        raise LoginError(f"{provider.title} keys start with {provider.key_prefix}")
    for other in OFFERED.values():
        # Many providers' keys start with a bare `sk-`, so only a longer start tells whose a key is.
        if other != provider and len(other.key_prefix) > len("sk-") and key.startswith(other.key_prefix):
            raise LoginError(f"That is an {other.title} key, not one for {provider.title}")
    if not is_sendable(key):
        raise LoginError("A key holds no spaces or special characters")
    return KeyLogin(key)


_CHATGPT = SignIn("Continue with ChatGPT", registration.sign_in)  # the wording that OpenAI asks for
_OTHER_ACCOUNT = SignIn("Continue with another ChatGPT account", partial(registration.sign_in, registers_anew=True))
_CODEX = (
    SignIn("ChatGPT through Codex's sign-in", sign_in.in_browser),
    SignIn("ChatGPT through Codex's sign-in, by device code (for SSH)", sign_in.by_device_code),
)
_SERVER = TypedLogin(
    "Server URL",
    "Server URL",
    "Ollama: http://localhost:11434/v1   llama.cpp: http://localhost:8080/v1\n"
    "If the server needs a key, add it after a space.",
    parse_server,
    is_secret=False,
)
