"""The sign-in to one MCP server. The SDK does the protocol, and lets one process at a time refresh."""

import re
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from pathlib import Path

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    StoreKey,
)

from pycoded.auth.sign_in import ShowProgress, listening
from pycoded.auth.tool_secrets import logins_folder, tokens_in
from pycoded.errors import ConfigError, LoginError, ToolError
from pycoded.external.mcp.certificates import certificates
from pycoded.external.mcp.oauth_settings import CALLBACK_PATH, OAuthSettings, Steps
from pycoded.external.source import Hide, SourceEntry
from pycoded.external.values import brief
from pycoded.file_io import remove_tree, write_atomically
from pycoded.http_client import parse_url, proxy_for
from pycoded.settings.config import private_folder
from pycoded.settings.consent import fingerprint

_ADVICE_FOR_PROGRAMMERS = re.compile(r"\. [^.]*ServerSettings.*")


class McpLogin(httpx2.Auth):
    """Adds the stored token to a server's requests. Only `sign_in` opens a browser."""

    def __init__(self, entry: SourceEntry, url: str) -> None:
        self._name = entry.name
        self._settings = settings = OAuthSettings.read(entry.settings.get("oauth"))
        entry.hide({settings.client_secret, settings.private_key})
        owner = fingerprint([entry.name.lower(), url, settings.client_id])[:32]
        self.folder = logins_folder() / owner
        self._store = _Store(self.folder, entry.hide)
        try:
            app = OAuthApp(
                "pycoded",
                store=self._store,
                server_settings={url: settings.for_sdk()},
                steps=Steps(settings),
                http_client_factory=lambda: httpx2.AsyncClient(transport=_ByProxy(), trust_env=False),
            )
            self._auth = app.auth(url, user_id="local")
        except (ValueError, OAuthError) as error:
            raise ToolError(f"Its url or oauth key is not valid: {error}.") from None

    @classmethod
    def of(cls, entry: SourceEntry) -> "McpLogin | None":
        """None for an entry that brings its own credentials."""
        url, headers = str(entry.settings["url"]), entry.settings.get("headers")
        has_header = isinstance(headers, dict) and "authorization" in map(str.lower, headers)
        return None if has_header or parse_url(url).userinfo else cls(entry, url)

    async def sign_in(self, show: ShowProgress) -> None:
        """A failure leaves the old tokens alone."""
        with self._explained(LoginError):
            if self._settings.needs_no_browser:
                await self._auth.refresh()
                return
            session = secrets.token_hex()
            async with listening((self._settings.callback_port,), CALLBACK_PATH) as listener:
                redirect_uri = self._settings.redirect_uri(listener.port)
                request = await self._auth.start_authorization(
                    self._store.challenge(), session_id=session, redirect_uri=redirect_uri
                )
                answer = await listener.send_user_to(request.url, request.state, show)
            await self._auth.finish_authorization(f"http://localhost{answer}", session_id=session)
            self._store.keep_challenge(None)

    async def sign_out(self) -> bool | None:
        """Whether the issuer revoked the tokens too, or None if there were none."""
        try:
            return await self._auth.delete_tokens() if await self._auth.get_tokens() else None
        except OAuthError:  # the store is damaged
            return False
        finally:
            remove_tree(self._store.folder)

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        with self._explained(OAuthError), suppress(StopAsyncIteration):  # any other error would end the connection
            async with aclosing(self._auth.async_auth_flow(request)) as flow:
                request = await anext(flow)
                while True:
                    request = await flow.asend((yield request))

    @contextmanager
    def _explained(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except OAuthError as error:
            if isinstance(error, AuthorizationRequiredError) and error.challenge:
                self._store.keep_challenge(error.challenge)
            raise kind(self._wording(error)) from None

    def _wording(self, error: OAuthError) -> str:
        def to_type(verb: str) -> str:
            return f"Type /tools {verb} {self._name}, or pycoded tools {verb} {self._name} in a shell"

        match error:
            case AuthorizationRequiredError(reason="insufficient_scope", challenge=Challenge(scopes=scopes)):
                return f"Your sign-in lacks a scope ({brief(' '.join(scopes)) or 'not named'}). {to_type('login')}"
            case AuthorizationRequiredError(reason="no_tokens"):
                return f"It needs you to sign in. {to_type('login')}"
            case AuthorizationRequiredError():
                return f"It no longer takes your sign-in. {to_type('login')}"
            case PreRegistrationRequiredError():
                return (
                    f"{error.issuer} does not let pycoded register itself. Register an app there that redirects to "
                    f"http://localhost:PORT{CALLBACK_PATH}, and give its clientId and callbackPort under oauth."
                )
            case OAuthError(reason="store_failed"):
                return f"Cannot use the sign-in in {self._store.folder}: {error.__cause__}. {to_type('logout')}"
        cause = _ADVICE_FOR_PROGRAMMERS.sub("", str(error))
        root = error.__cause__
        while isinstance(root, OAuthError):
            root = root.__cause__
        detail = error.description or (isinstance(root, httpx2.RequestError) and str(root))
        return brief(f"The sign-in failed. {cause}{f' ({detail})' if detail else ''}.")


class _Store:
    """The SDK's file, in a folder that is made only for a server that asks for a sign-in. What passes is masked."""

    def __init__(self, folder: Path, hide: Hide) -> None:
        self.folder = folder
        self._hide = hide
        self._file = FileOAuthStore(folder, encryption_key=None)
        self._challenge = folder / "challenge.json"

    async def get(self, key: StoreKey, /) -> str | None:
        value = await self._file.get(key) if self.folder.exists() else None
        self._hide(tokens_in(value or ""))
        return value

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        self._hide(tokens_in(value or ""))
        private_folder(self.folder)
        return await self._file.compare_and_set(key, expected, value, ttl)

    def challenge(self) -> Challenge | None:
        """The server's last refusal. It names the scopes that the next sign-in, in any process, must ask for."""
        with suppress(OSError, ValueError):
            return Challenge.model_validate_json(self._challenge.read_bytes())
        return None

    def keep_challenge(self, challenge: Challenge | None) -> None:
        with suppress(OSError):
            if challenge is None:
                self._challenge.unlink()
            elif challenge != self.challenge():
                private_folder(self.folder)
                write_atomically(self._challenge, challenge.model_dump_json().encode(), 0o600)


class _ByProxy(httpx2.AsyncBaseTransport):
    """The issuer's host is not known when the SDK asks for a client, so each request gets its own proxy."""

    def __init__(self) -> None:
        self._opened = AsyncExitStack()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            proxy = proxy_for(request.url.scheme, request.url.host)
        except ConfigError as error:
            raise OAuthError(str(error).removesuffix(".")) from None
        transport = httpx2.AsyncHTTPTransport(verify=certificates(), proxy=proxy)
        return await (await self._opened.enter_async_context(transport)).handle_async_request(request)

    async def aclose(self) -> None:
        await self._opened.aclose()
