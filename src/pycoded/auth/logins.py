"""The kinds of login, in the shape that the config stores under `providers`."""

from msgspec import Struct


class KeyLogin(Struct, frozen=True, tag_field="auth_method", tag="api_key"):
    key: str


class ServerLogin(Struct, frozen=True, tag_field="auth_method", tag="base_url", omit_defaults=True):
    base_url: str
    key: str | None = None


Login = KeyLogin | ServerLogin
