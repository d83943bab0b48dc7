"""Looks a model up among those that a provider lists."""

from collections.abc import Iterable

from pycoded.models.model import OPENROUTER, Model, ModelInfo


def find(infos: Iterable[ModelInfo], model: Model) -> ModelInfo | None:
    """The model's row. An OpenRouter variant such as `:nitro` shares its base's row; `:free` never does."""
    rows = {info.model: info for info in infos}
    base, *variants = model.id.split(":")
    if model in rows or model.provider != OPENROUTER:
        return rows.get(model)
    return rows.get(Model(OPENROUTER, f"{base}:free" if "free" in variants else base))
