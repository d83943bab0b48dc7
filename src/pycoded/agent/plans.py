"""Plan mode's own parts: the plan, the model's questions, and the user's go-ahead."""

import re
from dataclasses import dataclass
from datetime import date

from msgspec import Struct

from pycoded.workspace.edit.writing import write_new_file
from pycoded.workspace.workspace import Workspace

_GO = re.compile(
    r"\b(?:implem[eé]nt(?!aci|ation)|execut(?!ion|able)|ejec[uú]t(?!able)|go ahead|proceed|comenz|comienz"
    r"|hazlo|constru[iy]|(?<!más )(?<!mas )adelante|(?:do it|build it|dale)\b)"
)
_QUESTION = re.compile(
    r"[?¿？]|(?:^|[.,;!\n]) *(?:how|what|why|when|where|which|who|should|shall|(?:can|do) (?:you|we|i)|did"
    r"|could|would|will you|is|are|does|c[oó]mo|qué|por qué|cu[aá]ndo|dónde|cuál|deber[ií]a\w*|podr[ií]a\w*)\b"
)
_NEGATION = re.compile(
    r"n['’]t\b|\b(?:no|not|dont|cannot|never|wait|hold|stop|before|until|unless|if|instead|rather|avoid|explain"
    r"|nothing|nada|nunca|jamás|ni|tampoco|espera\w*|antes|evita|explica\w*)\b"
)
_WITHOUT = re.compile(r"\b(?:without|sin)\b")  # negates only what follows it
_PUT_OFF = re.compile(r"\b(?:yet|later|not now|todav[ií]a|a[uú]n no|más tarde|ahora no)\b")
_COURTESY = re.compile(r"\bno (?:problem|worries|hay problema)\b")
_CLAUSE_END = re.compile(r"[.,;!\n]|\b(?:but|pero)\b|$")


def is_go_ahead(message: str) -> bool:
    """When in doubt, no: staying read-only costs the user one more key."""
    text = _COURTESY.sub("", message.lower())
    verb = _GO.search(text)
    if not verb or _QUESTION.search(text) or _PUT_OFF.search(text) or _WITHOUT.search(text, 0, verb.start()):
        return False
    clause_end = _CLAUSE_END.search(text, verb.end())
    assert clause_end
    condition = _NEGATION.search(text, 0, clause_end.start())
    later_negation = _NEGATION.search(text, clause_end.start())
    return not condition and not (later_negation and _GO.search(text, later_negation.end()))


class Clarification(Struct, frozen=True):
    question: str
    options: tuple[str, ...]
    prose: str  # the reply without the block


def find_clarification(reply: str) -> Clarification | None:
    """None unless the first block has a question and at least two options."""
    before, _, rest = reply.partition("<clarification>")
    block, closed, after = rest.partition("</clarification>")
    questions, options = _contents(block, "question"), _contents(block, "option")
    if not closed or not questions or len(options) < 2:
        return None
    return Clarification(questions[0], options, (before + after).strip())


def _contents(block: str, tag: str) -> tuple[str, ...]:
    pieces = (piece.partition(f"</{tag}>") for piece in block.split(f"<{tag}>")[1:])
    return tuple(text.strip() for text, closed, _ in pieces if closed and text.strip())


@dataclass
class Plan:
    text: str
    is_saved: bool = False
    awaits_go_ahead: bool = True  # until plan mode is left; it can be saved after that too

    def default_name(self) -> str:
        first_line = self.text.strip().partition("\n")[0]
        words = re.sub(r"[^A-Za-z0-9\s]", "", first_line).lower().split()[:4]
        return f"plan_{date.today():%Y-%m-%d}_{'_'.join(words)[:80] or 'plan'}.md"

    def save(self, workspace: Workspace, name: str) -> str:
        """Write it to a new file, and return its path."""
        path = write_new_file(workspace.pipeline, name or self.default_name(), self.text.strip() + "\n", "/plan save")
        self.is_saved = True
        return path
