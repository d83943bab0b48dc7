"""Reassembles streamed thinking, whether it comes in signed blocks or in tags at the start of the text."""

from pycoded.bridges.chat.chunk import ChunkDelta
from pycoded.messages import Json, ReasoningDelta, TextDelta

_TEXT_FIELD = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}
_LAYOUT_FIELDS = ("phase", "openai_responses_replay")
OPEN, CLOSE = "<think>", "</think>"
LONGEST_LEAD = 64  # blank characters that may come before the opening tag
TextPiece = TextDelta | ReasoningDelta


class _Blocks:
    """Joins the fragments of each text block. A signature ends a block; other kinds come whole."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Json, list[str]]] = []

    def add(self, fragment: Json) -> None:
        if not self._continues(fragment):
            self._blocks.append((dict(fragment), []))
        block, texts = self._blocks[-1]
        block.update((name, value) for name, value in fragment.items() if value)
        if field := _text_field(fragment):
            texts.append(str(fragment.get(field) or ""))

    def _continues(self, fragment: Json) -> bool:
        if not self._blocks or not _text_field(fragment):
            return False
        last = self._blocks[-1][0]
        return not last.get("signature") and all(last.get(name) == fragment.get(name) for name in ("type", "index"))

    def joined(self) -> list[Json]:
        return [block | {_text_field(block): "".join(texts)} if texts else block for block, texts in self._blocks]


def _text_field(block: Json) -> str:
    return _TEXT_FIELD.get(str(block.get("type")), "")


class Thinking:
    """Collects the signed or encrypted thinking of one reply."""

    def __init__(self) -> None:
        self._details = _Blocks()
        self._blocks = _Blocks()
        self._items: list[Json] = []
        self._layout: Json = {}

    def add(self, change: ChunkDelta) -> None:
        for detail in change.reasoning_details or ():
            self._details.add(detail)
        for block in change.thinking_blocks or ():
            self._blocks.add(block)
        self._items += change.reasoning_items or ()
        extras = change.provider_specific_fields or {}
        self._layout |= {name: extras[name] for name in _LAYOUT_FIELDS if name in extras}

    def fields(self) -> Json:
        """What to add to the assistant message. Thinking with no signature would be refused, so it is left out."""
        fields = {
            "reasoning_details": self._details.joined(),
            "thinking_blocks": [block for block in self._blocks.joined() if block.get("signature") or "data" in block],
            "reasoning_items": [item for item in self._items if item.get("encrypted_content")],
            "provider_specific_fields": self._layout,
        }
        return {name: blocks for name, blocks in fields.items() if blocks}


class ThinkTags:
    """Splits streamed text into the reasoning in a leading <think> tag, and the answer."""

    def __init__(self) -> None:
        self._state = self._start
        self._held = ""  # may yet turn out to be part of a tag

    def feed(self, text: str) -> list[TextPiece]:
        text, self._held = self._held + text, ""
        return self._state(text)

    def flush(self) -> list[TextPiece]:
        kind = ReasoningDelta if self._state == self._thinking else TextDelta
        return [kind(self._held)] if self._held else []

    def _start(self, text: str) -> list[TextPiece]:
        start = text.lstrip()
        if len(text) - len(start) <= LONGEST_LEAD:
            if start.startswith(OPEN):
                self._state = self._thinking
                return self._thinking(start.removeprefix(OPEN))
            if OPEN.startswith(start):
                self._held = text
                return []
        self._state = self._answering
        return self._answering(text)

    def _thinking(self, text: str) -> list[TextPiece]:
        thought, closed, rest = text.partition(CLOSE)
        if closed:
            self._state = self._after_thinking
        elif (start := text.rfind("<")) >= 0 and CLOSE.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        pieces: list[TextPiece] = [ReasoningDelta(thought)] if thought else []
        return pieces + self._after_thinking(rest)

    def _after_thinking(self, text: str) -> list[TextPiece]:
        if not (text := text.lstrip()):
            return []
        self._state = self._answering
        return self._answering(text)

    def _answering(self, text: str) -> list[TextPiece]:
        return [TextDelta(text)]
