"""`login` and `logout`, for `/tools` and for `pycoded tools`. Each returns what to tell the user."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pycoded.auth.manager import AuthManager
from pycoded.auth.sign_in import ShowProgress
from pycoded.auth.tool_secrets import logins_folder
from pycoded.errors import LoginError, PycodedError
from pycoded.external.declarations import Declaration, load_transport
from pycoded.external.inputs import forget_answers
from pycoded.external.left_logins import delete_logins, note_maker
from pycoded.external.variables import credentials_of, filled_entry

if TYPE_CHECKING:
    from pycoded.external.mcp.oauth import McpLogin


def source_named(name: str, sources: Sequence[Declaration], advice: str) -> Declaration:
    for source in sources:
        if source.name.lower() == name.lower():
            return source
    known = ", ".join(source.name for source in sources) or "none"
    raise LoginError(f"There is no tool source named {name}. The sources are: {known}. {advice}")


def check_can_log_in(source: Declaration) -> None:
    if not _is_remote_server(source):
        raise LoginError(f"{source.name} has no sign-in: only an MCP server with a url has one.")
    if source.is_disabled:
        raise LoginError(f"{source.name} is disabled in {source.origin.label}.")


async def log_in(auth: AuthManager, source: Declaration, show: ShowProgress) -> str:
    """The caller has made sure of the user's consent."""
    try:
        if not (login := await _login_of(auth, source)):
            raise LoginError("Its entry has an Authorization header or a password. Take that out to sign in instead.")
        await login.sign_in(show)
    except PycodedError as error:
        raise LoginError(auth.gate.mask(f"{source.name}: {error}")) from None
    note_maker(login.folder, source)
    delete_logins([source], keeps_current=True)
    return f"Signed in to {source.name}."


async def log_out(auth: AuthManager, source: Declaration) -> str:
    return " ".join(await forget(auth, source)) or f"Nothing is saved for {source.name}."


async def forget(auth: AuthManager, source: Declaration) -> list[str]:
    said = []
    try:
        may_have_login = _is_remote_server(source) and logins_folder().exists()
        login = await _login_of(auth, source) if may_have_login else None
    except PycodedError as error:
        login = None
        said.append(auth.gate.mask(f"Cannot look for a sign-in to {source.name}. {error}"))
    if login and (is_revoked := await login.sign_out()) is not None:
        said.append(f"Signed out of {source.name}.")
        said += [] if is_revoked else ["The tokens are deleted here, but their issuer did not revoke them."]
    if delete_logins([source], keeps_current=False):
        said.append(f"Deleted the tokens of an earlier sign-in to {source.name}, without revoking them.")
    if await asyncio.to_thread(forget_answers, auth.config, source):
        said.append(f"Forgot what you entered for {source.name}.")
    return said


def _is_remote_server(source: Declaration) -> bool:
    return source.kind == "mcp" and "url" in source.settings


async def _login_of(auth: AuthManager, source: Declaration) -> "McpLogin | None":
    await asyncio.to_thread(load_transport, source.kind)
    from pycoded.external.mcp.oauth import McpLogin

    auth.gate.learn(credentials_of(source))
    return McpLogin.of(replace(filled_entry(source), hide=auth.gate.hide))
