"""Keeps the ChatGPT sign-in fresh. A refresh token works once, so one process at a time may spend it."""

import asyncio
import atexit
import sys
import time
from contextlib import suppress

import msgspec
from msgspec import Struct

from pycoded.auth import issuer
from pycoded.auth.logins import ChatGptLogin, RegisteredLogin, stored_login
from pycoded.errors import ConfigError, LoginAdvice, LoginError, TransientError
from pycoded.models.providers import OPENAI
from pycoded.settings.config import UserConfig

REFRESH_MARGIN = 300.0
_FINAL_CODES = {
    *("invalid_grant", "invalid_client", "invalid_refresh_token"),
    *("refresh_token_expired", "refresh_token_reused", "refresh_token_invalidated"),
}


class ChatGptAccess(Struct, frozen=True):
    access_token: str
    account_id: str | None
    plan: str | None
    is_registered: bool = False  # for the Responses API, and not for the Codex backend

    __repr__ = object.__repr__  # which shows no token


class ChatGptTokens:
    """Refreshes run on a thread, which a cancel does not stop, so a new refresh token is never lost."""

    def __init__(self, config: UserConfig) -> None:
        self._config = config
        # A renewed login that could not be saved yet, keyed by the spent refresh token that is still in the config.
        self.unsaved: dict[str | None, ChatGptLogin] = {}

    async def current(self) -> ChatGptAccess:
        return await asyncio.to_thread(self._current)

    async def after_rejection(self, rejected: ChatGptAccess) -> ChatGptAccess:
        """Credentials to try after a 401: another process's newer ones, or else refreshed ones."""
        return _credentials(await asyncio.to_thread(self._replace, rejected.access_token))

    def _current(self) -> ChatGptAccess:
        if self.unsaved:
            with suppress(ConfigError), self._config.lock("refresh"):
                self._save()
        login = self._latest()
        if _is_due(login):
            try:
                login = self._replace(login.access_token)
            except (TransientError, ConfigError):
                if _seconds_left(login) <= 0:
                    raise
        return _credentials(login)

    def _replace(self, stale_token: str) -> ChatGptLogin:
        with self._config.lock("refresh"):  # not the config's own lock, which must never wait for the network
            self._config.reload()
            spent, login = self._stored().refresh_token, self._latest()
            if login.access_token == stale_token or _is_due(login):
                self.unsaved = {spent: asyncio.run(_refresh(login))}
                try:
                    self._save()
                except ConfigError:  # the next request tries again
                    atexit.unregister(self._save_at_exit)
                    atexit.register(self._save_at_exit)
            return self._latest()

    def _save(self) -> None:
        for spent, renewed in self.unsaved.items():
            self._config.update_provider(OPENAI, msgspec.to_builtins(renewed), expected={"refresh_token": spent})
        self.unsaved = {}

    def _save_at_exit(self) -> None:
        try:
            self._save()
        except ConfigError as error:
            print(f"{error} The renewed ChatGPT sign-in is lost, so sign in again.", file=sys.stderr)

    def _latest(self) -> ChatGptLogin:
        unsaved, login = self.unsaved, self._stored()  # read first, or a save by another thread could hide both
        return unsaved.get(login.refresh_token, login)

    def _stored(self) -> ChatGptLogin:
        login = stored_login(self._config, OPENAI)
        if not isinstance(login, ChatGptLogin):
            raise LoginError(LoginAdvice("Not signed in to ChatGPT. ", "."))
        return login


async def _refresh(login: ChatGptLogin) -> ChatGptLogin:
    if not login.refresh_token:
        raise LoginError(LoginAdvice("The ChatGPT sign-in has expired. ", " to sign in again."))
    request = {"grant_type": "refresh_token", "client_id": issuer.CLIENT_ID, "refresh_token": login.refresh_token}
    if isinstance(login, RegisteredLogin):
        form = request | {"client_id": login.client_id, "resource": issuer.RESOURCE}
        answer = await issuer.post(issuer.REGISTERED_TOKEN_PATH, data=form)
    else:
        answer = await issuer.post(issuer.TOKEN_PATH, json=request)
    if answer.status == 401 or answer.code in _FINAL_CODES:
        raise LoginError(LoginAdvice(f"The ChatGPT sign-in has expired ({answer.reason}). ", " to sign in again."))
    try:
        tokens = answer.read(issuer.IssuedTokens)
    except LoginError as error:
        raise TransientError(f"Cannot refresh the ChatGPT sign-in. {error}") from None
    renewed = msgspec.structs.replace(
        login,
        access_token=tokens.access_token or login.access_token,
        refresh_token=tokens.refresh_token or login.refresh_token,
        expires_at=tokens.expires_at if tokens.access_token else login.expires_at,
    )
    if isinstance(renewed, RegisteredLogin):
        return msgspec.structs.replace(renewed, earliest_refresh_at=tokens.refreshable_at)
    return msgspec.structs.replace(renewed, id_token=tokens.id_token or login.id_token)


def _is_due(login: ChatGptLogin) -> bool:
    earliest = login.earliest_refresh_at if isinstance(login, RegisteredLogin) else None
    return _seconds_left(login) < (0 if earliest and time.time() < earliest.timestamp() else REFRESH_MARGIN)


def _seconds_left(login: ChatGptLogin) -> float:
    ends = (end.timestamp() for end in (issuer.expiry(login.access_token), login.expires_at) if end)
    return min(ends, default=float("inf")) - time.time()


def _credentials(login: ChatGptLogin) -> ChatGptAccess:
    if isinstance(login, RegisteredLogin):  # its client id is good for one account and workspace
        return ChatGptAccess(login.access_token, login.client_id, None, is_registered=True)
    access, identity = (issuer.claims(token).account for token in (login.access_token, login.id_token))
    return ChatGptAccess(
        login.access_token,
        access.chatgpt_account_id or identity.chatgpt_account_id,
        access.chatgpt_plan_type or identity.chatgpt_plan_type,
    )
