"""Tokens and cost, as providers report them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pycoded.agent.conversation import Spent
from pycoded.messages import Usage
from pycoded.models.model import Model, ModelInfo, Prices


@dataclass
class Spend:
    """What one model has used, either on a subscription or at its prices."""

    model: Model
    is_subscription: bool
    usage: Usage = field(default_factory=Usage)
    prices: Prices | None = None


class Accounting:
    def __init__(self, infos: Mapping[Model, ModelInfo]) -> None:
        """`infos` may fill later, as prices load in the background, and changes with the login."""
        self._infos = infos
        self._spends: dict[tuple[Model, bool], Spend] = {}
        self.context_tokens = 0  # the latest request's whole prompt and reply

    def record(self, model: Model, usage: Usage) -> Spent:
        self._add(spent := Spent(model, self._info(model).is_subscription, usage))
        return spent

    def restart(self, earlier: Iterable[Spent] = ()) -> None:
        self._spends = {}
        for spent in earlier:
            self._add(spent)

    def spends(self) -> list[Spend]:
        """In order of first use. A price, once known, outlives the login that it came with."""
        spends = list(self._spends.values())
        for spend in spends:
            if not spend.is_subscription:
                spend.prices = spend.prices or self._info(spend.model).prices
        return spends

    @property
    def total(self) -> Usage:
        return sum((spend.usage for spend in self.spends()), Usage())

    def cost(self, current: Model) -> float | None:
        """None when no model has a price."""
        if not self._spends:
            return 0.0 if self._info(current).prices else None
        costs = [spend.prices.cost(spend.usage) for spend in self.spends() if spend.prices]
        return sum(costs) if costs else None

    def context_percent(self, current: Model) -> int | None:
        window = self._info(current).window
        return min(100, round(100 * self.context_tokens / window)) if window else None

    def _add(self, spent: Spent) -> None:
        key = (spent.model, spent.is_subscription)
        prices = None if spent.is_subscription else self._info(spent.model).prices
        self._spends.setdefault(key, Spend(*key, prices=prices)).usage += spent.usage

    def _info(self, model: Model) -> ModelInfo:
        return self._infos.get(model) or ModelInfo(model)
