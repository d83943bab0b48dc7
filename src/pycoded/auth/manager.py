"""Which credentials there are, from the command line, the config and the environment."""

import os
from collections.abc import Collection

import msgspec

from pycoded.auth.logins import ChatGptLogin, KeyLogin, Login, ServerLogin, stored_login
from pycoded.auth.providers import OTHER_PROVIDERS, PROVIDERS, is_sendable, key_variable
from pycoded.auth.tokens import ChatGptTokens
from pycoded.config import UserConfig
from pycoded.errors import LoginError
from pycoded.masking import Gate
from pycoded.models.model import LOCAL

_SECRET_FIELDS = ("key", "access_token", "refresh_token", "id_token")


class AuthManager:
    def __init__(self, config: UserConfig, server: ServerLogin | None = None) -> None:
        """`server` is the one given by `--base-url`; it is never saved."""
        self.config = config
        self._server = server
        self._tokens = ChatGptTokens(config)
        self.gate = Gate(self._stored_secrets)
        self.gate.hide(value.strip() for name, value in os.environ.items() if name.endswith("_API_KEY"))
        self.gate.hide([server.key] if server and server.key else [])

    def login(self, provider: str) -> Login:
        if provider == LOCAL and self._server:
            return self._server
        if login := stored_login(self.config, provider):
            return (
                _key_login(login.key.strip(), self.config.place_of(provider)) if isinstance(login, KeyLogin) else login
            )
        if provider == LOCAL:
            raise LoginError(
                "No local server is set. Use /login, pass --base-url URL, or write the model as provider/id."
            )
        variable = key_variable(provider)
        if key := os.environ.get(variable, "").strip():
            return _key_login(key, variable)
        advice = "Use /login, or set" if provider in PROVIDERS else "Set"
        raise LoginError(f"Not logged in to {provider}. {advice} {variable}.")

    def has_login(self, provider: str) -> bool:
        try:
            self.login(provider)
        except LoginError:
            return False
        return True

    def providers(self) -> list[str]:
        """The providers with credentials, in order of preference."""
        known = dict.fromkeys([*PROVIDERS, *OTHER_PROVIDERS, *self.config.providers])
        return [provider for provider in known if self.has_login(provider)]

    def is_subscription(self, provider: str) -> bool:
        return self.has_login(provider) and isinstance(self.login(provider), ChatGptLogin)

    def label(self, provider: str) -> str:
        if self.is_subscription(provider):
            return "ChatGPT"
        return "local" if provider == LOCAL else "API"

    def tokens(self) -> ChatGptTokens:
        return self._tokens

    def save(self, provider: str, login: Login) -> None:
        self.config.set_provider(provider, msgspec.to_builtins(login))
        if provider == LOCAL:
            self._server = None

    def remove(self, provider: str) -> None:
        self.gate.known()  # a credential stays masked after it is removed
        self.config.set_provider(provider, None)

    def command_environment(self, provider: str, passed: Collection[str]) -> dict[str, str]:
        """The user's environment, less the keys of `provider` and the other providers, unless `passed`."""
        hidden = {key_variable(name) for name in (provider, *PROVIDERS, *OTHER_PROVIDERS)}.difference(passed)
        return {name: value for name, value in os.environ.items() if name not in hidden}

    def _stored_secrets(self) -> list[str]:
        entries = (*self.config.providers.values(), *map(msgspec.structs.asdict, self._tokens.unsaved.values()))
        stored = (entry.get(field) for entry in entries for field in _SECRET_FIELDS)
        return [value.strip() for value in stored if isinstance(value, str)]


def _key_login(key: str, place: str) -> KeyLogin:
    if not is_sendable(key):
        raise LoginError(f"The key in {place} is blank or holds spaces or special characters.")
    return KeyLogin(key)
