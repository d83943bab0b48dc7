"""How an editor gets its user logged in."""

from acp import RequestError
from acp.schema import ClientCapabilities

from pycoded.messages import Json

AUTH_REQUIRED = -32000
METHOD = "login"
_COMMAND = "`pycoded acp --login`"
HOW_TO_LOG_IN = f"Run {_COMMAND}"


def auth_methods(capabilities: ClientCapabilities) -> list[Json]:
    """An editor that has no terminal for the wizard is told how to run it, and then calls `authenticate`."""
    method = {"id": METHOD, "name": "Log in to a model's provider"}
    if capabilities.auth and capabilities.auth.terminal:
        return [{**method, "type": "terminal", "args": ["--login"]}]
    return [{**method, "description": f"First run {_COMMAND} in a terminal."}]


def login_required(reason: str) -> RequestError:
    return RequestError(AUTH_REQUIRED, reason)
