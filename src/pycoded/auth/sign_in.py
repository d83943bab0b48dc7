"""The two ways to sign in to ChatGPT. Neither stores anything, so a failure leaves the old login alone."""

import asyncio
import base64
import hashlib
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from pycoded.auth import callback, issuer
from pycoded.auth.logins import ChatGptLogin, HeaderText
from pycoded.browser import open_in_browser
from pycoded.errors import LoginError, TransientError

BROWSER_MINUTES = 2
DEVICE_MINUTES = 15
SHORTEST_POLL = 1.0
_PENDING = (403, 404)
_REFUSALS = {
    "missing_codex_entitlement": "This ChatGPT account has no access to Codex. An API key works without it.",
    "access_denied": "Access was denied in the browser.",
}


class Progress(NamedTuple):
    """What the user should do now."""

    text: str
    link: str = ""


Show = Callable[[Progress], None]


class _DeviceCode(msgspec.Struct):
    device_auth_id: str
    user_code: HeaderText | None = None
    usercode: HeaderText | None = None
    interval: float = 5.0


class _DeviceGrant(msgspec.Struct):
    authorization_code: str
    code_verifier: str


async def in_browser(show: Show) -> ChatGptLogin:
    verifier, state = secrets.token_urlsafe(64), secrets.token_urlsafe(24)
    wrong_state = Progress("Ignored an answer from another sign-in (wrong state). Still waiting for this link.")
    async with callback.listen(state, lambda: show(wrong_state)) as back, _time_limit(BROWSER_MINUTES):
        link = _authorize_url(back.url, verifier, state)
        show(Progress("Sign in in your browser. If it did not open, copy this link into it.", link))
        open_in_browser(link)
        query = await back.query
    if "error" in query or "code" not in query:
        raise LoginError(_refusal(query))
    return await issuer.exchange(query["code"], verifier, back.url)


async def by_device_code(show: Show) -> ChatGptLogin:
    answer = await issuer.post("/api/accounts/deviceauth/usercode", json={"client_id": issuer.CLIENT_ID})
    device = answer.read(_DeviceCode)
    if not (code := device.user_code or device.usercode):
        raise LoginError("OpenAI's answer holds no device code.")
    show(Progress(f"Open this link on any device, and enter the code {code}", f"{issuer.issuer_url()}/codex/device"))
    async with _time_limit(DEVICE_MINUTES):
        grant = await _poll({"device_auth_id": device.device_auth_id, "user_code": code}, device.interval)
    redirect_uri = f"{issuer.issuer_url()}/deviceauth/callback"
    return await issuer.exchange(grant.authorization_code, grant.code_verifier, redirect_uri)


async def _poll(device: dict[str, str], interval: float) -> _DeviceGrant:
    while True:
        await asyncio.sleep(max(SHORTEST_POLL, interval))
        with suppress(TransientError):  # a dropped connection should not cost the user their code
            answer = await issuer.post("/api/accounts/deviceauth/token", json=device)
            if answer.status not in _PENDING:
                return answer.read(_DeviceGrant)


def _authorize_url(redirect_uri: str, verifier: str, state: str) -> str:
    query = {
        "response_type": "code",
        "client_id": issuer.CLIENT_ID,
        "redirect_uri": redirect_uri,
        "scope": "openid profile email offline_access",
        "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"="),
        "code_challenge_method": "S256",
        "state": state,
        "id_token_add_organizations": "true",
        "codex_cli_simplified_flow": "true",
        "originator": "pycoded",
    }
    return f"{issuer.issuer_url()}/oauth/authorize?{urlencode(query)}"


def _refusal(query: dict[str, str]) -> str:
    reason = " ".join(query[name] for name in ("error", "error_description") if name in query) or "no code"
    known = (text for code, text in _REFUSALS.items() if code in reason)
    return next(known, f"The browser came back with {reason[: issuer.LONGEST_REASON]!r}.")


@asynccontextmanager
async def _time_limit(minutes: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(minutes * 60):
            yield
    except TimeoutError:
        raise LoginError(f"The sign-in was not finished within {minutes} minutes.") from None
