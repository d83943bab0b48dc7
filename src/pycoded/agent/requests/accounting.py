"""Tokens and cost, as providers report them."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from pycoded.agent.conversation import Spent
from pycoded.daemon_threads import in_daemon_thread
from pycoded.messages import Message, Usage
from pycoded.models.model import LOCAL, Model, ModelInfo, Prices
from pycoded.models.table import described


class Spend(Struct):
    """What one model has used, either on a subscription or at its prices.

    A request's size decides its prices, so requests are summed only within a tier.
    """

    model: Model
    is_subscription: bool
    prices: Prices | None = None
    usage: Usage = field(default_factory=Usage)  # all of it
    billed: Usage = field(default_factory=Usage)  # the requests whose cost the provider stated
    by_tier: dict[int, Usage] = field(default_factory=dict)  # the rest, by the tier's threshold; 0 is the first's
    unpriced: list[Usage] = field(default_factory=list)  # those that wait for the prices

    def add(self, usage: Usage) -> None:
        self.usage += usage
        if self.is_subscription:
            return
        if usage.billed is None:
            self.unpriced.append(usage)
        else:
            self.billed += usage

    def settle(self, prices: Prices | None) -> None:
        """A price, once known, outlives the login that it came with."""
        if self.is_subscription or not (prices := self.prices or prices):
            return
        self.prices = prices
        for usage in self.unpriced:
            above = max((tier.above for tier in prices.tiers if usage.prompt_tokens > tier.above), default=0)
            self.by_tier[above] = self.by_tier.get(above, Usage()) + usage
        self.unpriced = []

    def tiers(self) -> list[tuple[int, Usage, Prices]]:
        """Each tier that was used: its threshold, its requests' sum and its prices."""
        prices = self.prices
        return [(above, used, prices.at(above + 1)) for above, used in sorted(self.by_tier.items())] if prices else []

    @property
    def cost(self) -> float | None:
        costs = [prices.flat_cost(used) for _, used, prices in self.tiers()]
        return sum(costs, self.billed.billed or 0) if costs else self.billed.billed


class Counted(Struct, frozen=True):
    """The provider's count of the latest request. It holds for as long as the conversation keeps this list."""

    messages: Sequence[Message]
    length: int  # how many of them the request had
    usage: Usage


class Accounting:
    """The agent's thread records, and any thread may read."""

    def __init__(self, infos: Mapping[Model, ModelInfo]) -> None:
        """`infos` may fill later, as prices load in the background, and changes with the login."""
        self._infos = infos
        self._spends: dict[tuple[Model, bool], Spend] = {}
        self._lock = threading.RLock()
        self.context_tokens = 0  # the latest request's whole prompt and reply
        self.counted: Counted | None = None

    def note_count(self, messages: Sequence[Message], usage: Usage) -> None:
        self.context_tokens, self.counted = usage.total, Counted(messages, len(messages), usage)

    def record(self, model: Model, usage: Usage) -> Spent:
        self._add(spent := Spent(model, self._info(model).is_subscription, usage))
        return spent

    def restart(self, earlier: Iterable[Spent] = ()) -> None:
        with self._lock:
            self._spends = {}
            for spent in earlier:
                self._add(spent)

    async def price_earlier_models(self, current: Model) -> None:
        """A resumed conversation may have used models that no list is loaded for. The table prices those."""
        for spend in list(self._spends.values()):
            model = spend.model
            is_looked_up = model == current and not self._info(model).is_subscription
            if spend.unpriced and model.provider != LOCAL and not is_looked_up:
                info = await in_daemon_thread(partial(described, model))
                with self._lock:
                    spend.settle(self._info(model).prices or info.prices)

    def spends(self) -> list[Spend]:
        """Copies, in order of first use."""
        with self._lock:
            for spend in self._spends.values():
                spend.settle(self._info(spend.model).prices)
            return [replace(spend, by_tier=dict(spend.by_tier)) for spend in self._spends.values()]

    @property
    def total(self) -> Usage:
        with self._lock:
            return sum((spend.usage for spend in self._spends.values()), Usage())

    def cost(self, current: Model) -> float | None:
        """None when no model has a price."""
        if not (spends := self.spends()):
            return 0.0 if self._info(current).prices else None
        costs = [cost for spend in spends if (cost := spend.cost) is not None]
        return sum(costs) if costs else None

    @property
    def is_cost_partial(self) -> bool:
        """Whether something was used that may be billed, and that `cost` leaves out."""
        return any(not it.is_subscription and (it.unpriced or it.usage.uncounted) for it in self.spends())

    def context_percent(self, window: int | None) -> int | None:
        return min(100, round(100 * self.context_tokens / window)) if window else None

    def _add(self, spent: Spent) -> None:
        key = (spent.model, spent.is_subscription)
        with self._lock:
            spend = self._spends.setdefault(key, Spend(*key))
            spend.add(spent.usage)
            spend.settle(self._info(spent.model).prices)

    def _info(self, model: Model) -> ModelInfo:
        return self._infos.get(model) or ModelInfo(model)
