"""The few lines of an unreviewed change that its row shows, and that are saved with its result."""

from itertools import islice

from pycoded.messages import DiffStart
from pycoded.text.cutting import shorten
from pycoded.text.masking import MASK, Gate
from pycoded.workspace.edit.changes import ChangeSet, FileChange
from pycoded.workspace.edit.diffs import DiffLine
from pycoded.workspace.edit.long_lines import compare
from pycoded.workspace.secrets import Secrets, holds_secret

SHOWN_LINES = 8
LINE_CHARACTERS = 200
MAX_FILE_BYTES = 256 * 1024  # the whole file is masked, which takes time


def diff_start(changes: ChangeSet, gate: Gate, secrets: Secrets) -> DiffStart | None:
    """From the first file that is still there and may be quoted, with a line of context on each side."""
    items = (item for item in changes.items if not secrets.has_secret_name(item.path))
    if not (change := next((each for item in items for each in item.diffs if _may_quote(each, secrets)), None)):
        return None
    hunk = change.hunks[0].lines
    changed = [index for index, line in enumerate(hunk) if line.sign != " "]
    shown = list(islice(hunk, max(changed[0] - 1, 0), changed[-1] + 2))[:SHOWN_LINES]
    # Some credentials are known only by the lines around them, so a line must survive the masking of its whole file.
    masked = "\n".join(gate.mask(_text(node.content)) for node in (change.before, change.after) if node)
    texts = [gate.mask(_text(line.content).rstrip("\r\n")) for line in shown]
    texts = [text if text in masked else MASK for text in texts]
    abridged = _at_their_changes(shown, texts)
    lines = tuple(
        (line.sign, line.number, shorten(abridged.get(text, text), LINE_CHARACTERS))
        for line, text in zip(shown, texts, strict=True)
    )
    more = sum(changes.line_counts() or ()) - sum(line.sign != " " for line in shown)
    return DiffStart(gate.mask(change.path), lines, more)


def _at_their_changes(lines: list[DiffLine], texts: list[str]) -> dict[str, str]:
    """Shorter forms of the long lines whose change would be cut off."""
    long = [(line.sign, text) for line, text in zip(lines, texts, strict=True) if len(text) > LINE_CHARACTERS]
    forms = {}
    for pair in zip(*([text for sign, text in long if sign == side] for side in "-+"), strict=False):
        for text, stretches in zip(pair, compare(*pair) or (), strict=False):
            forms[text] = "".join("…" if kind == "left out" else part for kind, part in stretches)
    return forms


def _may_quote(change: FileChange, secrets: Secrets) -> bool:
    contents = [node.content for node in (change.before, change.after) if node]
    if not change.after or max(map(len, contents)) > MAX_FILE_BYTES or not change.hunks:
        return False
    return not secrets.has_secret_name(change.path) and not any(map(holds_secret, contents))


def _text(content: bytes) -> str:
    return content.decode(errors="backslashreplace")
