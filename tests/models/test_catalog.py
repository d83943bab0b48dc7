import pytest

from pycoded.models.listing import read_listing
from pycoded.models.model import Model, ModelInfo, find
from pycoded.models.providers import PROVIDERS
from pycoded.models.table import table_models

LISTED = [ModelInfo(Model.parse(name)) for name in ("openrouter/v/a", "openrouter/v/a:free", "openrouter/v/b", "qwen")]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("openrouter/v/a", "v/a"),
        ("openrouter/v/a:free", "v/a:free"),
        ("openrouter/v/a:nitro", "v/a"),
        ("openrouter/v/a:free:nitro", "v/a:free"),
        ("openrouter/v/b:free", None),
        ("qwen:7b", None),
    ],
)
def test_only_openrouter_routing_variants_share_a_row(name, row):
    info = find(LISTED, Model.parse(name))
    assert (info and info.model.id) == row


def test_windows_come_from_each_kind_of_server():
    entries = [
        {"id": "llama.cpp", "meta": {"n_ctx": 2048, "n_ctx_train": 8192}},
        {"id": "vllm", "max_model_len": 4096},
        {"id": "ollama"},
        {"id": "odd", "meta": "none"},
        {"name": "no id"},
        None,
    ]
    windows = {info.model.id: info.window for info in read_listing("local", entries)}
    assert windows == {"llama.cpp": 2048, "vllm": 4096, "ollama": None, "odd": None}


def test_openrouter_rows_say_what_a_model_takes_and_leave_a_varying_price_unknown():
    entries = [
        {"id": "auto", "created": 5, "pricing": {"prompt": "-1"}, "architecture": {"input_modalities": ["image"]}},
        {"id": "painter", "architecture": {"output_modalities": ["image"]}},
    ]
    assert read_listing("openrouter", entries) == [ModelInfo(Model("openrouter", "auto"), takes_images=True, created=5)]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_table_knows_the_default_models(provider):
    info = find(table_models(provider), Model(provider, PROVIDERS[provider].default_model))
    assert 0 < info.prices.cache_read < info.prices.input < info.prices.output
    assert info.takes_images and "high" in info.efforts


def test_the_table_gives_only_the_providers_chat_models():
    ids = {info.model.id for info in table_models("openai")}
    assert not {name for name in ids if "embedding" in name or "claude" in name or name == "sample_spec"}
    assert table_models("no-such-provider") == ()
