"""Which model to use on a provider when the user has named none, for start-up and the login commands alike."""

from pycoded.auth.manager import AuthManager
from pycoded.bridges.factory import BridgeFactory
from pycoded.errors import ProviderError
from pycoded.models.model import DEFAULT_MODELS, Model


def default_model(provider: str) -> Model | None:
    return Model(provider, DEFAULT_MODELS[provider]) if provider in DEFAULT_MODELS else None


async def candidates(auth: AuthManager, provider: str) -> list[Model]:
    """The provider's default alone, or else all its models for the user to pick from. Never empty."""
    if default := default_model(provider):
        return [default]
    if models := sorted(info.model for info in await BridgeFactory(auth).models(provider)):
        return models
    raise ProviderError(f"The {provider} server lists no models. Load one, or name it with --model.")
