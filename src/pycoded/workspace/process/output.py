"""Collects a program's output in bounded memory, and fits it into a result."""

import codecs
from collections.abc import Callable

from pycoded.text.cutting import start_of
from pycoded.text.masking import AROUND_A_CUT, masked_part
from pycoded.text.secret_shapes import mask_shapes
from pycoded.text.terminal_lines import TerminalLines
from pycoded.workspace.edit.decoding import decode
from pycoded.workspace.process.output_store import Copy, OutputStore

KEPT_BYTES = 32 * 1024  # at each end
REDIRECT_ADVICE = "To see it, send the command's output to a file, then grep or read that."


class BoundedOutput:
    def __init__(self, kept_bytes: int = KEPT_BYTES, mask: Callable[[str], str] = mask_shapes) -> None:
        """`mask` serves only where a cut would part a credential."""
        self._mask = mask
        self.total_bytes = 0
        self.head = bytearray()
        self._tail = b""
        self._kept_bytes = kept_bytes

    def add(self, chunk: bytes) -> None:
        self.total_bytes += len(chunk)
        room = self._kept_bytes - len(self.head)
        self.head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-self._kept_bytes :]

    def ends(self) -> str:
        """All that is in memory, with nothing to mark a gap."""
        return decode(bytes(self.head) + self._tail)

    def text(self, max_bytes: int, advice: str) -> str:
        """At most `max_bytes` of UTF-8, and between head and tail a note on anything cut."""
        kept = self.ends().encode()
        if len(kept) <= max_bytes and len(self.head) + len(self._tail) == self.total_bytes:
            return kept.decode()
        advice = self._way_to_rest(advice)
        half = max(min(max_bytes, 2 * self._kept_bytes) - len(advice.encode(errors="replace")), 0) // 2
        line = kept.count(b"\n", 0, half) + 1
        note = f"\n[The middle of {self.total_bytes:,} bytes was cut, from line {line}. {advice}]\n"
        return self._part(kept, 0, half) + note + self._part(kept, len(kept) - half, len(kept))

    def _part(self, kept: bytes, start: int, stop: int) -> str:
        before, after = decode(kept[:start][-AROUND_A_CUT:]), decode(kept[stop : stop + AROUND_A_CUT])
        return masked_part(before, start_of(kept[start:], stop - start), after, self._mask)

    def _way_to_rest(self, advice: str) -> str:
        return advice


class KeptOutput(BoundedOutput):
    """For the model. If it is cut, the whole is kept in the store, and the advice serves only if that fails.

    Without a `terminal` to draw it, carriage returns and escapes stay as they are, as they must in a diff.
    """

    def __init__(self, store: OutputStore, terminal: TerminalLines | None = None) -> None:
        super().__init__(mask=store.mask_output if terminal else store.mask)
        self._store = store
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._copy: Copy | None = None

    def add(self, chunk: bytes) -> None:
        text = self._decoder.decode(chunk)
        self._keep(self._terminal.write(text) if self._terminal else text)

    def ends(self) -> str:
        self._settle()
        return super().ends()

    def following(self) -> "KeptOutput":
        """For what a program that runs on writes next, which may start within a sequence."""
        self._settle()
        terminal, self._terminal = self._terminal, None
        return KeptOutput(self._store, terminal)

    def _settle(self) -> None:
        rest = self._decoder.decode(b"", final=True)
        self._keep(self._terminal.write(rest) + self._terminal.flush() if self._terminal else rest)

    def _keep(self, text: str) -> None:
        data = text.encode()
        if self.total_bytes + len(data) > 2 * KEPT_BYTES:
            self._started_copy()
        if self._copy and text:
            self._copy.add(text)
        super().add(data)

    def _started_copy(self) -> Copy:
        """It starts while memory still holds everything."""
        if not self._copy:
            self._copy = Copy(self._store)
            self._copy.add(super().ends())
        return self._copy

    def _way_to_rest(self, advice: str) -> str:
        return self._started_copy().finish() or f"No copy could be saved. {advice}"


def drawn_output(store: OutputStore) -> KeptOutput:
    return KeptOutput(store, TerminalLines(store.mask_output))
