"""Reads the `/models` list of OpenRouter, llama.cpp, vLLM and their like."""

from typing import Any

import msgspec
from msgspec import Struct, field

from pycoded.models.model import USUAL_EFFORTS, Model, ModelInfo, Prices


class _Pricing(Struct):
    prompt: float = -1  # OpenRouter's own mark for a price that varies
    completion: float = -1
    internal_reasoning: float | None = None
    input_cache_read: float | None = None
    input_cache_write: float | None = None


class _Architecture(Struct):
    input_modalities: list[str] = []
    output_modalities: list[str] = field(default_factory=lambda: ["text"])


class _Meta(Struct):
    n_ctx: int | None = None


class _ListedModel(Struct):
    id: str
    created: float | None = None
    context_length: int | None = None
    max_model_len: int | None = None
    meta: _Meta | None = None
    pricing: _Pricing | None = None
    architecture: _Architecture | None = None
    supported_parameters: list[str] | None = None


class _Props(Struct):
    chat_template_caps: dict[str, Any] = {}
    modalities: dict[str, Any] = {}


def read_listing(provider: str, entries: list[Any]) -> list[ModelInfo]:
    rows = [_row(entry) for entry in entries if isinstance(entry, dict) and isinstance(entry.get("id"), str)]
    return [_info(provider, row) for row in rows if "text" in (row.architecture or _Architecture()).output_modalities]


def with_props(info: ModelInfo, answer: Any) -> ModelInfo:
    """Add what llama.cpp says at `/props`."""
    try:
        props = msgspec.convert(answer, _Props)
    except msgspec.ValidationError:
        return info
    ignores_tools = props.chat_template_caps.get("supports_tools") is False
    return msgspec.structs.replace(info, ignores_tools=ignores_tools, takes_images=bool(props.modalities.get("vision")))


def _row(entry: dict[str, Any]) -> _ListedModel:
    try:
        return msgspec.convert(entry, _ListedModel, strict=False)
    except msgspec.ValidationError:
        return _ListedModel(entry["id"])  # the model can be used without its details


def _info(provider: str, row: _ListedModel) -> ModelInfo:
    return ModelInfo(
        Model(provider, row.id),
        window=(row.meta and row.meta.n_ctx) or row.max_model_len or row.context_length,
        prices=_prices(row.pricing or _Pricing()),
        efforts=USUAL_EFFORTS if "reasoning" in (row.supported_parameters or ()) else (),
        takes_images="image" in (row.architecture or _Architecture()).input_modalities,
        created=row.created,
    )


def _prices(pricing: _Pricing) -> Prices | None:
    if pricing.prompt < 0 or pricing.completion < 0:
        return None
    thinking = pricing.internal_reasoning or None  # zero means that it is billed as output
    return Prices(pricing.prompt, pricing.completion, thinking, pricing.input_cache_read, pricing.input_cache_write)
