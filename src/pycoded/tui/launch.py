"""Puts the screen on top of the assistant, and runs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pycoded.app.assistant import assemble
from pycoded.app.build import SandboxFlags
from pycoded.auth.manager import AuthManager
from pycoded.crash_log import explain
from pycoded.errors import PycodedError
from pycoded.models.model import Model
from pycoded.store.conversations import SHORT_ID
from pycoded.text.terminal_text import printable
from pycoded.tui.app import PycodedApp
from pycoded.tui.collector import put_off_pythons_own
from pycoded.tui.early_prompt import EarlyPrompt


class Opening(NamedTuple):
    """How the screen starts."""

    project_notices: Sequence[str]
    notice: str | None
    continues: bool
    resume: str | None  # an id, or "" to pick one
    mode: str | None  # in place of the config's
    message: str  # to be sent at once, if there is one


def run_assistant(
    root: Path,
    auth: AuthManager,
    model: Model,
    flags: SandboxFlags,
    added: Sequence[Path],
    opening: Opening,
    early: EarlyPrompt,
    farewell: Callable[[str, Model, str], None],
) -> int:
    """`farewell` gets the conversation's short id, model and mode once the screen has closed, if anything was saved."""
    put_off_pythons_own()
    assistant = assemble(
        root,
        auth,
        model,
        flags,
        opening.project_notices,
        added=added,
    )
    state, session = assistant.state, assistant.session
    try:
        assistant.start_in(opening.mode)
        assistant.reopen(opening.resume, latest=opening.continues)
    except PycodedError:
        session.close()
        raise
    assistant.tell_of_mode()
    if opening.notice:
        state.notify(opening.notice, "warning")
    if opening.message:
        assistant.begin_with(opening.message)
    app = PycodedApp(state, session, assistant.commands, assistant.plugins, root, early)
    try:
        app.run()
        crash = app.crash
    except Exception as error:
        crash = app.crash or error
    finally:
        early.close()  # the screen may have ended before it took over
        assistant.close()
    if saved_as := assistant.agent.conversation.saved_as:
        farewell(saved_as[:SHORT_ID], state.status.model, session.mode.value)
    if crash:
        raise PycodedError(printable(explain(crash, auth.gate)).replace("\n", " "))
    return app.return_code or 0
