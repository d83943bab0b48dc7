"""Saved conversations, as the pages of `session/list`."""

from datetime import UTC, datetime

import msgspec
from acp.schema import ListSessionsRequest

from pycoded.acp.errors import refusal
from pycoded.acp.opening import Projects
from pycoded.messages import Json
from pycoded.store.conversations import Conversations
from pycoded.workspace.identity import known_projects

PAGE_SESSIONS = 100


def page(asked: ListSessionsRequest, projects: Projects) -> Json:
    """Newest first. A cursor is the last entry's time and id, so a conversation that is saved meanwhile shifts none."""
    if asked.cwd is None:
        roots = {str(root): root for root in known_projects()}
    else:
        roots = {asked.cwd: projects.root_at(asked.cwd)}  # by the editor's name for it, which may be a link
    found = [
        ((saved.modified, saved.id), saved.title, cwd)
        for cwd, root in roots.items()
        for saved in Conversations(root).listing()
    ]
    if asked.cursor:
        last = _place(asked.cursor)
        found = [each for each in found if each[0] < last]
    found.sort(reverse=True)
    sessions = [
        {"sessionId": name, "cwd": cwd, "title": title, "updatedAt": datetime.fromtimestamp(time, UTC).isoformat()}
        for (time, name), title, cwd in found[:PAGE_SESSIONS]
    ]
    if len(found) <= PAGE_SESSIONS:
        return {"sessions": sessions}
    return {"sessions": sessions, "nextCursor": msgspec.json.encode(found[PAGE_SESSIONS - 1][0]).decode()}


def _place(cursor: str) -> tuple[float, str]:
    try:
        return msgspec.json.decode(cursor, type=tuple[float, str])
    except ValueError:
        raise refusal("The cursor is not one that session/list gave.") from None
