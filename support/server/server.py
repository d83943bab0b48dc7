"""Routes each request to its protocol, checks it, and answers with the script's next step."""

import itertools
import json
import re
import threading
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from http.client import responses as reasons
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml

from support.oauth import OAuthServer
from support.server.anthropic import Anthropic
from support.server.chat import Cerebras, Chat, LocalChat, OpenRouter
from support.server.codex import Codex, Plan
from support.server.gemini import Gemini
from support.server.images import checked_images
from support.server.protocol import RecordedRequest, Rejected, require
from support.server.responses import Responses
from support.server.script import Failure
from support.server.transport import Listener

BYTES_PER_TOKEN = 4
PATIENCE = 60  # seconds; only a failing test waits this long


class Route(NamedTuple):
    model: str
    key_variable: str | None
    url_variable: str
    path: str


ROUTES = {
    "openrouter": Route("openrouter/vendor/mock", "OPENROUTER_API_KEY", "OPENROUTER_API_BASE", "/api/v1"),
    "openai-chat": Route("openai/mock", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "openai-responses": Route("gpt-6.2-sol", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "anthropic": Route("claude-sonnet-5-5", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "gemini": Route("gemini/gemini-3.5-flash", "GEMINI_API_KEY", "GEMINI_API_BASE", "/v1beta"),
    "litellm": Route("cerebras/mock", "CEREBRAS_API_KEY", "CEREBRAS_API_BASE", "/cerebras/v1"),
    "codex": Route("gpt-6.2-sol", None, "PYCODED_CODEX_BASE_URL", "/backend-api/codex"),
    "chatgpt": Route("gpt-6.2-sol", None, "PYCODED_CHATGPT_BASE_URL", "/v1"),
}
KEY_ROUTES = [name for name, route in ROUTES.items() if route.key_variable]


class ScriptedServer:
    """Listens from the moment it is made until `stop()`, or the end of a `with` block."""

    def __init__(self, local_model="mock", tls=None):
        """`tls` is a server's SSLContext."""
        self.local_model = local_model
        self.key = "sk-scripted-4f9c2a7e1b8d3065"  # good on every route
        self.anthropic_key = "sk-ant-scripted-7d1e5b3a9c0f2846"
        self.window = 1_000_000
        self.props = {"chat_template_caps": {"supports_tools": True}, "modalities": {"vision": False}}  # llama.cpp's
        self.requests = []  # for replies, refused ones included; model listings are left out
        self.caches = None  # a PromptCaches, to count tokens as providers do in place of a script's `usage`
        self.violations = []
        self.hangups = 0
        self._steps = deque()
        self._call_numbers = itertools.count(1)
        self._changed = threading.Condition()
        self._local, self._openrouter = LocalChat(), OpenRouter()
        self.codex, self.anthropic = Codex(), Anthropic()
        self.responses, self.plan = Responses(), Plan()
        self._is_signed_in = self._stands_for_openai = False
        self.gemini = Gemini()
        self._helpers = ExitStack()
        self._protocols = {
            "/backend-api/codex/responses": self.codex,
            "/v1/chat/completions": Chat(),
            "/cerebras/v1/chat/completions": Cerebras(),
            "/api/v1/chat/completions": self._openrouter,
            "/v1/responses": self.responses,
            "/v1/messages": self.anthropic,
            "/v1beta/models/[^/]+:streamGenerateContent": self.gemini,
        }
        self._listener = Listener(self._answer, tls)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._listener.server_address[1]}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._helpers.close()

    @cached_property
    def oauth(self):
        """The issuer whose tokens the Codex route takes."""
        return self._helpers.enter_context(OAuthServer())

    def name_local_reasoning(self, field):
        self._local.reasoning_field = field

    def list_vision_model(self):
        """Add a model that takes images to OpenRouter's list, and return its name."""
        self._openrouter.lists_vision = True
        return "openrouter/vendor/mock-vision"

    def stop(self):
        self._listener.stop()

    def script(self, *steps):
        """Add steps: each a Reply, a Failure, or a function from the RecordedRequest to one of them."""
        self._steps.extend(steps)

    def base_url(self, route):
        return self.origin + ROUTES[route].path

    def env(self, route, sign_in=True):
        """The variables that lead to a route. ChatGPT's login is stored under HOME, where it would outrank a key."""
        if route in ("codex", "chatgpt"):
            if sign_in:
                self.oauth.sign_in(Path.home(), registered=route == "chatgpt")
                self._is_signed_in = True
            return self.oauth.env | {ROUTES[route].url_variable: self.base_url(route)}
        if self._is_signed_in and ROUTES[route].key_variable == "OPENAI_API_KEY":
            self._sign_out()
        self._stands_for_openai |= ROUTES[route].key_variable == "OPENAI_API_KEY"
        key = self.anthropic_key if route == "anthropic" else self.key
        return {ROUTES[route].key_variable: key, ROUTES[route].url_variable: self.base_url(route)}

    def _sign_out(self):
        path = Path.home() / ".ruby_coded" / "config.yaml"
        config = yaml.safe_load(path.read_text())
        config["providers"].pop("openai", None)
        path.write_text(yaml.safe_dump(config))
        self._is_signed_in = False

    def model(self, route):
        return ROUTES[route].model

    @property
    def connections(self):
        return len(self._listener.accepted)

    @property
    def greetings(self):
        return self._listener.greetings

    def wait_for_requests(self, count, timeout=PATIENCE):
        self._wait(lambda: len(self.requests) >= count, f"request {count}", timeout)
        return self.requests

    def wait_for_hangup(self, count=1, timeout=PATIENCE):
        self._wait(lambda: self.hangups >= count, f"hang-up {count}", timeout)

    def _wait(self, condition, what, timeout):
        with self._changed:
            assert self._changed.wait_for(condition, timeout), f"{what} never came; violations: {self.violations}"

    def _answer(self, exchange):
        path = urlsplit(exchange.path).path
        protocol = next((each for pattern, each in self._protocols.items() if re.fullmatch(pattern, path)), None)
        if exchange.command == "POST" and protocol:
            self._reply(exchange, protocol)
        elif exchange.command == "GET" and (owner := self._lister(exchange, path)):
            self._list_models(exchange, owner)
        elif exchange.command == "GET" and path == "/v1beta/models":
            self._list_models(exchange, self.gemini)
        elif exchange.command == "GET" and (page := self._pages().get(path)):
            exchange.send_json(200, page)
        else:
            self.violations.append(f"{exchange.command} {path}: no such endpoint")
            exchange.send_json(404, {"error": {"message": "Not found"}})

    def _lister(self, exchange, path):
        """A local server lists its models at the same path as OpenAI and Anthropic."""
        if path == "/backend-api/codex/models":
            return self.codex
        if path == "/v1/models" and "anthropic-version" in exchange.headers:
            return self.anthropic
        if path == "/v1/models" and self._has_plan_token(exchange):
            return self.plan
        is_openai = self._stands_for_openai and self.responses.presented_key(exchange) == self.key
        return self.responses if path == "/v1/models" and is_openai else None

    def _has_plan_token(self, exchange):
        return self.plan.presented_key(exchange).startswith("at_")

    def _list_models(self, exchange, protocol):
        request = RecordedRequest(protocol.name, exchange.path, exchange.headers, exchange.raw)
        try:
            self._check_key(protocol, request)
            exchange.send_json(200, protocol.listing(request))
        except Rejected as error:
            self._note_violation(protocol, error.failure)
            exchange.send_json(error.failure.status, protocol.error_body(error.failure))

    def _note_violation(self, protocol, failure):
        if failure.code != "token_expired":  # a client cannot always know that beforehand
            self.violations.append(f"{protocol.name}: {failure.message}")

    def _pages(self):
        return {
            "/v1/models": self._local.models(self.local_model, self.window),
            "/props": self.props,
            "/api/v1/models": self._openrouter.models(self.window),
        }

    def _reply(self, exchange, protocol):
        if protocol is self.responses and self._has_plan_token(exchange):
            protocol = self.plan
        request = RecordedRequest(protocol.name, exchange.path, exchange.headers, exchange.raw)
        if type(protocol) is Chat and not protocol.presented_key(request):
            protocol = self._local
        step = self._step_for(protocol, request)
        if isinstance(step, Failure):
            step = replace(step, message=step.message or reasons.get(step.status, "Overloaded"))
            exchange.send_json(step.status, protocol.error_body(step), step.retry_after, step.headers)
            return
        # LiteLLM takes an id like call_1 for a placeholder and swaps it, which real ids never make it do.
        calls = [
            replace(call, id=call.id or f"{protocol.call_prefix}Xq7{next(self._call_numbers)}") for call in step.calls
        ]
        try:
            exchange.send_stream(protocol, request, protocol.adapt(replace(step, calls=calls)))
        except ConnectionError:
            with self._changed:
                self.hangups += not self._listener.is_stopping
                self._changed.notify_all()
            raise

    def _step_for(self, protocol, request):
        try:
            step = self._admit(protocol, request)
            step = step(request) if callable(step) else step
            return self.caches.counted(request, step) if self.caches and not isinstance(step, Failure) else step
        except Exception as error:  # a missing field, or a failed assertion in a step, must fail the test too
            failure = error.failure if isinstance(error, Rejected) else Failure(400, f"Invalid request: {error!r}")
            self._note_violation(protocol, failure)
            return failure

    def _admit(self, protocol, request):
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            request.body = json.loads(request.raw.decode())
            protocol.describe(request)
            self._check_key(protocol, request)
            require(not has_lone_surrogate(request.body), "The request body is not valid JSON: lone surrogate")
            protocol.check(request)
            request.images = checked_images(protocol, request.body)
            if (tokens := len(request.raw) // BYTES_PER_TOKEN) > self.window:
                return protocol.overflow(tokens, self.window)
            require(self._steps, "The script has no step left for this request")
            return self._steps.popleft()

    def _check_key(self, protocol, request):
        if protocol is self._local:
            is_allowed = request.body["model"] == self.local_model
        elif protocol in (self.codex, self.plan):
            is_allowed = self.oauth.is_valid(protocol.presented_key(request), registered=protocol is self.plan)
        else:
            own_key = self.anthropic_key if isinstance(protocol, Anthropic) else self.key
            is_allowed = protocol.presented_key(request) in {self.key, own_key}
        if not is_allowed:
            raise Rejected(protocol.bad_key())


def has_lone_surrogate(body):
    return re.search(r"[\ud800-\udfff]", json.dumps(body, ensure_ascii=False))
