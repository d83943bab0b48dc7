"""The errors that only ChatGPT's backend gives."""

import math
import re
import time
from collections.abc import Mapping
from typing import Any

from pycoded.bridges.failures import Endpoint, error_object
from pycoded.errors import ProviderError
from pycoded.messages import Json

LONGEST_WAIT = 366 * 24 * 3600  # seconds; a later reset is taken for a fault in the answer
_UNSUPPORTED_MODEL = re.compile(r"not supported when using Codex|requires a newer version of Codex|Model not found")
_OTHER_WAYS = "/model and /login offer other providers."


class TokenRejectedError(ProviderError):
    """The access token has expired or was revoked."""


class UnsupportedModelError(ProviderError):
    """The account cannot use this model."""


class CodexEndpoint(Endpoint):
    def failure(self, status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderError:
        error = error_object(body)
        kinds, detail = (error.get("type"), error.get("code")), self._describe(status, error, headers)
        if status == 401:
            return TokenRejectedError(f"ChatGPT rejected the sign-in: {detail}\nUse /login to sign in again.")
        if "usage_limit_reached" in kinds:
            plan = f" {self._clean(error['plan_type'])}" if error.get("plan_type") else ""
            when = _reset_time(error, headers)
            return ProviderError(f"Your ChatGPT{plan} plan has reached its usage limit.{when} {_OTHER_WAYS}")
        if "usage_not_included" in kinds:
            return ProviderError(f"Your ChatGPT plan does not include Codex: {detail}\n{_OTHER_WAYS}")
        if _UNSUPPORTED_MODEL.search(detail):
            return UnsupportedModelError(f"ChatGPT refused the model: {detail}")
        return super().failure(status, body, headers)


def _reset_time(error: Json, headers: Mapping[str, str]) -> str:
    """A sentence on when the limit ends, or nothing if the backend does not say."""
    spent_windows = [
        _number(headers.get(f"x-codex-{window}-reset-at"))
        for window in ("primary", "secondary")
        if _number(headers.get(f"x-codex-{window}-used-percent")) >= 100
    ]
    moment = _number(error.get("resets_at")) or max(spent_windows, default=0)
    if not 0 < (wait := moment - time.time()) < LONGEST_WAIT:
        return ""
    hours, minutes = divmod(math.ceil(wait / 60), 60)
    parts = zip((*divmod(hours, 24), minutes), ("d", "h", "min"), strict=True)
    span = " ".join(f"{count} {unit}" for count, unit in parts if count)
    return f" It resets in {span}, at {time.strftime('%H:%M on %Y-%m-%d', time.localtime(moment))}."


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return 0
