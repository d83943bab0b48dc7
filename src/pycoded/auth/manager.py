"""Which credentials there are, from the command line, the config and the environment."""

import os
from collections.abc import Collection

import msgspec

from pycoded.auth.logins import AmbientLogin, ChatGptLogin, KeyLogin, Login, ServerLogin, stored_login
from pycoded.auth.providers import key_login, no_such_provider
from pycoded.auth.tokens import ChatGptTokens
from pycoded.auth.tool_secrets import stored_tool_secrets
from pycoded.errors import LOGIN_IN_ASSISTANT, LoginAdvice, LoginError
from pycoded.models.model import Model
from pycoded.models.providers import LOCAL, OFFERED, PROVIDERS, SERVER_KEY_VARIABLE, Provider, provider_named, variable
from pycoded.models.table import provider_names
from pycoded.settings.config import UserConfig
from pycoded.text.masking import Gate

_SECRET_FIELDS = ("key", "access_token", "refresh_token", "id_token")


class AuthManager:
    def __init__(
        self, config: UserConfig, server: ServerLogin | None = None, how_to_log_in: str = LOGIN_IN_ASSISTANT
    ) -> None:
        """`server` is the one given by `--base-url`; it is never saved. `how_to_log_in` is the front end's advice."""
        self.how_to_log_in = how_to_log_in
        self.config = config
        self._server = server
        self._tokens = ChatGptTokens(config)
        self.gate = Gate(self._stored_secrets)
        self.gate.hide_keys(value.strip() for name, value in os.environ.items() if name.endswith("_API_KEY"))
        values = (variable(name) for provider in PROVIDERS.values() for name in _secret_variables(provider))
        self.gate.hide(value for value in values if not os.path.isfile(value))  # Vertex takes a key or its path
        self.gate.hide_keys([server.key] if server and server.key else [])
        self.gate.hide(stored_tool_secrets(config))

    def login(self, provider: str) -> Login:
        if login := self._find(provider):
            return login
        raise LoginError(_missing(provider_named(provider)))

    def has_login(self, provider: str) -> bool:
        try:
            return self._find(provider) is not None
        except LoginError:
            return False

    def providers(self) -> list[str]:
        """The providers with credentials, in order of preference. One that is not offered must be in the config."""
        chosen = [Model.parse(self.config.model).provider] if self.config.model else []
        known = dict.fromkeys([*OFFERED, *self.config.providers, *chosen])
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
        """The user's environment, less the credentials of `provider` and the offered providers, unless `passed`."""
        providers = (provider_named(provider), *OFFERED.values())
        hidden = {SERVER_KEY_VARIABLE, *(name for each in providers for name in _secret_variables(each))}
        return {name: value for name, value in os.environ.items() if name not in hidden or name in passed}

    def secret_variables(self, provider: str) -> tuple[str, ...]:
        return _secret_variables(provider_named(provider))

    def _find(self, name: str) -> Login | None:
        if name == LOCAL and self._server:
            return self._server
        login = stored_login(self.config, name)
        if isinstance(login, KeyLogin):
            return key_login(login.key.strip(), self.config.place_of(name))
        if login or name == LOCAL:
            return login
        provider = provider_named(name)
        if (place := provider.key_variable_in_use) and place != SERVER_KEY_VARIABLE:
            return key_login(variable(place), place)
        return None if provider.needs_key else AmbientLogin()

    def _stored_secrets(self) -> list[str]:
        entries = (*self.config.providers.values(), *map(msgspec.structs.asdict, self._tokens.unsaved.values()))
        stored = (entry.get(field) for entry in entries for field in _SECRET_FIELDS)
        return [value.strip() for value in stored if isinstance(value, str)]


def _secret_variables(provider: Provider) -> tuple[str, ...]:
    return *provider.key_variables, *(provider.cloud.secrets if provider.cloud else ())


def _missing(provider: Provider) -> LoginAdvice | str:
    if provider.name == LOCAL:
        return LoginAdvice("No local server is set. ", ", pass --base-url URL, or write the model as provider/id.")
    if provider.name not in PROVIDERS and provider.name not in (names := provider_names()):
        return no_such_provider(provider.name, names)
    problem, variables = f"Not logged in to {provider.name}. ", " or ".join(provider.key_variables)
    return LoginAdvice(problem, f", or set {variables}.") if provider.name in OFFERED else f"{problem}Set {variables}."
