"""Proxy variables: the user's, which say how pycoded reaches a host, and ours, which send commands to pycoded."""

import base64
import contextlib
from collections.abc import Mapping
from ipaddress import ip_network
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pycoded.workspace.sandbox.network.addresses import Destination, as_address, destination_of, is_loopback

_DIRECT = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_PROXY_NAMES = ("http_proxy", "https_proxy", "all_proxy")
# Yarn 2 and later read no standard variable. The others' own settings would win over the standard ones.
_TOOL_PROXY_NAMES = (
    *("npm_config_proxy", "npm_config_https_proxy"),
    *("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "CARGO_HTTP_PROXY"),
)
# These tools give up on a silent connection in 15 to 30 seconds, which is too short to answer a question in.
_PATIENCE = dict.fromkeys(
    ("PIP_DEFAULT_TIMEOUT", "UV_HTTP_TIMEOUT", "UV_HTTP_CONNECT_TIMEOUT", "CARGO_HTTP_TIMEOUT"), "300"
)
# Each of these calls would be a question. npm looks for its own update even under `npm test`, and so does pnpm.
_NO_CALLS_HOME = {
    "npm_config_update_notifier": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    **dict.fromkeys(("NO_UPDATE_NOTIFIER", "PIP_DISABLE_PIP_VERSION_CHECK", "CHECKPOINT_DISABLE"), "1"),
    **dict.fromkeys(("NEXT_TELEMETRY_DISABLED", "ASTRO_TELEMETRY_DISABLED", "DOTNET_CLI_TELEMETRY_OPTOUT"), "1"),
}


class UserProxy(NamedTuple):
    destination: Destination
    is_tls: bool
    authorization: bytes  # the value of Proxy-Authorization, or empty


def basic_authorization(user: str, password: str) -> bytes:
    return b"Basic " + base64.b64encode(f"{user}:{password}".encode(errors="surrogateescape"))


def user_proxy(env: Mapping[str, str], scheme: str, destination: Destination) -> UserProxy | None:
    """The proxy that the user has for a destination. Raises ValueError, whose text never holds the credentials."""
    name = _first_set(env, f"{scheme}_proxy", "all_proxy")
    exempt = env.get(_first_set(env, "no_proxy"), "").replace(",", " ").lower().split()
    if not name or is_loopback(destination.host) or any(_exempts(entry, destination) for entry in exempt):
        return None
    value = env[name].strip()
    with contextlib.suppress(ValueError):
        url = urlsplit(value if "://" in value else f"http://{value}")
        if url.scheme in ("http", "https"):
            login = unquote(url.username or ""), unquote(url.password or "")
            address = destination_of(url.netloc.rpartition("@")[2], 443 if url.scheme == "https" else 80)
            return UserProxy(address, url.scheme == "https", basic_authorization(*login) if any(login) else b"")
    problem = "is a SOCKS proxy, which pycoded cannot use" if value.lower().startswith("socks") else "is not valid"
    raise ValueError(
        f"The user's {name} {problem}. They can set {scheme.upper()}_PROXY to an HTTP proxy,"
        f" or add {destination.host} to NO_PROXY."
    )


def _first_set(env: Mapping[str, str], *names: str) -> str:
    return next((spelling for name in names for spelling in (name, name.upper()) if env.get(spelling)), "")


def _exempts(entry: str, destination: Destination) -> bool:
    """Whether an entry of NO_PROXY covers it: `*`, a range of addresses, or a domain with or without a port."""
    with contextlib.suppress(ValueError):
        network, address = ip_network(entry, strict=False), as_address(destination.host)
        return address is not None and address in network
    with contextlib.suppress(ValueError):
        domain = destination_of(entry.lstrip("*."), destination.port)
        return domain.port == destination.port and f".{destination.host}".endswith(f".{domain.host}")
    return entry == "*"


def command_variables(env: Mapping[str, str], port: int, login: str) -> dict[str, str]:
    """What to lay over the user's `env` so that commands use our proxy. `login` is `user:password@`, or empty."""
    url = f"http://{login}127.0.0.1:{port}"
    ours = {
        **dict.fromkeys((*_PROXY_NAMES, *map(str.upper, _PROXY_NAMES), *_TOOL_PROXY_NAMES), url),
        **dict.fromkeys(("no_proxy", "NO_PROXY", "npm_config_noproxy"), ",".join(_DIRECT)),
        "NODE_USE_ENV_PROXY": "1",
    }
    # Copies of the user's proxy under other names, such as FTP_PROXY, lead nowhere inside and may hold its password.
    by_lower_name = {name.lower(): value for name, value in ours.items()}
    theirs = {value for name, value in env.items() if value and by_lower_name.get(name.lower()) == url}
    for name, value in env.items():
        if name.lower() in by_lower_name:
            ours[name] = by_lower_name[name.lower()]
        elif value in theirs or (name.lower().endswith("_proxy") and "@" in value):
            ours[name] = url
    if not login:  # Java takes no password this way
        # JAVA_TOOL_OPTIONS would reach every Java program, but each would then print it.
        java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
        maven = [f"-Daether.{part}.useSystemProperties=true" for part in ("connector.http", "transport.apache")]
        for name, more in (("GRADLE_OPTS", []), ("MAVEN_OPTS", maven)):
            kept = [option for option in env.get(name, "").split(" ") if option and ".proxyPassword=" not in option]
            ours[name] = " ".join([*kept, *java, *more])
    return {name: value for name, value in (_PATIENCE | _NO_CALLS_HOME).items() if name not in env} | ours
