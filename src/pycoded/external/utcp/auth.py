"""UTCP's three kinds of `auth`, each as a header."""

import asyncio
import base64
import time

import msgspec

from pycoded.external.utcp.replies import StatusError, post
from pycoded.external.utcp.templates import MAX_TIMEOUT, ApiKey, Auth, Basic, NonEmpty, OAuth2
from pycoded.http_client import parse_url

TOKEN_SECONDS = 300  # for a token that does not say how long it lasts
USED_SHARE = 0.9  # a token is renewed after this share of its life, so it cannot expire during a request


class _Token(msgspec.Struct):
    access_token: NonEmpty
    expires_in: float | None = None


class AuthHeaders:
    """One source's tokens. The caller sets the deadline, by cancelling."""

    def __init__(self) -> None:
        self._tokens: dict[OAuth2, tuple[str, float]] = {}
        self._renewing = asyncio.Lock()

    async def headers(self, auth: Auth | None) -> dict[str, str]:
        match auth:
            case ApiKey(key, name):
                return {name: key}
            case Basic(username, password):
                return {"Authorization": "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()}
            case OAuth2():
                return {"Authorization": f"Bearer {await self._token(auth)}"}
        return {}

    def forget_token(self, auth: Auth | None) -> None:
        if isinstance(auth, OAuth2):
            self._tokens.pop(auth, None)

    async def _token(self, client: OAuth2) -> str:
        async with self._renewing:
            if client not in self._tokens or time.time() >= self._tokens[client][1]:
                token = await _fetch_token(client)
                seconds = TOKEN_SECONDS if token.expires_in is None else token.expires_in
                self._tokens[client] = token.access_token, time.time() + USED_SHARE * seconds
            return self._tokens[client][0]


async def _fetch_token(client: OAuth2) -> _Token:
    url = parse_url(client.token_url)
    form = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
    secrets = {"client_id": client.client_id, "client_secret": client.client_secret}
    try:
        return await post(url, _Token, MAX_TIMEOUT, data=form | secrets)
    except StatusError:  # some servers take a client's secret only in the header
        return await post(url, _Token, MAX_TIMEOUT, data=form, auth=(client.client_id, client.client_secret))
