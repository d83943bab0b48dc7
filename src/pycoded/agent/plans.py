"""What a turn can end with for the user to answer: a question, in any mode, or a plan, with its go-ahead."""

import re
from collections.abc import Sequence
from datetime import date
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from pycoded.agent.conversation import MODE
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.messages import AssistantMessage, Message, UserMessage
from pycoded.patterns import regex
from pycoded.workspace.edit.writing.new_file import write_new_file
from pycoded.workspace.workspace import Workspace

QUESTION_TAG = "<clarification>"
_GO = regex(
    r"\b(?:implem[eé]nt(?!aci|ation)|execut(?!ion|able)|ejec[uú]t(?!able)|go ahead|proceed|comenz|comienz"
    r"|hazlo|constru[iy]|(?<!más )(?<!mas )adelante|(?:do it|build it|dale)\b)"
)
_QUESTION = regex(
    r"[?¿？]|(?:^|[.,;!\n]) *(?:how|what|why|when|where|which|who|should|shall|(?:can|do) (?:you|we|i)|did"
    r"|could|would|will you|is|are|does|c[oó]mo|qué|por qué|cu[aá]ndo|dónde|cuál|deber[ií]a\w*|podr[ií]a\w*)\b"
)
_NEGATION = regex(
    r"n['’]t\b|\b(?:no|not|dont|cannot|never|wait|hold|stop|before|until|unless|if|instead|rather|avoid|explain"
    r"|nothing|nada|nunca|jamás|ni|tampoco|espera\w*|antes|evita|explica\w*)\b"
)
_WITHOUT = regex(r"\b(?:without|sin)\b")  # negates only what follows it
_PUT_OFF = regex(r"\b(?:yet|later|not now|todav[ií]a|a[uú]n no|más tarde|ahora no)\b")
_COURTESY = regex(r"\bno (?:problem|worries|hay problema)\b")
_CLAUSE_END = regex(r"[.,;!\n]|\b(?:but|pero)\b|$")
_CODE_BLOCK = regex(r"^ *(```|~~~).*?(?:^ *\1|\Z)", re.MULTILINE | re.DOTALL)
_FENCE = regex(r"^ *(?:```|~~~)", re.MULTILINE)
_EMPTY_FENCE = regex(r"^(```|~~~)\w*\s+\1\Z", re.MULTILINE)
_HEADING = regex(r"^(?:#{1,6} .+|\*\*[^*\n]+\*\*:?\r?$)", re.MULTILINE)
_ITEM = regex(r"^(?: {0,3}(?:\d+[.)]|[-*+]) |(?:#{1,6} |\*\*)(?:\w+ )?\d+[.):])", re.MULTILINE)
_LEAD_IN = regex(r"^\w.*:\r?$", re.MULTILINE)
_SHORTEST_PROSE = 200
_PLAN_WORD = regex(r"\b(?:plan|steps?|pasos?)\b", re.IGNORECASE)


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

    @property
    def shown(self) -> str:
        return f"{self.prose}\n\n{self.question}".strip()


def find_clarification(reply: str) -> Clarification | None:
    """None unless the first block has a question and at least two options. One that is quoted as code is no block."""
    before, _, rest = reply.partition(QUESTION_TAG)
    is_fenced = len(_FENCE.findall(before)) % 2 and rest.rpartition("</clarification>")[2].strip("`~ \r\n")
    if is_fenced or before.endswith("`"):  # a fence around the reply's last words is only a model's habit
        return None
    block, closed, after = rest.partition("</clarification>")
    questions, options = _contents(block, "question"), _contents(block, "option")
    if not closed or not questions or len(options) < 2:
        return None
    return Clarification(questions[0], options, _EMPTY_FENCE.sub("", (before + after).strip()).strip())


def open_question(transcript: Sequence[Message]) -> Clarification | None:
    """The one that it ends with, notes aside."""
    last = next((each for each in reversed(transcript) if not (isinstance(each, UserMessage) and each.is_note)), None)
    return find_clarification(last.text) if isinstance(last, AssistantMessage) else None


def _contents(block: str, tag: str) -> tuple[str, ...]:
    pieces = (piece.partition(f"</{tag}>") for piece in block.split(f"<{tag}>")[1:])
    return tuple(text.strip() for text, closed, _ in pieces if closed and text.strip())


def without_markup(reply: AssistantMessage, *, is_last: bool = False) -> str:
    """A reply's text as the user was shown it: a question without its tags, and with options only until its answer."""
    if reply.calls or not (asked := find_clarification(reply.text)):
        return reply.text
    return "\n".join([asked.shown, *(f"{n}. {option}" for n, option in enumerate(asked.options, 1) if is_last)])


class Form(IntEnum):
    """How much a reply looks like a plan. Nothing else tells a revised plan from a remark on it."""

    REMARK = 0
    PROSE = 1  # long enough to be a plan
    OUTLINE = 2  # a heading or a list, as an answer may have too
    PLAN = 3

    @classmethod
    def of(cls, reply: str) -> "Form":
        text = _CODE_BLOCK.sub("", reply)
        headings, has_list = _HEADING.findall(text), len(_ITEM.findall(text)) > 1
        if not (headings or has_list):
            return cls.PROSE if len(reply) >= _SHORTEST_PROSE else cls.REMARK
        has_title = any(each.startswith("# ") for each in headings)
        is_named = any(map(_PLAN_WORD.search, (*headings, *_LEAD_IN.findall(text))))
        return cls.PLAN if has_title or (has_list and (is_named or len(headings) > 1)) else cls.OUTLINE


class PlanReady(Struct, frozen=True):
    """A plan awaits the user's choice: a turn is about to end with it, or its conversation was opened."""

    title: str


class Plan(Struct):
    text: str
    form: Form
    needs_saving: bool  # until it is saved or carried out
    awaits_go_ahead: bool = True  # until plan mode is left; it can be saved after that too

    @property
    def title(self) -> str:
        heading = _HEADING.search(_CODE_BLOCK.sub("", self.text))
        return heading[0].strip("#*: \t\r") if heading else ""

    def mark_carried_out(self) -> None:
        self.needs_saving = self.awaits_go_ahead = False

    def default_name(self) -> str:
        first_line = self.text.strip().partition("\n")[0]
        words = re.sub(r"[^A-Za-z0-9\s]", "", first_line).lower().split()[:4]
        return f"plan_{date.today():%Y-%m-%d}_{'_'.join(words)[:80] or 'plan'}.md"

    def save(self, workspace: Workspace, name: str) -> str:
        """Write it to a new file, and return its path."""
        path = write_new_file(workspace.pipeline, name or self.default_name(), self.text.strip() + "\n", "/plan save")
        self.needs_saving = False
        return path


def may_be_plan(reply: str) -> bool:
    return bool(reply.strip()) and QUESTION_TAG not in reply


def plan_after(plan: Plan | None, reply: str) -> Plan | None:
    """The plan that stands once a turn in plan mode ends with this reply. A remark does not replace a plan."""
    if not may_be_plan(reply):
        return plan
    form = Form.of(reply)
    if plan and form < (plan.form if plan.awaits_go_ahead else min(plan.form, Form.OUTLINE)):
        return plan
    return Plan(reply, form, needs_saving=form > Form.PROSE)


def plan_in(transcript: Sequence[Message], known: Plan | None) -> Plan | None:
    """The plan that stands at the end of a transcript. If it has none, the `known` one can still be saved."""
    plan, mode = None, ""
    for message in transcript:
        if isinstance(message, UserMessage):
            mode = dict(message.tells).get(MODE, mode)
        elif isinstance(message, AssistantMessage) and mode == RuntimeMode.PLAN and not message.calls:
            plan = plan_after(plan, message.text)
        if plan and mode != RuntimeMode.PLAN:
            plan.mark_carried_out()
    if plan is None:
        return known and replace(known, awaits_go_ahead=False)
    plan.needs_saving &= bool(known and known.text == plan.text and known.needs_saving)
    return plan
