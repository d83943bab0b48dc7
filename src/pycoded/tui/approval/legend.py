"""The keys that the approval panel lists. Each row fits a terminal of 60 columns."""

from typing import Literal

from textual.strip import Strip

from pycoded.terminal_text import visible
from pycoded.tui import theme
from pycoded.tui.text import wrap
from pycoded.tui.widgets.rows import line

Readiness = Literal["waiting", "behind draft", "ready", "answering", "giving reason"]

_KEY = theme.ACCENT + theme.STRONG


def legend(readiness: Readiness, can_pick: bool, is_partial: bool, always: str, width: int) -> list[Strip]:
    if readiness == "waiting":
        return [Strip.join([line(("Keys go to the prompt until you pause  ", theme.MUTED)), _keys("Esc reject")])]
    if readiness == "behind draft":
        return [_keys("Tab to answer (your draft is kept)", "Esc reject")]
    if readiness == "answering":
        return [line(("Taking your answer, unless you go on typing", theme.MUTED))]
    if readiness == "giving reason":
        effect = "applies ✓ and sends it" if is_partial else "rejects and sends it"
        return [line(("Type your reason in the prompt below.", theme.STRONG)), _keys(f"Enter {effect}", "Esc back")]
    rows = [_keys("↑↓ hunk", "←→ file", "Space toggle hunk", "f toggle file")] if can_pick else []
    rows.append(_keys(f"y/Enter {'apply ✓' if is_partial else 'approve'}", "n/Esc reject", "r reason", "a approve all"))
    if always:
        first, *rest = wrap("always allow " + visible(always).replace("\n", "\\n"), width - len("+ "))
        rows += [_keys(f"+ {first}"), *(line((f"  {row}", theme.PLAIN)) for row in rest)]
    return rows


def _keys(*hints: str) -> Strip:
    """Each hint is a key, a space, and what it does."""
    pairs = (hint.split(" ", 1) for hint in hints)
    return line(*(span for key, effect in pairs for span in ((key, _KEY), (f" {effect}  ", theme.PLAIN))))
