"""The kinds of login, in the shape that the config stores under `providers`."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Struct

from pycoded.errors import LoginAdvice, LoginError
from pycoded.models.providers import OPENAI
from pycoded.patterns import regex
from pycoded.settings.config import UserConfig

SENDABLE = r"\A[!-~]+\Z"  # what can go into an HTTP header
HeaderText = Annotated[str, msgspec.Meta(pattern=SENDABLE)]
CLIENT_ID_SHAPE = regex(r"\A[A-Za-z0-9_-]{1,200}\Z")
ClientId = Annotated[str, msgspec.Meta(pattern=CLIENT_ID_SHAPE.pattern)]


class KeyLogin(Struct, frozen=True, tag_field="auth_method", tag="api_key"):
    key: str


class ServerLogin(Struct, frozen=True, tag_field="auth_method", tag="base_url", omit_defaults=True):
    base_url: str
    key: str | None = None


class ChatGptLogin(Struct, frozen=True, tag_field="auth_method", tag="oauth"):
    """A sign-in with the Codex CLI's client id, for the Codex backend."""

    access_token: HeaderText
    refresh_token: str | None = None
    expires_at: datetime | None = None
    id_token: str | None = None


class RegisteredLogin(ChatGptLogin, frozen=True, tag="chatgpt", kw_only=True):
    """OpenAI's own sign-in for open-source apps, whose tokens go to the Responses API."""

    client_id: ClientId
    earliest_refresh_at: datetime | None = None


class AmbientLogin(Struct, frozen=True):
    """No key of ours: a cloud's library finds the credentials, or the server wants none. It is never stored."""


StoredLogin = KeyLogin | ServerLogin | ChatGptLogin | RegisteredLogin
Login = StoredLogin | AmbientLogin


def stored_login(config: UserConfig, provider: str) -> Login | None:
    try:
        login: Login | None = msgspec.convert(config.providers.get(provider), StoredLogin | None)
    except msgspec.ValidationError as error:
        raise _unusable(config, provider, str(error)) from None
    if isinstance(login, ChatGptLogin) and provider != OPENAI:
        raise _unusable(config, provider, "only openai has OAuth")
    return login


def _unusable(config: UserConfig, provider: str, why: str) -> LoginError:
    return LoginError(LoginAdvice(f"Cannot use {config.place_of(provider)}: {why}. ", " to replace it."))
