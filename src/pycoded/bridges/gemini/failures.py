"""What Gemini's errors and finish reasons mean."""

import re
from collections.abc import Mapping
from typing import Any

from pycoded.bridges.failures import LONGEST_DETAIL, Endpoint, error_object
from pycoded.errors import MediaRefusedError, ProviderError, ReplayRefusedError, TransientError
from pycoded.messages import Json, Stop
from pycoded.text.masking import encodable

CONTINUATION = "CONTINUATION"
_BLOCKS = {
    "SAFETY": "its safety filter",
    "RECITATION": "its filter for text that is recited from a source",
    "LANGUAGE": "its filter for languages that it does not support",
    "BLOCKLIST": "its list of forbidden terms",
    "PROHIBITED_CONTENT": "its filter for prohibited content",
    "SPII": "its filter for sensitive personal data",
    "ESCALATION": "an escalation rule",
    "MODEL_ARMOR": "Model Armor",
    "JAILBREAK": "its filter for attempts to get round its rules",
    "IMAGE_SAFETY": "its safety filter for images",
    "IMAGE_PROHIBITED_CONTENT": "its filter for prohibited images",
    "IMAGE_RECITATION": "its filter for copied images",
}
_FAULTS = {
    "MALFORMED_FUNCTION_CALL": "The model wrote a tool call that Gemini could not read",
    "MALFORMED_RESPONSE": "The model wrote a reply that Gemini could not read",
    "UNEXPECTED_TOOL_CALL": "The model wrote a tool call for a tool that it was not offered",
    "TOO_MANY_TOOL_CALLS": "The model wrote more tool calls than Gemini allows",
    "NO_IMAGE": "The model made no image",
    "IMAGE_OTHER": "Gemini stopped making an image without saying why",
    "OTHER": "Gemini stopped the reply without saying why",
}


class GeminiEndpoint(Endpoint, frozen=True):
    """Reads an error's `details` too."""

    def failure(self, status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderError:
        error = error_object(body)
        details = _objects(error.get("details"))
        quotas = [str(each.get("quotaId")) for detail in details for each in _objects(detail.get("violations"))]
        if any("PerDay" in quota for quota in quotas):  # it comes with a delay of seconds too
            advice = "Wait for the next day's quota, choose another model, or raise the project's tier."
            problem = f"{self.name} reports that the daily quota is used up: {self._describe(status, error, headers)}"
            return ProviderError(f"{problem}\n{advice}")
        if "payload size exceeds" in str(error.get("message")):  # no window holds that much text
            return MediaRefusedError(f"{self.name} refused the request: {self._describe(status, error, headers)}")
        if any(detail.get("reason") == "API_KEY_INVALID" for detail in details):
            error = error | {"code": "invalid_api_key"}
        failure = super().failure(status, {"error": error}, headers)
        for detail in details:
            delay = re.fullmatch(r"(\d+(?:\.\d+)?)s", str(detail.get("retryDelay")))
            if delay and isinstance(failure, TransientError):
                # It is rounded down to whole seconds, so the message's own figure may be the longer one.
                failure.retry_after = max(float(delay[1]), failure.retry_after or 0)
        return failure


def stop_for(reason: str, message: str) -> Stop:
    """Raises if the reply is to be thrown away. A reason that is not known ends it as usual."""
    said = _said(reason, message)
    if reason in _FAULTS:
        raise TransientError(f"{_FAULTS[reason]} {said}")
    if reason == "MISSING_THOUGHT_SIGNATURE":
        raise ReplayRefusedError(f"Gemini misses the signature of an earlier reply {said}")
    if reason == "PUP_LIMITED_DISABLED":
        raise ProviderError(f"Google has limited or disabled this account under its Prohibited Use Policy {said}")
    if reason in _BLOCKS:
        return "refusal"
    return "length" if reason in ("MAX_TOKENS", CONTINUATION) else "done"


def explanation(reason: str, message: str) -> str:
    return f"Gemini stopped it by {_BLOCKS[reason]} {_said(reason, message)}" if reason in _BLOCKS else ""


def blocked_prompt(reason: str) -> ProviderError:
    cause = f"by {_BLOCKS[reason]}" if reason in _BLOCKS else "for a reason that it does not explain"
    problem = f"Gemini blocked the request unanswered, {cause} ({encodable(reason[:40])})."
    if reason.startswith("IMAGE_"):
        return MediaRefusedError(problem)
    advice = "The cause may be a message or a tool's result, and stays in the conversation."
    return ProviderError(f"{problem}\n{advice} Take it back with /rewind, or choose another model.")


def _said(reason: str, message: str) -> str:
    return encodable(f"({reason}). {message}".strip()[:LONGEST_DETAIL])


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
