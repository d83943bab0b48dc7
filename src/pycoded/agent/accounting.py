"""Tokens and cost, as providers report them."""

from collections import defaultdict
from collections.abc import Mapping

from pycoded.messages import Usage
from pycoded.models.model import Model, ModelInfo


class Accounting:
    def __init__(self, infos: Mapping[Model, ModelInfo]) -> None:
        """`infos` may fill later: prices load in the background."""
        self._infos = infos
        self.by_model: defaultdict[Model, Usage] = defaultdict(Usage)
        self.context_tokens = 0  # the latest request's whole prompt and reply

    def record(self, model: Model, usage: Usage) -> None:
        self.by_model[model] += usage
        self.context_tokens = usage.total

    @property
    def total(self) -> Usage:
        return sum(self.by_model.values(), Usage())

    def cost(self, current: Model) -> float | None:
        """None when no model has a price."""
        costs = [
            info.prices.cost(usage)
            for model, usage in (self.by_model or {current: Usage()}).items()
            if (info := self._infos.get(model)) and info.prices
        ]
        return sum(costs) if costs else None

    def context_percent(self, current: Model) -> int | None:
        info = self._infos.get(current)
        return min(100, round(100 * self.context_tokens / info.window)) if info and info.window else None
