"""What a provider says went wrong, as one of our errors, and the one rule for trying again."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pycoded.auth.providers import is_sendable
from pycoded.errors import (
    ContextOverflowError,
    LoginError,
    MediaRefusedError,
    ProviderError,
    ReplayRefusedError,
    TransientError,
    UnreachableError,
)
from pycoded.masking import encodable, mask
from pycoded.messages import Json

T = TypeVar("T")
LONGEST_DETAIL = 1000
TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504, 520, 522, 524, 529}
_BAD_KEY = re.compile(r"invalid_api_key|authentication_error|API key not valid")
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length"
    r"|exceeds? (the )?(available |model's )?context|input token count.*exceeds"
    r"|maximum (model|prompt) length|exceeded model token limit|greater than the context length",
    re.IGNORECASE,
)
_REPLAY = re.compile(
    r"thinking|signature|encrypted.content|reasoning[_ ](content|details|item)|type 'reasoning'"
    r"|bound to a different conversation",
    re.IGNORECASE,
)
_MEDIA = re.compile(
    r"image|(?<![a-z])(pdf|document|vision)(?![a-z])|media.type|mime.?type|multimodal|inline.?data|file.(data|input|content)"
    r"|(invalid|unsupported|uploaded|parse( the)?) file|variant `file`",
    re.IGNORECASE,
)
_NO_ROUTE = re.compile(r"No endpoints found that (can handle|support)")  # OpenRouter
_DELAY = re.compile(r"(?:try again|retry) in (\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE)
# OpenAI keeps reasoning summaries from some organisations and some models, but answers without them.
NO_SUMMARIES = re.compile(r"verified to generate reasoning summaries|'reasoning\.summary' is not supported")
_FINAL_CODE = re.compile(r"invalid_|_policy|not_found_error|permission_error")
DELAYS = (2, 4)
LONGEST_DELAY = 30
ADVICE = "Wait a moment and send it again, or check the server and your quota."


@dataclass(frozen=True)
class Endpoint:
    """The server that was asked. It words the errors of a request, with the key masked."""

    name: str
    key: str | None = field(default=None, repr=False)
    model: str | None = None

    def failure(self, status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderError:
        """Classify an error body. `status` is None for one that came inside a successful response."""
        error = error_object(body)
        if status is None and isinstance(error.get("code"), int):
            status = error["code"]
        detail = self._describe(status, error, headers)
        if status == 401 or _BAD_KEY.search(detail):
            problem = "rejected the API key" if self.key else "needs an API key"
            return ProviderError(f"{self.name} {problem}: {detail}\nUse /login to set one.")
        if status == 402 or _NO_CREDIT.search(detail):
            return ProviderError(f"{self.name} reports no credit left: {detail}\nCheck your plan and billing.")
        if status != 429 and _OVERFLOW.search(detail):
            return ContextOverflowError(f"The conversation is too long for the model: {detail}")
        if status in TRANSIENT_STATUSES or (status is None and not _FINAL_CODE.search(detail)):
            problem = "is rate limiting requests" if status == 429 else "failed"
            return TransientError(f"{self.name} {problem}: {detail}", _retry_after(headers, detail))
        if _NO_ROUTE.search(detail):
            advice = "No provider of this model takes all that was sent: tools, an effort or an output limit."
            return ProviderError(f"{self.name} refused the request: {detail}\n{advice} Choose another model.")
        return _kind_of_refusal(status, error)(f"{self.name} refused the request: {detail}")

    def unreachable(self, cause: object) -> ProviderError:
        problem = f"Cannot reach {self.name}: {self._clean(cause)}"
        if "CERTIFICATE_VERIFY_FAILED" in problem:
            return ProviderError(f"{problem}\nIf a private authority signed it, set SSL_CERT_FILE to its certificate.")
        return UnreachableError(problem)

    def cut_off(self) -> TransientError:
        return TransientError(f"The connection to {self.name} closed before the reply was complete.")

    def unreadable(self, cause: ValueError) -> TransientError:
        return TransientError(f"{self.name} sent a part of the reply that cannot be read: {cause}")

    def silent(self, seconds: float) -> TransientError:
        return TransientError(f"{self.name} sent nothing for {seconds:g} s.")

    def _describe(self, status: int | None, error: Json, headers: Mapping[str, str]) -> str:
        metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
        facts = {
            "status": status,
            "code": error.get("code") if str(error.get("code")) != str(status) else None,
            "type": error.get("type") or error.get("status") or metadata.get("error_type"),
            "model": self.model,
            "provider": metadata.get("provider_name") or error.get("provider"),
            "upstream": metadata.get("raw"),
            "request id": headers.get("x-request-id") or headers.get("request-id") or error.get("request_id"),
        }
        listed = ", ".join(f"{name} {self._clean(fact)}" for name, fact in facts.items() if fact)
        message = self._clean(error.get("message") or error.get("detail") or "no details given")
        return f"{message} ({listed})" if listed else message

    def _clean(self, value: object) -> str:
        return encodable(mask(str(value), [self.key or ""]).strip()[:LONGEST_DETAIL])


def _kind_of_refusal(status: int | None, error: Json) -> type[ProviderError]:
    said = str([error.get(name) for name in ("message", "detail", "code", "param", "metadata")])
    if _REPLAY.search(said):
        return ReplayRefusedError
    return MediaRefusedError if _MEDIA.search(said) else ProviderError


def checked_key(key: str) -> str:
    """The key, if it can go in a header."""
    if not is_sendable(key.strip()):
        raise LoginError("The API key has characters that no key has. Use /login to enter it again.")
    return key.strip()


def error_object(body: Any) -> Json:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    error = body.get("error") or body
    outer = {"provider": body.get("provider"), "request_id": body.get("request_id") or body.get("id")}
    return outer | (error if isinstance(error, dict) else {"message": error})


def _retry_after(headers: Mapping[str, str], detail: str) -> float | None:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    with suppress(ValueError, OverflowError):  # a year that no calendar has
        from email.utils import mktime_tz, parsedate_tz  # slow to load, and only a failure needs it

        if date := parsedate_tz(value):
            return max(0, mktime_tz(date) - time.time())
    delay = _DELAY.search(detail)  # Gemini sends no header, and an error inside a stream has none
    return float(delay[1]) / (1000 if delay[2].lower() == "ms" else 1) if delay else None


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    on_retry: Callable[[int, int, float, str], None],
    delays: Sequence[float] = DELAYS,
) -> T:
    """Make the attempt again after each transient failure.

    `on_retry(retry, retries, delay, reason)` is called before each wait: with 1 of 2, then 2 of 2.
    """
    retries = 0
    while True:
        try:
            return await attempt()
        except TransientError as error:
            if retries == len(delays):
                raise ProviderError(f"{error}\nGave up after {retries + 1} tries. {ADVICE}") from error
            delay = delays[retries] if error.retry_after is None else min(error.retry_after, LONGEST_DELAY)
            retries += 1
            on_retry(retries, len(delays), delay, str(error))
        await asyncio.sleep(delay)
