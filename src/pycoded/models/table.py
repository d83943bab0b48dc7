"""Reads LiteLLM's table of prices and windows, without the seconds that importing LiteLLM takes."""

from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from pycoded.models.model import USUAL_EFFORTS, Model, ModelInfo, Prices

TABLE_FILE = "model_prices_and_context_window_backup.json"


class _TableRow(msgspec.Struct, gc=False):
    alias_of: str | None = None
    litellm_provider: str | None = None
    mode: str | None = None
    max_input_tokens: int | None = None
    input_cost_per_token: float | None = None
    output_cost_per_token: float | None = None
    output_cost_per_reasoning_token: float | None = None
    cache_read_input_token_cost: float | None = None
    cache_creation_input_token_cost: float | None = None
    deprecation_date: str | None = None
    supports_vision: bool | None = None
    supports_reasoning: bool | None = None
    reasoning_effort_levels: tuple[str, ...] | None = None
    supports_none_reasoning_effort: bool | None = None
    supports_minimal_reasoning_effort: bool | None = None
    supports_low_reasoning_effort: bool | None = None
    supports_xhigh_reasoning_effort: bool | None = None
    supports_max_reasoning_effort: bool | None = None


@cache
def table_models(provider: str) -> tuple[ModelInfo, ...]:
    """The provider's chat models. The rest of the table is not kept."""
    rows = _read_rows()
    infos = {}
    for name, row in rows.items():
        row = rows.get(row.alias_of or name, row)
        if row.litellm_provider == provider and row.mode in ("chat", "responses") and not name.startswith("ft:"):
            model = Model(provider, name.removeprefix(f"{provider}/"))
            infos[model] = _info(model, row)
    return tuple(infos.values())


def _read_rows() -> dict[str, _TableRow]:
    package = find_spec("litellm")
    assert package and package.origin, "litellm is a dependency"
    entries = msgspec.json.decode(Path(package.origin).with_name(TABLE_FILE).read_bytes(), type=dict[str, msgspec.Raw])
    decoder, rows = msgspec.json.Decoder(_TableRow, strict=False), {}
    for name, entry in entries.items():
        try:
            rows[name] = decoder.decode(entry)
        except msgspec.ValidationError:
            continue  # the table documents itself in a row of prose
    return rows


def _info(model: Model, row: _TableRow) -> ModelInfo:
    return ModelInfo(
        model,
        window=row.max_input_tokens,
        prices=_prices(row),
        efforts=_efforts(row),
        takes_images=bool(row.supports_vision),
        is_deprecated=row.deprecation_date is not None and row.deprecation_date <= date.today().isoformat(),
    )


def _prices(row: _TableRow) -> Prices | None:
    if row.input_cost_per_token is None or row.output_cost_per_token is None:
        return None
    return Prices(
        input=row.input_cost_per_token,
        output=row.output_cost_per_token,
        thinking=row.output_cost_per_reasoning_token,
        cache_read=row.cache_read_input_token_cost,
        cache_write=row.cache_creation_input_token_cost,
    )


def _efforts(row: _TableRow) -> tuple[str, ...]:
    if row.reasoning_effort_levels or not row.supports_reasoning:
        return row.reasoning_effort_levels or ()
    stated = {
        effort: getattr(row, f"supports_{effort}_reasoning_effort", None)
        for effort in ("none", "minimal", *USUAL_EFFORTS, "xhigh", "max")
    }
    return tuple(effort for effort, works in stated.items() if (effort in USUAL_EFFORTS if works is None else works))
