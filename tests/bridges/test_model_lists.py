import pytest

from pycoded.errors import ProviderError
from pycoded.models.model import Prices, find


@pytest.mark.parametrize("route", ["local", "openrouter", "openai-responses", "anthropic", "gemini", "codex"])
async def test_the_model_in_use_is_listed_with_its_window(client):
    assert find(await client.models(), client.model).window >= 200_000


@pytest.mark.parametrize("route", ["openrouter"])
async def test_openrouter_gives_prices_and_efforts(client):
    info = find(await client.models(), client.model)
    assert info.prices == Prices(2e-6, 1e-5, cache_read=2e-7, cache_write=2.5e-6)
    assert "high" in info.efforts


@pytest.mark.parametrize("route", ["local"])
async def test_a_dead_server_is_named(client, server):
    server.stop()
    with pytest.raises(ProviderError, match=server.url):
        await client.models()
