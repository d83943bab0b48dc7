"""Which model to use on a provider, or for a headless run, when the user has not said in full."""

from pycoded.auth.manager import AuthManager
from pycoded.bridges.factory import BridgeFactory
from pycoded.errors import LoginError, ProviderError, PycodedError
from pycoded.models.model import Model
from pycoded.models.providers import LOCAL, OPENROUTER, PROVIDERS, provider_named, variable

LISTED_MODELS = 5


def default_model(provider: str) -> Model | None:
    return Model(provider, name) if (name := provider_named(provider).default_model) else None


async def candidates(auth: AuthManager, provider: str) -> list[Model]:
    """The provider's default alone, or else all its models for the user to pick from. Never empty."""
    if default := default_model(provider):
        return [default]
    if models := sorted(info.model for info in await BridgeFactory(auth).models(provider)):
        return models
    raise ProviderError(f"The {provider} server lists no models. Load one, or name it with --model.")


def stored_model(auth: AuthManager) -> Model | None:
    return Model.parse(auth.config.model) if auth.config.model else None


def stand_in_notice(auth: AuthManager, model: Model) -> str | None:
    """What to say if the user named no model, and this one is not the stored one."""
    if (stored := stored_model(auth)) in (None, model):
        return None
    return f"There is no login for {stored}, so {model} is in use. {auth.how_to_log_in}, or pick another with /model."


async def unattended_model(
    auth: AuthManager, provider: str | None, name: str | None, *, has_server: bool, is_run: bool = True
) -> Model:
    """With nobody to ask. Only `pycoded run` has --provider, and takes OpenRouter if its key is set."""
    provider, name = (provider or "").strip().lower(), (name or "").strip()
    if has_server and provider not in ("", LOCAL):
        raise PycodedError(f"--base-url names a server of your own, so it cannot go with --provider {provider}.")
    if has_server:
        provider = LOCAL
    elif is_run and not provider and PROVIDERS[OPENROUTER].key_variable_in_use and (not name or name.count("/") == 1):
        provider = OPENROUTER
    if provider == OPENROUTER:
        model = Model(provider, name or variable("OPENROUTER_MODEL") or PROVIDERS[provider].default_model)
    elif name:
        model = Model(provider, name) if provider else Model.parse(name)
    else:
        model = await _usual_model(auth, provider, may_be_stored=not has_server)
    try:
        auth.login(model.provider)
    except LoginError as error:
        may_be_openrouter = is_run and not provider and "/" in name
        hint = "\nFor a model on OpenRouter, pass --provider openrouter." if may_be_openrouter else ""
        raise LoginError(error.advising(auth.how_to_log_in) + hint) from None
    return model


async def _usual_model(auth: AuthManager, provider: str, *, may_be_stored: bool) -> Model:
    stored = stored_model(auth) if may_be_stored else None
    if stored and provider in ("", stored.provider) and auth.has_login(stored.provider):
        return stored
    if not provider and not auth.providers():
        raise LoginError(f"There is no login. {auth.how_to_log_in}, set OPENROUTER_API_KEY, or pass --base-url URL.")
    first, *others = await candidates(auth, provider or auth.providers()[0])
    if others:
        examples = ", ".join(model.id for model in [first, *others][:LISTED_MODELS])
        raise PycodedError(f"{first.provider} has {len(others) + 1} models. Name one with --model, such as {examples}.")
    return first
