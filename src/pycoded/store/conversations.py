"""The saved conversations of one project."""

import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from pycoded.agent.conversation import Conversation
from pycoded.errors import PycodedError
from pycoded.store.log import MAX_HEADER_BYTES, FileLog, read_header, read_records
from pycoded.text.masking import Gate
from pycoded.wording import counted
from pycoded.workspace.identity import stored_at

SUFFIX = ".jsonl"
SHORT_ID = 8  # as much of an id as the user is shown


class SavedConversation(Struct, frozen=True):
    id: str
    title: str
    modified: float  # Unix time


class Conversations:
    def __init__(self, root: Path, gate: Gate | None = None, warn: Callable[[str], None] = lambda text: None) -> None:
        """`warn` is told when saving fails or moves to a copy."""
        self._directory = stored_at("conversations", root.resolve())
        self._gate = gate or Gate()
        self._warn = warn

    def new(self) -> Conversation:
        name = str(uuid.uuid4())
        return Conversation((), name, gate=self._gate, log=FileLog(self._path(name), self._gate, self._warn))

    def listing(self) -> list[SavedConversation]:
        """Newest first. Only each file's header is read."""
        found = []
        for modified, name in self._newest_first():
            with suppress(OSError), self._path(name).open("rb") as file:
                header = read_header(file.readline(MAX_HEADER_BYTES))
                found.append(SavedConversation(name, header.title if header else "(damaged)", modified))
        return found

    def latest(self) -> Conversation | None:
        return next((self._load(name) for _, name in self._newest_first()), None)

    def has(self, whole_id: str) -> bool:
        return any(name == whole_id for _, name in self._newest_first())

    def open(self, wanted: str) -> Conversation:
        """By its id, or the start of it."""
        names = [name for _, name in self._newest_first() if name.startswith(wanted.lower())]
        if len(names) != 1:
            count = "More than one" if names else "No"
            raise PycodedError(f"{count} conversation saved in this directory has an id that starts with {wanted!r}.")
        return self._load(names[0])

    def with_turn(self, turn_id: str) -> Conversation | None:
        """The newest that holds this turn, live or ready to be restored."""
        for _, name in self._newest_first():
            with suppress(OSError, PycodedError):
                if turn_id.encode() in self._path(name).read_bytes():
                    conversation = self._load(name)
                    if any(turn.id == turn_id for turn in conversation.turns() + conversation.undone_turns()):
                        return conversation
        return None

    def _path(self, name: str) -> Path:
        return self._directory / (name + SUFFIX)

    def _newest_first(self) -> list[tuple[float, str]]:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError):
            try:
                entries = list(os.scandir(self._directory))
            except PermissionError as error:
                raise PycodedError(f"Cannot read {self._directory}: {error.strerror}.") from None
            for entry in entries:
                with suppress(OSError):
                    if entry.name.endswith(SUFFIX) and entry.is_file() and entry.stat().st_size:
                        found.append((entry.stat().st_mtime, entry.name.removesuffix(SUFFIX)))
        return sorted(found, reverse=True)

    def _load(self, name: str) -> Conversation:
        path = self._path(name)
        try:
            data = path.read_bytes()
        except OSError as error:
            raise PycodedError(f"Cannot read {path}: {error.strerror}.") from None
        records, damaged = read_records(data, path)
        lines = counted(damaged, "damaged line")
        damage = f"Skipped {lines} of {path}. The rest is loaded." if damaged else None
        log = FileLog(path, self._gate, self._warn, data)
        return Conversation(records, name, gate=self._gate, log=log, damage=damage)
