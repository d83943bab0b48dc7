"""What a provider says went wrong, as one of our errors, and the one rule for trying again."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct

from pycoded.auth.providers import is_sendable
from pycoded.errors import (
    ContextOverflowError,
    LoginAdvice,
    LoginError,
    LoginRejectedError,
    LowCreditError,
    MediaRefusedError,
    ModelGoneError,
    ProviderError,
    ReplayRefusedError,
    TransientError,
)
from pycoded.messages import Json
from pycoded.patterns import regex
from pycoded.text.masking import encodable, mask

T = TypeVar("T")
LONGEST_DETAIL = 1000
BUSY_STATUSES = {408, 409, 429, *range(500, 600)}
_BAD_KEY = regex(r"invalid_api_key|authentication_error|API key not valid")
_NO_CREDIT = regex(
    r"insufficient_quota|credit balance is too low|credit_balance_exhausted|spend_limit_(exceeded|reached)"
    r"|organization_usage_limit_exceeded"
)
_AFFORDABLE = regex(r"can only afford (\d[\d,]{0,11})")  # OpenRouter
_BUSY = regex(r"overload|rate.limit|capacity|unavailable|slow.down|server_error|api_error", re.IGNORECASE)
_OVERFLOW = regex(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length"
    r"|exceeds? (the )?(available |model's )?context|input token count.*exceeds"
    r"|maximum (model|prompt) length|exceeded model token limit|(greater|longer) than the (model's )?context length"
    r"|prompt too long|input is too long|reduce the length of the messages|context.(length|window).exceed"
    r"|exceeds the maximum allowed (input )?length|token count of \d+ exceeds|range of input length should be"
    r"|configured context size|larger than the max context|prompt exceeds max length|request_too_large",
    re.IGNORECASE,
)
_REPLAY = regex(
    r"thinking|signature|encrypted.content|reasoning[_ ](content|details|item)|type 'reasoning'"
    r"|bound to a different conversation|srvtoolu_|encrypted.index|type 'web_search_call'|\bws_\w",
    re.IGNORECASE,
)
_MEDIA = regex(
    r"image|(?<![a-z])(pdf|document|vision)(?![a-z])|media.type|mime.?type|multimodal|inline.?data|file.(data|input|content)"
    r"|(invalid|unsupported|uploaded|parse( the)?) file|variant `file`",
    re.IGNORECASE,
)
# Local servers give these with status 500.
_UNREADABLE_IMAGE = regex(r"image input is not supported|(decode|load|process) image|invalid image", re.IGNORECASE)
_NO_MODEL = regex(
    r"No endpoints found for|not a valid model ID|model_not_found|^model: |models?\b.{1,100}(not found|does not exist)",
    re.IGNORECASE,
)
_NO_ROUTE = regex(r"No endpoints found that (can handle|support)")  # OpenRouter
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SPAN = r"(\d+(?:\.\d+)?) ?(ms|s|m(?!il)|h)"
_DELAY = regex(rf"(?:try again|retry) (?:in|after) ((?:{_SPAN})+)", re.IGNORECASE)
# OpenAI keeps reasoning summaries from some organisations and some models, but answers without them.
NO_SUMMARIES = regex(r"verified to generate reasoning summaries|'reasoning\.summary' is not supported")
_FINAL_CODE = regex(r"invalid_|_policy|not_found_error|permission_error")
DELAYS = (2, 4, 8, 16, 30, 30, 30, 30)  # while the provider says that it is busy
FEW_RETRIES = 2  # for a server that is not there, and for a broken reply, which is billed each time
JITTER = 0.25  # the share of a delay that may be taken off, so that clients do not come back together
LONGEST_DELAY = 600
ADVICE = "Wait a moment and send it again, or check the server and your quota."


class Endpoint(Struct, frozen=True):
    """The server that was asked. It words the errors of a request, with the key masked."""

    name: str
    key: str | None = None
    model: str | None = None

    __repr__ = object.__repr__  # which shows no key

    def failure(self, status: int | None, body: Any, headers: Mapping[str, str]) -> ProviderError:
        """Classify an error body. `status` is None for one that came inside a successful response."""
        error = error_object(body)
        if status is None and isinstance(error.get("code"), int):
            status = error["code"]
        detail = self._describe(status, error, headers)
        if status == 401 or _BAD_KEY.search(detail):
            problem = "rejected the API key" if self.key else "needs an API key"
            return LoginRejectedError(LoginAdvice(f"{self.name} {problem}: {detail}\n", " to set one."))
        if status == 402 or _NO_CREDIT.search(f"{detail} {error.get('details')}"):
            problem = f"{self.name} reports no credit left: {detail}\nCheck your plan and billing."
            affordable = _AFFORDABLE.search(detail)
            return (
                LowCreditError(problem, int(affordable[1].replace(",", ""))) if affordable else ProviderError(problem)
            )
        if status == 413 or (status != 429 and _OVERFLOW.search(detail)):
            return ContextOverflowError(f"The conversation is too long for the model: {detail}")
        if _is_worth_retrying(status, detail, headers):
            problem = "is rate limiting requests" if status == 429 else "failed"
            is_busy = status is not None or bool(_BUSY.search(detail))
            return TransientError(f"{self.name} {problem}: {detail}", _retry_after(headers, detail), is_busy=is_busy)
        return _refusal(f"{self.name} refused the request: {detail}", status, error)

    def unreachable(self, cause: object) -> ProviderError:
        problem = f"Cannot reach {self.name}: {self._clean(cause)}"
        if "CERTIFICATE_VERIFY_FAILED" in problem:
            return ProviderError(f"{problem}\nIf a private authority signed it, set SSL_CERT_FILE to its certificate.")
        return TransientError(problem)

    def cut_off(self) -> TransientError:
        return TransientError(f"The connection to {self.name} closed before the reply was complete.")

    def unreadable(self, cause: Exception) -> TransientError:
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


def _is_worth_retrying(status: int | None, detail: str, headers: Mapping[str, str]) -> bool:
    if status is None:
        return not _FINAL_CODE.search(detail)
    if (verdict := headers.get("x-should-retry")) in ("true", "false"):
        return verdict == "true"
    return status in BUSY_STATUSES and not _UNREADABLE_IMAGE.search(detail)


def _refusal(problem: str, status: int | None, error: Json) -> ProviderError:
    """Judged by the provider's words alone, since a model's name may have "thinking" or "image" in it."""
    said = " ".join(str(error[name]) for name in ("message", "detail", "code", "param", "metadata") if error.get(name))
    if status in (400, 404) and _NO_MODEL.search(said):
        return ModelGoneError(f"{problem}\nChoose another model with /model, or pass --model ID.")
    if _NO_ROUTE.search(said) and not _MEDIA.search(said):
        advice = "No provider of this model takes all that was sent: tools, an effort or an output limit."
        return ProviderError(f"{problem}\n{advice} Choose another model.")
    kind = ReplayRefusedError if _REPLAY.search(said) else MediaRefusedError if _MEDIA.search(said) else ProviderError
    refusal = kind(problem)
    refusal.is_bad_request = status in (400, 415, 422)
    return refusal


def checked_key(key: str) -> str:
    """The key, if it can go in a header."""
    if not is_sendable(key.strip()):
        raise LoginError(LoginAdvice("The API key has characters that no key has. ", " to enter it again."))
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
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):  # a year that no calendar has
        from email.utils import mktime_tz, parsedate_tz  # slow to load, and only a failure needs it

        if (date := parsedate_tz(value)) and (seconds := round(mktime_tz(date) - time.time())) > 0:
            return seconds
    delay = _DELAY.search(detail)  # Gemini sends no header, and an error inside a stream has none
    parts = re.findall(_SPAN, delay[1].lower()) if delay else []
    return sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    on_retry: Callable[[int, int, float, str], None],
    delays: Sequence[float] = DELAYS,
    *,
    deadline: float | None = None,
) -> T:
    """Make the attempt again after each transient failure, unless the wait would pass `deadline` on the loop's clock.

    `on_retry(retry, retries, delay, reason)` is called before each wait. A busy provider has a count of its own.
    """
    retried = {True: 0, False: 0}
    while True:
        try:
            return await attempt()
        except TransientError as error:
            done, most = retried[error.is_busy], len(delays) if error.is_busy else FEW_RETRIES
            if done == most:
                raise ProviderError(f"{error}\nGave up after {sum(retried.values()) + 1} tries. {ADVICE}") from error
            delay = _delay(error.retry_after, delays[done], done)
            if delay > LONGEST_DELAY:
                raise ProviderError(
                    f"{error}\nIt asks for a wait of {delay / 60:,.0f} minutes. Try again then."
                ) from error
            if deadline is not None and asyncio.get_running_loop().time() + delay >= deadline:
                late = f"By the next try, in {delay:g} s, the request would have timed out."
                raise ProviderError(f"{error}\n{late} Raise --request-timeout to wait for it.") from error
            retried[error.is_busy] += 1
            on_retry(done + 1, most, delay, str(error))
        await asyncio.sleep(delay)


def _delay(asked: float | None, usual: float, done: int) -> float:
    """A short wait that is asked for again and again must not use up the tries within seconds."""
    usual = round(usual * (1 - JITTER * random.random()), 1)
    if asked is None:
        return usual
    return max(asked, usual) if asked and done >= FEW_RETRIES else asked
