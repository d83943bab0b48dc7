"""The kinds of login, in the shape that the config stores under `providers`."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Struct

from pycoded.config import UserConfig
from pycoded.errors import LoginError

SENDABLE = r"\A[!-~]+\Z"  # what can go into an HTTP header
HeaderText = Annotated[str, msgspec.Meta(pattern=SENDABLE)]


class KeyLogin(Struct, frozen=True, tag_field="auth_method", tag="api_key"):
    key: str


class ServerLogin(Struct, frozen=True, tag_field="auth_method", tag="base_url", omit_defaults=True):
    base_url: str
    key: str | None = None


class ChatGptLogin(Struct, frozen=True, tag_field="auth_method", tag="oauth"):
    access_token: HeaderText
    refresh_token: str | None = None
    expires_at: datetime | None = None
    id_token: str | None = None


Login = KeyLogin | ServerLogin | ChatGptLogin


def stored_login(config: UserConfig, provider: str) -> Login | None:
    try:
        login: Login | None = msgspec.convert(config.providers.get(provider), Login | None)
    except msgspec.ValidationError as error:
        raise LoginError(f"Cannot use {config.place_of(provider)}: {error}. Use /login to replace it.") from None
    if isinstance(login, ChatGptLogin) and provider != "openai":
        raise LoginError(f"Cannot use {config.place_of(provider)}: only openai has OAuth. Use /login to replace it.")
    return login
