"""From a request to open a session to its assistant: the folder, the login and the model."""

import os
from argparse import Namespace
from pathlib import Path

from acp import schema

from pycoded.acp.buffers import EditorBuffers
from pycoded.acp.editor import Editor
from pycoded.acp.errors import refusal
from pycoded.acp.login import HOW_TO_LOG_IN
from pycoded.acp.mcp_servers import entries_of
from pycoded.app.assistant import Assistant, assemble
from pycoded.app.build import SandboxFlags, project_root
from pycoded.app.model_choice import stand_in_notice, unattended_model
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import server_from_option
from pycoded.errors import PycodedError
from pycoded.models.model import Model
from pycoded.settings.config import UserConfig
from pycoded.workspace.identity import recognise

Opening = schema.NewSessionRequest | schema.LoadSessionRequest | schema.ResumeSessionRequest


def folder(given: str) -> Path:
    """The real path of a folder that the editor names."""
    if not os.path.isabs(given) or "\0" in given:
        raise refusal(f"{given[:200]!r} is not an absolute path.")
    try:
        return project_root(given)
    except PycodedError as error:
        raise refusal(str(error)) from None
    except UnicodeEncodeError:  # half of a surrogate pair
        raise refusal(f"No folder can be named {given[:200]!a}.") from None


class Projects:
    """A project's move is noticed only once, perhaps by a request that opens no session. Its notice is kept for one."""

    def __init__(self) -> None:
        self._untold: dict[Path, list[str]] = {}

    def root_at(self, cwd: str) -> Path:
        """Call it first, as it decides whose conversations, trust and rules these are."""
        if notices := recognise(root := folder(cwd)):
            self._untold.setdefault(root, []).extend(notices)
        return root

    def take_notices(self, root: Path) -> list[str]:
        return self._untold.pop(root, [])


def credentials(flags: Namespace) -> AuthManager:
    """As they are now, since the user may have logged in after pycoded started."""
    return AuthManager(UserConfig(), server_from_option(flags.base_url), HOW_TO_LOG_IN)


async def usable_model(auth: AuthManager, flags: Namespace) -> Model:
    return await unattended_model(auth, None, flags.model, has_server=bool(flags.base_url), is_run=False)


async def open_assistant(asked: Opening, root: Path, projects: Projects, flags: Namespace, editor: Editor) -> Assistant:
    """It has a new conversation, and has not started."""
    added = [*flags.add_dir, *map(folder, asked.additional_directories or ())]
    auth = credentials(flags)
    model = await usable_model(auth, flags)
    notices = projects.take_notices(root)
    if not (flags.model or flags.base_url) and (notice := stand_in_notice(auth, model)):
        notices.append(notice)
    assistant = assemble(
        root,
        auth,
        model,
        SandboxFlags.of(flags),
        notices,
        added=added,
        editor=EditorBuffers.offered_by(editor, asked.cwd),
        has_screen=False,
        servers=entries_of(asked.mcp_servers),
    )
    assistant.start_in(flags.mode)
    return assistant
