"""The kinds of `auth` in a gRPC template, each as one metadata entry."""

import asyncio
import base64
import math
import time

import msgspec

from pycoded.external.transports.exchange import Name, StatusError, post
from pycoded.external.transports.utcp_templates import ApiKey, Auth, Basic, OAuth2
from pycoded.http_client import parse_url

RENEWAL_MARGIN = 30.0  # seconds before a token expires


class _Token(msgspec.Struct):
    access_token: Name
    expires_in: float | None = None


class Credentials:
    def __init__(self, auth: Auth | None, timeout: float) -> None:
        self._auth = auth
        self._timeout = timeout
        self._token = ""
        self._renew_at = -math.inf
        self._renewing = asyncio.Lock()

    async def metadata(self) -> dict[str, str]:
        match self._auth:
            case ApiKey(api_key=key, var_name=name):
                return {name.lower(): key}
            case Basic(username=username, password=password):
                return {"authorization": "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()}
            case OAuth2() as client:
                async with self._renewing:
                    if time.monotonic() >= self._renew_at:
                        token = await self._fetch_token(client)
                        lifetime = math.inf if token.expires_in is None else token.expires_in
                        self._token, self._renew_at = token.access_token, time.monotonic() + lifetime - RENEWAL_MARGIN
                return {"authorization": f"Bearer {self._token}"}
        return {}

    def forget_token(self) -> None:
        self._renew_at = -math.inf

    async def _fetch_token(self, client: OAuth2) -> _Token:
        url = parse_url(client.token_url)
        form = {"grant_type": "client_credentials"} | ({"scope": client.scope} if client.scope else {})
        secrets = {"client_id": client.client_id, "client_secret": client.client_secret}
        try:
            return await post(url, _Token, self._timeout, data=form | secrets)
        except StatusError:  # some servers take a client's secret only in the header
            return await post(url, _Token, self._timeout, data=form, auth=(client.client_id, client.client_secret))
