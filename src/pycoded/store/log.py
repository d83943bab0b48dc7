"""A conversation's file: JSON Lines, a header and then one record a line, only ever appended to."""

import json
import os
import re
import threading
import uuid
import weakref
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from pycoded.agent.conversation import ConversationRecord, Prefix, Said
from pycoded.errors import PycodedError
from pycoded.file_io import open_locked
from pycoded.messages import (
    AssistantMessage,
    CallOutcome,
    Json,
    Recap,
    ToolCall,
    ToolResult,
    ToolSchema,
    UserCommand,
    UserMessage,
)
from pycoded.patterns import regex
from pycoded.text.masking import Gate, each_text
from pycoded.wording import bad_status

VERSION = 2
TITLE_CHARACTERS = 200
FORK_MARK = "(fork) "
MAX_HEADER_BYTES = 4096
_UNREADABLE = (ValueError, RecursionError)
_ATTACHED = regex(r"\[Attached: (.*)\]\n")
_USER_RAN = regex(r"\[The user ran: (.*?)\]\n", re.DOTALL)
_LAST_LINE_IN_0_1_0 = regex(r"^(?:Exit code: (\d{1,3}).*|(Timed out) after .*)\Z", re.MULTILINE)
_RECORDS: msgspec.json.Decoder[ConversationRecord] = msgspec.json.Decoder(ConversationRecord)


class Header(Struct, frozen=True, tag="conversation"):
    version: int
    title: str = ""


def header_line(first_message: str) -> bytes:
    return msgspec.json.encode(Header(VERSION, " ".join(first_message.split())[:TITLE_CHARACTERS])) + b"\n"


class LineWriter:
    """Masks what the user and the model wrote. Results and summaries are clean when they enter history."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._has_masked = False  # providers refuse signed thinking once anything up to it has changed

    def line(self, record: ConversationRecord) -> bytes:
        match record:
            case Said(UserMessage() as message):
                record = Said(self._mask_message(message))
            case Said(AssistantMessage() as reply, results):
                record = Said(self._mask_reply(reply), tuple(map(_without_repeated_error, results)))
            case Prefix(system, tools):
                record = structs.replace(record, system=self._mask(system), tools=tuple(map(self._mask_tool, tools)))
        return msgspec.json.encode(record) + b"\n"

    def _mask_tool(self, tool: ToolSchema) -> ToolSchema:
        text = json.dumps([tool.description, tool.parameters], ensure_ascii=False)
        if self._mask(text) == text:  # the usual case, in one pass
            return tool
        return ToolSchema(tool.name, self._mask(tool.description), each_text(tool.parameters, self._mask), tool.grammar)

    def _mask_message(self, message: UserMessage) -> UserMessage:
        text, ran = self._mask(message.text), message.ran
        if ran:
            command, output = self._gate.mask(ran.command), self._gate.mask(ran.output)
            ran = structs.replace(ran, command=command, output="" if output == _output_in(text, command) else output)
        return structs.replace(
            message, text=text, ran=ran, attached=message.attached and self._gate.mask(message.attached)
        )

    def _mask_reply(self, reply: AssistantMessage) -> AssistantMessage:
        mask = self._mask
        calls = tuple(ToolCall(call.id, mask(call.name), mask(call.arguments)) for call in reply.calls)
        text, reasoning = mask(reply.text), mask(reply.reasoning)
        if reply.replay:
            mask(json.dumps(reply.replay.data, ensure_ascii=False))
        replay = None if self._has_masked else reply.replay
        changed = tuple(map(self._gate.mask, reply.changed))
        reply = reply.with_searches_masked(self._gate.mask)
        return structs.replace(
            reply, text=text, reasoning=reasoning, calls=calls, replay=replay, usage=None, changed=changed
        )

    def _mask(self, text: str) -> str:
        cleaned = text and self._gate.mask(text)
        self._has_masked |= cleaned != text
        return cleaned


def read_header(line: bytes) -> Header | None:
    with suppress(*_UNREADABLE):
        return msgspec.json.decode(line.removeprefix(BOM_UTF8), type=Header)
    return None


def read_records(data: bytes, path: Path) -> tuple[list[ConversationRecord], int]:
    """Return the good records, and the number of damaged lines."""
    lines = [line for line in data.split(b"\n") if line.strip()]
    header = read_header(lines[0]) if lines else None
    if header and header.version > VERSION:
        raise PycodedError(
            f"{path} is in format version {header.version}, and this pycoded reads up to {VERSION}. Upgrade pycoded."
        )
    records, damaged = [], 0
    for line in lines[bool(header) :]:
        try:
            record = _RECORDS.decode(line.strip(b"\0"))  # a power cut can leave zeros before a good record
        except _UNREADABLE:
            damaged += 1
        else:
            records.append(_with_facts(record))
    return ([_unsigned(record) for record in records] if damaged else records), damaged


def _with_facts(record: ConversationRecord) -> ConversationRecord:
    """Fill in what a line leaves out: facts that 0.1.0 saved only as text, and long ones that repeat the text."""
    match record:
        case Said(UserMessage(is_note=True) as note):
            return Said(_note_with_facts(note))
        case Said(AssistantMessage() as reply, results) if any(each.is_error or not each.wording for each in results):
            return Said(reply, tuple(map(_with_ending_from_0_1_0, reply.calls, map(_with_shown_error, results))))
    return record


def _note_with_facts(note: UserMessage) -> UserMessage:
    if ran := note.ran or _command_saved_by_0_1_0(note.text):
        output = ran.output or _output_in(note.text, ran.command)
        return structs.replace(note, ran=structs.replace(ran, output=output))
    if not note.attached and (heading := _ATTACHED.match(note.text)):
        return structs.replace(note, attached=heading[1])
    return note


def _command_saved_by_0_1_0(note: str) -> UserCommand | None:
    if not (heading := _USER_RAN.match(note)):
        return None
    outcome: CallOutcome = "done"
    if note.startswith("Exit code: ", heading.end()):
        outcome = "failed"
    elif note.startswith("Stopped by the user.", heading.end()):
        outcome = "cancelled"
    return UserCommand(heading[1], outcome)


def _with_ending_from_0_1_0(call: ToolCall, result: ToolResult) -> ToolResult:
    """That release saved no wording, and how a command ended only in the words that the model got."""
    output = result.as_shown
    if result.wording or "run_command" not in call.name or not (last := _LAST_LINE_IN_0_1_0.search(output)):
        return result
    failure = "timed out" if last[2] else bad_status(int(last[1]))
    return structs.replace(result, recap=Recap(failure=failure, footer=1))


def _output_in(note: str, command: str) -> str:
    return note.removeprefix(f"[The user ran: {command}]\n")


def _with_shown_error(result: ToolResult) -> ToolResult:
    return structs.replace(result, shown=_error_in(result)) if result.shown is None else result


def _without_repeated_error(result: ToolResult) -> ToolResult:
    return structs.replace(result, shown=None) if result.is_error and result.shown == _error_in(result) else result


def _error_in(result: ToolResult) -> str | None:
    """An error reaches the model as a JSON object of texts, and the user as those texts, one after another."""
    if result.is_error:
        with suppress(*_UNREADABLE):
            return "\n".join(map(str, msgspec.json.decode(result.text, type=Json).values()))
    return None


def _unsigned(record: ConversationRecord) -> ConversationRecord:
    if isinstance(record, Said) and isinstance(record.message, AssistantMessage):
        return Said(structs.replace(record.message, replay=None), record.results)
    return record


class FileLog:
    def __init__(self, path: Path, gate: Gate, warn: Callable[[str], None], loaded: bytes = b"") -> None:
        """`loaded` is what the file held when it was read. Nothing is opened or locked until there is more."""
        self._path = path
        self._gate = gate
        self._writer = LineWriter(gate)
        self._warn = warn
        self._loaded = loaded
        self._has_begun = bool(loaded)
        self._unsaved = bytearray(b"\n" if loaded and not loaded.endswith(b"\n") else b"")
        self._descriptor: int | None = None
        self._release: Callable[[], object] = lambda: None
        self._is_failing = self._is_closed = False

    @property
    def saved_as(self) -> str | None:
        return self._path.stem if self._loaded or self._descriptor is not None else None

    @property
    def path(self) -> Path:
        return self._path

    def fork(self) -> str:
        """Leave the file as it is, go on in a copy of it, and return the copy's id. On a failure nothing changes."""
        self._save()
        if self._is_failing:
            raise PycodedError(f"This conversation cannot be saved to {self._path}, so it cannot be forked yet.")
        copy = self._path.with_stem(str(uuid.uuid4()))
        try:
            data = _titled_as_fork(self._loaded or self._path.read_bytes())
            with open(copy, "xb", opener=partial(os.open, mode=0o600)) as file:
                file.write(data)
        except OSError as error:
            with suppress(OSError):
                copy.unlink()
            raise PycodedError(f"Cannot copy {self._path}: {error.strerror}.") from None
        self._release()
        self._path, self._loaded, self._descriptor = copy, data, None
        return copy.stem

    def append(self, record: ConversationRecord) -> None:
        """What cannot be written waits for the next record, so the file never has a gap."""
        self._unsaved += self._writer.line(record)
        match record:
            case Said(UserMessage(text, is_note=False)) if not self._has_begun:
                self._unsaved[:0] = header_line(self._gate.mask(text))
                self._has_begun = True
        self._save()

    def sync(self) -> None:
        if self._descriptor is not None:
            threading.Thread(target=self._sync, name="sync", daemon=False).start()

    def _sync(self) -> None:
        """Opens the file anew, since a shared descriptor would hold the lock after `close`."""
        try:
            for path in (self._path, self._path.parent):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
        except OSError as error:
            self._warn(f"The conversation cannot be synced to {self._path}: {error.strerror}.")

    def close(self) -> None:
        self._save()
        self._release()
        self._is_closed = True

    def _save(self) -> None:
        if self._is_closed or not self._has_begun or len(self._unsaved) <= len(b"\n"):
            return
        try:
            if self._descriptor is None:
                self._descriptor = self._claim()
                self._release, self._loaded = weakref.finalize(self, os.close, self._descriptor), b""
            while self._unsaved:
                del self._unsaved[: os.write(self._descriptor, self._unsaved)]
        except OSError as error:
            if not self._is_failing:
                self._warn(
                    f"The conversation cannot be saved to {self._path}: {error.strerror}. "
                    "It goes on, and saving will catch up when it can."
                )
            self._is_failing = True
        else:
            self._is_failing = False

    def _claim(self) -> int:
        if self._loaded:
            with suppress(BlockingIOError, FileNotFoundError):
                descriptor = _open_locked(self._path, 0)
                if os.fstat(descriptor).st_size == len(self._loaded):
                    return descriptor
                os.close(descriptor)
            self._path = self._path.with_stem(str(uuid.uuid4()))
            self._unsaved[:0], self._loaded = self._loaded, b""
            self._warn(f"Another pycoded has this conversation, so it continues in a copy, {self._path.stem[:8]}.")
        for folder in reversed(self._path.parents[:3]):
            folder.mkdir(mode=0o700, exist_ok=True)
        return _open_locked(self._path, os.O_CREAT)


def _titled_as_fork(data: bytes) -> bytes:
    first, _, records = data.lstrip().partition(b"\n")
    if not (header := read_header(first)):
        return data
    return header_line(FORK_MARK + header.title.removeprefix(FORK_MARK)) + records


def _open_locked(path: Path, flags: int) -> int:
    return open_locked(path, os.O_WRONLY | os.O_APPEND | flags, waits=False)
