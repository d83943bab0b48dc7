"""All that was said, as records that are only ever added to, and the part of it that the model sees."""

import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct, structs

from pycoded.cutting import ends_of
from pycoded.errors import PycodedError
from pycoded.masking import Gate
from pycoded.messages import AssistantMessage, Message, ToolResult, Usage, UserMessage
from pycoded.models.model import Model

BYTES_PER_TOKEN = 4
FRAMING_TOKENS = 20  # a role and ids, around each message and call
IMAGE_TOKENS = 1500
_GAP = "\n[… cut to fit the context window …]\n"
CUT_SHORT = UserMessage(
    "pycoded stopped while the calls of your last reply were running. That reply is lost, and files may have "
    "changed. Check before you go on.",
    is_note=True,
)


def size_of(text: str) -> int:
    return len(text.encode(errors="replace"))


def tokens_of(message: Message) -> int:
    tokens = FRAMING_TOKENS + size_of(message.text) // BYTES_PER_TOKEN
    if isinstance(message, AssistantMessage):
        return tokens + sum(FRAMING_TOKENS + size_of(call.arguments) // BYTES_PER_TOKEN for call in message.calls)
    return tokens + IMAGE_TOKENS * len(message.media)


def clip(text: str, size: int) -> str:
    """Keep about `size` bytes, from both ends."""
    data = text.encode(errors="replace")
    return text if len(data) <= size + len(_GAP) else ends_of(data, max(size, 2), _GAP)


class Said(Struct, frozen=True, tag="said"):
    """A message, or a reply with its results: one record, so that no damage can part them."""

    message: Message
    results: tuple[ToolResult, ...] = ()

    def __post_init__(self) -> None:
        calls = self.message.calls if isinstance(self.message, AssistantMessage) else ()
        is_answered = [call.id for call in calls] == [result.call_id for result in self.results]
        if isinstance(self.message, ToolResult) or not is_answered:
            raise ValueError("every call needs exactly one result, in order")


class Running(Struct, frozen=True, tag="running"):
    """A reply's calls have begun."""


class Spent(Struct, frozen=True, tag="spent"):
    model: Model
    is_subscription: bool
    usage: Usage


class Compacted(Struct, frozen=True, tag="compacted"):
    summary: str
    kept: int  # how many of the latest messages follow the summary
    clip: int | None = None  # the bytes to which each of their texts is cut


class Rewound(Struct, frozen=True, tag="rewound"):
    turn: str


class Restored(Struct, frozen=True, tag="restored"):
    pass


ConversationRecord = Said | Running | Spent | Compacted | Rewound | Restored


class Log(Protocol):
    def append(self, record: ConversationRecord) -> None: ...

    def sync(self) -> None: ...

    def close(self) -> None: ...


class TurnMark(NamedTuple):
    id: str
    text: str


class _Compaction(NamedTuple):
    made_at: int  # the transcript's length
    record: Compacted


class _Rewind(NamedTuple):
    position: int
    dropped: list[Message]
    compactions: list[_Compaction]  # as they were before it


class Conversation:
    """Changes only by appended records. A reply enters only together with a result for each call."""

    def __init__(
        self,
        records: Iterable[ConversationRecord] = (),
        conversation_id: str | None = None,
        *,
        gate: Gate | None = None,
        log: Log | None = None,
        damage: str | None = None,
    ) -> None:
        """`damage` is what to tell the user about the file that `records` came from."""
        self.id = conversation_id or str(uuid.uuid4())
        self.gate = gate or Gate()
        self.damage = damage
        self._log = log
        self.spent: list[Spent] = []
        self.has_calls_running = False
        self.tokens = 0  # an estimate for `messages`
        self._transcript: list[Message] = []
        self._messages: list[Message] = []
        self._compactions: list[_Compaction] = []
        self._rewinds: list[_Rewind] = []
        for record in records:
            self._apply(record)

    @property
    def transcript(self) -> Sequence[Message]:
        """Every live message, compacted or not."""
        return self._transcript

    @property
    def messages(self) -> Sequence[Message]:
        """What the model sees. It only grows, so that caches hit; any other change makes a new list."""
        return self._messages

    @property
    def summary(self) -> str | None:
        """The first of `messages`, after a compaction."""
        return self._compactions[-1].record.summary if self._compactions else None

    def add(self, record: ConversationRecord) -> None:
        self._apply(record)
        if self._log is not None:
            self._log.append(record)

    def add_user(self, message: UserMessage) -> None:
        """The model gets the user's own words as typed, but a note quotes files and output, and so is masked."""
        if message.is_note:
            mask = self.gate.mask
            message = structs.replace(message, text=mask(message.text), attached=mask(message.attached))
        self.add(Said(message))

    def add_note(self, text: str) -> None:
        self.add_user(UserMessage(text, is_note=True))

    def add_reply(self, reply: AssistantMessage, results: Sequence[ToolResult] = ()) -> None:
        said = Said(reply, tuple(results))
        if reply.calls or reply.text.strip():
            self.add(said)

    def turns(self) -> list[TurnMark]:
        """The live turns, oldest first."""
        return _turns_in(self._transcript)

    def rewind(self, turn_id: str) -> None:
        """Drop this turn and all later ones."""
        if self._position_of(turn_id) is None:
            raise PycodedError("That turn is not in this conversation.")
        self.add(Rewound(turn_id))

    def undone_turns(self) -> list[TurnMark]:
        """What `restore` would bring back."""
        return _turns_in(self._rewinds[-1].dropped) if self._rewinds else []

    def restore(self) -> None:
        """Undo the latest rewind. Notes added since then move to the end."""
        if not self._rewinds:
            raise PycodedError("There is no turn to bring back.")
        self.add(Restored())

    def sync(self) -> None:
        """Start to put what is saved beyond the reach of a power cut."""
        if self._log is not None:
            self._log.sync()

    def close(self) -> None:
        """Let another instance write to its file."""
        if self._log is not None:
            self._log.close()

    def _apply(self, record: ConversationRecord) -> None:
        match record:
            case Said(message, results):
                self._transcript += (message, *results)
                self._messages += (message, *results)
                self.tokens += sum(map(tokens_of, (message, *results)))
                if results or message == CUT_SHORT:
                    self.has_calls_running = False
                elif isinstance(message, UserMessage) and message.turn:
                    self._rewinds.clear()
            case Running():
                self.has_calls_running = True
            case Spent():
                self.spent.append(record)
            case Compacted():
                self._compactions.append(_Compaction(len(self._transcript), record))
                self._rebuild()
            case Rewound(turn) if (position := self._position_of(turn)) is not None:
                self._rewinds.append(_Rewind(position, self._transcript[position:], self._compactions))
                self._compactions = [each for each in self._compactions if each.made_at <= position]
                del self._transcript[position:]
                self._rebuild()
            case Restored() if self._rewinds:
                position, dropped, self._compactions = self._rewinds.pop()
                self._transcript[position:position] = dropped
                self._rebuild()

    def _position_of(self, turn_id: str) -> int | None:
        for position in reversed(range(len(self._transcript))):
            if isinstance(message := self._transcript[position], UserMessage) and message.turn == turn_id != "":
                return position
        return None

    def _rebuild(self) -> None:
        if self._compactions:
            made_at, record = self._compactions[-1]
            start = max(made_at - record.kept, 0)
            while start < made_at and isinstance(self._transcript[start], ToolResult):  # a damaged log lost lines
                start += 1
            kept = (_as_kept(message, record.clip) for message in self._transcript[start:made_at])
            self._messages = [UserMessage(record.summary, is_note=True), *kept, *self._transcript[made_at:]]
        else:
            self._messages = list(self._transcript)
        self.tokens = sum(map(tokens_of, self._messages))


def _turns_in(messages: Sequence[Message]) -> list[TurnMark]:
    return [TurnMark(each.turn, each.text) for each in messages if isinstance(each, UserMessage) and each.turn]


def _as_kept(message: Message, size: int | None) -> Message:
    if isinstance(message, AssistantMessage):
        return structs.replace(message, replay=None)  # signed thinking is bound to the history that has gone
    return message if size is None else structs.replace(message, text=clip(message.text, size))
