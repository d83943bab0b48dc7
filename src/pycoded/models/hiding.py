"""Which models the selector leaves out unless it is asked for all."""

import re
import time
from collections.abc import Sequence

from pycoded.models.model import LOCAL, Model, ModelInfo

OLDEST_DAYS = 540
_RETIRED = re.compile(
    r"(gpt-4|ada)$|gpt-3\.5-turbo|gpt-4-\d{4}|gpt-4-turbo|text-davinci|davinci|babbage|curie"
    r"|claude-instant|claude-2|claude-3-haiku-2024|o1-preview|o1-mini",
    re.IGNORECASE,
)
_DATE = re.compile(r"[-_]?20\d\d[-_]?\d\d[-_]?\d\d")


def current_models(infos: Sequence[ModelInfo]) -> list[ModelInfo]:
    """A plan's own list and a local server's are never thinned."""
    listed, oldest = {info.model for info in infos}, time.time() - OLDEST_DAYS * 24 * 3600

    def is_outdated(info: ModelInfo) -> bool:
        model = info.model
        family = _DATE.sub("", model.id)
        return bool(
            info.is_deprecated
            or _RETIRED.match(model.id.rpartition("/")[2])
            or (info.created and info.created < oldest and "latest" not in model.id)
            or (family != model.id and Model(model.provider, f"{family}-latest") in listed)
        )

    return [info for info in infos if info.is_subscription or info.model.provider == LOCAL or not is_outdated(info)]
