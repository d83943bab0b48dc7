"""Queues the messages that are sent during a turn, and attaches what a message mentions."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from pycoded.agent.events import Listener, MessageQueued, Notice, QueuedMessageHeard
from pycoded.agent.input.mentions import Enclosed, Typed, mentioned_paths
from pycoded.agent.input.supplied import Resources, Supplied
from pycoded.agent.requests.active_model import ActiveModel
from pycoded.agent.workers import cancellably
from pycoded.errors import ToolError
from pycoded.messages import UserMessage
from pycoded.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pycoded.agent.input.attachments import Attachment

MAX_ATTACHMENTS = 20
MAX_MENTIONS = 1000  # looked up in one message; a pasted log can hold any number


class _Mentioned(Struct, frozen=True):
    written: str
    name: str
    read: "Callable[[], Awaitable[Sequence[Attachment]]]"
    relative: str | None = None  # of a path in the project


class Inbox:
    def __init__(
        self, workspace: Workspace, connection: ActiveModel, emit: Listener, on_attached: Callable[[list[str]], None]
    ) -> None:
        self._on_attached = on_attached
        self.resources = Resources()
        self._workspace = workspace
        self._connection = connection
        self._emit = emit
        self._queued: list[Typed] = []

    def queue(self, message: Typed) -> None:
        self._emit(MessageQueued(message))
        self._queued.append(message)

    def still_queued(self) -> list[Typed]:
        """The messages sent since the last tool boundary. Each stays queued until attached, so a cancel loses none."""
        return self._queued.copy()

    def drain(self) -> list[Typed]:
        left, self._queued = self._queued, []
        return left

    async def attach(self, text: str) -> list[UserMessage]:
        """A note for each thing that the text mentions. A queued text leaves the queue once they are all read."""
        attached: list[tuple[_Mentioned, Attachment]] = []
        notices = []
        targets = self._mentioned(text)
        for target in targets[:MAX_ATTACHMENTS]:
            try:
                for attachment in await target.read():
                    if attachment.media and not await self._connection.takes(attachment.media):
                        raise ToolError(f"{self._connection.model} is not known to take {attachment.media.kind}s.")
                    attached.append((target, attachment))
                    notices.append(Notice(f"Attached {target.name} ({attachment.summary})."))
            except (ToolError, OSError) as error:
                notices.append(Notice(f"Did not attach {target.written}: {error}", "warning"))
        if len(targets) > MAX_ATTACHMENTS:
            notices.append(Notice(f"Attached only the first {MAX_ATTACHMENTS} of {len(targets)} paths.", "warning"))
        if self._queued and self._queued[0] is text:
            self._emit(QueuedMessageHeard(self._queued.pop(0)))
        for notice in notices:
            self._emit(notice)
        self._on_attached([target.relative for target, _ in attached if target.relative])
        return [self._note(target.name, attachment) for target, attachment in attached]

    def _mentioned(self, text: str) -> list[_Mentioned]:
        """Each file and each resource once."""
        if isinstance(text, Supplied):
            return [_Mentioned(f"a part of {text.name}", text.name, text.parts)]
        own_paths = text.own_paths if isinstance(text, Typed) else frozenset()
        enclosed = {str(each): each for each in own_paths if isinstance(each, Enclosed)}
        project = self._workspace.project
        found: dict[object, _Mentioned] = {}
        for mention in dict.fromkeys(islice(mentioned_paths(text), MAX_MENTIONS)):
            from pycoded.agent.input import attachments

            if given := enclosed.get(mention):
                read = partial(self._read, partial(attachments.read_enclosed, given, project))
                file = attachments.target_at(project.bounds, mention, Path(given.path)) if given.path else None
                found[mention] = _Mentioned(mention, mention, read, file.relative if file else None)
            elif target := attachments.locate(project.bounds, mention):
                read_it = partial(attachments.read, target, project, may_leave_root=mention in own_paths)
                read = partial(self._read, read_it)
                found.setdefault(target.location, _Mentioned(target.written, target.name, read, target.relative))
            elif resource := self.resources.find(mention):
                name, source, uri = resource
                name = f"{name}:{uri}"
                found.setdefault(name, _Mentioned(name, name, partial(source.read, uri, is_typed=mention in own_paths)))
        return list(found.values())

    async def _read(self, read: "Callable[[threading.Event], Attachment]") -> "list[Attachment]":
        return [await cancellably(read)]

    def _note(self, name: str, attachment: "Attachment") -> UserMessage:
        if page := attachment.page:
            self._workspace.ledger.record_shown(page, on_disk=True)
        label = f"{name} ({attachment.summary})"
        text = f"[Attached: {label}]\n{attachment.body}"
        return UserMessage(text, is_note=True, media=(attachment.media,) if attachment.media else (), attached=label)
