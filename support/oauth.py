"""A strict OAuth server on loopback, shaped like OpenAI's, and a browser that visits it."""

import base64
import fcntl
import hashlib
import json
import re
import secrets
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
import yaml

CLIENT_ID = "app_EMoamEEZ73f0CkXaXp7hrann"
SHARED_KEY = jwt.Key.load("k" * 32, "HS256")  # for the tokens whose signature no client checks
PORTS = (1455, 1457)
REDIRECTS = [f"http://localhost:{port}/auth/callback" for port in PORTS]
FORM, JSON = "application/x-www-form-urlencoded", "application/json"
AUTHORIZE = {
    "response_type": "code",
    "client_id": CLIENT_ID,
    "scope": "openid profile email offline_access",
    "code_challenge_method": "S256",
    "id_token_add_organizations": "true",
    "codex_cli_simplified_flow": "true",
    "originator": "pycoded",
}
RESOURCE = "https://api.openai.com/v1"
PLAN_SCOPES = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
REGISTER = {"response_type": "code", "scope": PLAN_SCOPES, "resource": RESOURCE, "code_challenge_method": "S256"}
BROWSER = """import sys, urllib.request
if sys.argv[1].startswith({start!r}):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(sys.argv[1], timeout=30)
    except OSError:
        pass
"""


def browser_for(start, folder):
    """A value for BROWSER. It follows the links that have this start, and no others."""
    script = Path(folder) / "browser.py"
    script.write_text(BROWSER.format(start=start))
    return f"'{sys.executable}' '{script}' %s"


@contextmanager
def callback_ports():
    """The sign-in ports are fixed, so tests that use them take turns, across processes."""
    with (Path(tempfile.gettempdir()) / "pycoded-test-sign-in.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class OAuthServer:
    account_id = "acct-7f3a"
    plan = "plus"
    user_code = "WXYZ-12345"

    def __init__(self):
        self.refreshes = 0  # successful ones
        self.consent = "grant"  # or "wait" (the user does nothing), or an error code to send back
        self.token_reply = None  # a (status, body) that replaces every answer of the token endpoint
        self.refresh_omits = ()
        self.refreshing, self.may_answer = threading.Event(), threading.Event()
        self.may_answer.set()  # clear it to hold the answer to a refresh, after the token has rotated
        self.device_approved = False
        self.authorizations = []
        self.clients = []  # the ids of registered apps
        self.granted_scope = PLAN_SCOPES
        self.identity = {}  # claims that replace those of a registered app's id token
        self.signing_key = "published"  # the name of the key that signs it
        self.token_extras = {}  # added to the tokens of a registered app
        self.discovery = {}  # replaces entries of the discovery document
        self.revoked = []
        self._owners, self._nonces = {}, {}  # the registered app of each code and token; the nonce of each code
        self._codes, self._access, self._refresh, self._spent = {}, set(), set(), set()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.oauth = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._folder = tempfile.TemporaryDirectory()
        self.env = {"PYCODED_OPENAI_ISSUER": self.url, "BROWSER": browser_for(f"{self.url}/", self._folder.name)}
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._http.shutdown()
        self._http.server_close()
        self._folder.cleanup()

    def sign_in(self, home, expired=False, registered=False):
        """Store a login, as the original writes it unless it is a `registered` app's, and return the entry."""
        lifetime = -60 if expired else 3600
        client = self._register() if registered else None
        tokens = self._issue(lifetime, client)
        entry = {
            **({"auth_method": "chatgpt", "client_id": client} if client else {"auth_method": "oauth"}),
            "access_token": tokens["access_token"],
            "refresh_token": tokens["refresh_token"],
            "expires_at": datetime.fromtimestamp(int(time.time()) + lifetime, UTC).isoformat(),
        }
        path = home / ".ruby_coded" / "config.yaml"
        path.parent.mkdir(exist_ok=True)
        data = yaml.safe_load(path.read_text()) if path.exists() else {}
        data["providers"] = (data.get("providers") or {}) | {"openai": entry}
        path.write_text(yaml.safe_dump(data))
        return entry

    def is_valid(self, access_token, registered=False):
        """A `registered` app's tokens are for the Responses API alone, and the others for the Codex backend."""
        return access_token in self._access and (access_token in self._owners) == registered

    def expire_all(self):
        """Access tokens stop working, though their claims say otherwise."""
        self._access.clear()

    def answer(self, method, path, kind, fields):
        match method, path, kind, fields.get("grant_type"):
            case "GET", "/oauth/authorize", _, _:
                return self._authorize(fields)
            case "GET", "/api/accounts/authorize", _, _:
                return self._authorize_app(fields)
            case "GET", "/.well-known/openid-configuration", _, _:
                own = {"jwks_uri": "/.well-known/jwks.json", "revocation_endpoint": "/api/accounts/oauth/revoke"}
                return 200, {"issuer": self.url} | {name: self.url + at for name, at in own.items()} | self.discovery
            case "GET", "/.well-known/jwks.json", _, _:
                key = jwt.algorithms.RSAAlgorithm.to_jwk(_rsa_key("published").public_key(), as_dict=True)
                return 200, {"keys": [key | {"kid": "key-1", "alg": "RS256", "use": "sig"}]}
            case "POST", "/api/accounts/oauth/token", _, _ if kind == FORM:
                return self.token_reply or self._grant_to_app(fields)
            case "POST", "/api/accounts/oauth/revoke", _, _ if kind == FORM:
                return self._revoke(fields)
            case "GET", "/codex/device", _, _:
                self.device_approved |= fields.get("user_code") == self.user_code
                return 200, {}
            case "POST", _, _, _ if fields.get("client_id", CLIENT_ID) != CLIENT_ID:
                return 400, {"error": "invalid_client"}
            case "POST", "/oauth/token", _, _ if self.token_reply:
                return self.token_reply
            case "POST", "/oauth/token", _, "authorization_code" if kind == FORM and "client_id" in fields:
                return self._exchange(fields)
            case "POST", "/oauth/token", _, "refresh_token" if kind == JSON and "client_id" in fields:
                return self._rotate(fields.get("refresh_token"))
            case "POST", "/api/accounts/deviceauth/usercode", _, _ if kind == JSON and "client_id" in fields:
                return 200, {"device_auth_id": "device-1", "user_code": self.user_code, "interval": "1"}
            case "POST", "/api/accounts/deviceauth/token", _, _ if kind == JSON:
                return self._poll(fields)
        return 400, {"error": "invalid_request"}

    def _authorize(self, query):
        complete = query.get("state") and query.get("code_challenge") and query.get("redirect_uri") in REDIRECTS
        if not complete or not AUTHORIZE.items() <= query.items():
            return 400, {"error": "invalid_request"}
        return self._ask_consent(query, None)

    def _authorize_app(self, query):
        is_new = query.get("client_id") == "dynamic_agent_client"
        checks = (
            REGISTER.items() <= query.items(),
            all(map(query.get, ("state", "nonce", "code_challenge"))),
            re.fullmatch(r"http://127\.0\.0\.1:\d+/auth/callback", query.get("redirect_uri", "")),
            re.fullmatch(r"urn:uuid:[-0-9a-f]{36}", query.get("ext_agent_host_id", "")),
            query.get("agent_name_hint") == ("pycoded" if is_new else None),
            is_new or query.get("client_id") in self.clients,
        )
        if not all(checks):
            return 400, {"error": "invalid_request"}
        return self._ask_consent(query, query["client_id"])

    def _ask_consent(self, query, client):
        self.authorizations.append(query)
        if self.consent == "wait":
            return 200, {}
        if self.consent == "grant":
            result = {"code": self._code(query["code_challenge"], query["redirect_uri"])}
            if client == "dynamic_agent_client":
                client = result["client_id"] = self._register()
            if client:
                self._owners[result["code"]], self._nonces[result["code"]] = client, query["nonce"]
        else:
            result = {"error": self.consent}
        return 302, f"{query['redirect_uri']}?{urlencode(result | {'state': query['state']})}"

    def _register(self):
        self.clients.append(f"oaiapp_{secrets.token_hex(8)}")
        return self.clients[-1]

    def _grant_to_app(self, form):
        client = form.get("client_id")
        if client not in self.clients or form.get("resource") != RESOURCE:
            return 400, {"error": "invalid_client"}
        if form.get("grant_type") == "refresh_token":
            return self._rotate(form.get("refresh_token"), client)
        return self._exchange(form, client)

    def _revoke(self, form):
        if self._owners.get(form.get("token"), "") != form.get("client_id"):
            return 400, {"error": "invalid_client"}
        self._refresh.discard(form["token"])
        self.revoked.append(form["token"])
        return 200, b""

    def _poll(self, fields):
        if fields != {"device_auth_id": "device-1", "user_code": self.user_code}:
            return 400, {"error": "invalid_request"}
        if not self.device_approved:
            return 403, {}
        verifier = secrets.token_urlsafe(48)
        code = self._code(_challenge(verifier), f"{self.url}/deviceauth/callback")
        return 200, {"authorization_code": code, "code_verifier": verifier}

    def _code(self, challenge, redirect):
        code = secrets.token_urlsafe()
        self._codes[code] = (challenge, redirect)
        return code

    def _exchange(self, form, client=None):
        proof = (_challenge(form.get("code_verifier", "")), form.get("redirect_uri"))
        if self._codes.pop(form.get("code"), None) != proof or self._owners.get(form["code"]) != client:
            return 400, {"error": "invalid_grant"}
        return 200, self._issue(client=client, nonce=self._nonces.get(form["code"]))

    def _rotate(self, token, client=None):
        with self._lock:
            if token not in self._refresh or self._owners.get(token) != client:
                code = "refresh_token_reused" if token in self._spent else "refresh_token_invalidated"
                return 401, {"error": {"code": code, "message": "Sign in again."}}
            if "refresh_token" not in self.refresh_omits:
                self._refresh.remove(token)
                self._spent.add(token)
            self.refreshes += 1
        self.refreshing.set()
        self.may_answer.wait()
        tokens = self._issue(client=client)
        return 200, {name: value for name, value in tokens.items() if name not in self.refresh_omits}

    def _issue(self, lifetime=3600, client=None, nonce=None):
        claims = {
            "exp": int(time.time()) + lifetime,
            "email": "ada@example.invalid",
            "https://api.openai.com/auth": {"chatgpt_account_id": self.account_id, "chatgpt_plan_type": self.plan},
        }
        access, identity = (jwt.encode(claims | {"jti": secrets.token_hex()}, SHARED_KEY) for _ in range(2))
        refresh = f"rt_{secrets.token_urlsafe()}"
        more = {}
        if client:
            access = f"at_{secrets.token_urlsafe()}"  # opaque, so only `expires_in` tells its end
            self._owners |= {access: client, refresh: client}
            more = {"token_type": "Bearer", "expires_in": lifetime, "scope": self.granted_scope} | self.token_extras
        if nonce:
            claims |= {"iss": self.url, "aud": client, "sub": "user-1", "iat": int(time.time()), "nonce": nonce}
            key = jwt.Key.load(_rsa_key(self.signing_key), "RS256")
            identity = jwt.encode(claims | self.identity, key, "RS256", {"kid": "key-1"})
        if lifetime > 0:
            self._access.add(access)
        self._refresh.add(refresh)
        return {"id_token": identity, "access_token": access, "refresh_token": refresh} | more


@cache
def _rsa_key(name):
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(65537, 2048)


def _challenge(verifier):
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, kind = urlsplit(self.path), self.headers["Content-Type"]
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        fields = json.loads(body) if kind == JSON else dict(parse_qsl(body or url.query))
        status, answer = self.server.oauth.answer(self.command, url.path, kind, fields)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        if status == 302:
            self.send_header("Location", answer)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
