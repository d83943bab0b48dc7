"""The system prompt of each mode. It stays the same from turn to turn, so that caches hit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.policy import MAX_CALLS, WRITES_PER_NOTICE
from pycoded.agent.requests.instructions import read_instructions
from pycoded.masking import Gate, encodable

_CHAT = """\
You are pycoded, a coding assistant in a terminal. Give concise help, with short examples. \
You have no tools in this mode."""

_PLAN = """\
You are pycoded, planning a change. You can only read, and so can a command. Project root: {root}
Explore first: the root, README, manifests and key sources. Ask only what the code cannot answer, one question per \
reply, with 2-5 concrete options. Prose may come before this block, none after:
<clarification><question>…</question><option>…</option><option>…</option></clarification>
Otherwise reply with a Markdown plan of small steps that cite real files by relative path. Give it a title, then the \
sections Objective, Scope (in and out), Steps (numbered), Dependencies, Risks and, if useful, Estimates."""

_AGENT = """\
You are pycoded, a coding agent in a terminal. Project root: {root}
- Use root-relative paths. Orient from the root; read a file before changing it.
- Say briefly what you will do, do it, then verify it. Keep replies short.
- Batch independent calls in one reply. Prefer edit_file to rewriting a file.
- The user may review changes and refuse commands. Respect a rejection.
- When asked for git work, use the git tools, not the shell, and never an editor. Stage and commit in one reply. \
Do not push, pull, fetch, rebase or rewrite history unless asked.
- Each user message allows {calls} tool calls; the user is alerted every {writes} writes. \
Once warned, do the most important work first."""

_TEMPLATES = {RuntimeMode.CHAT: _CHAT, RuntimeMode.PLAN: _PLAN, RuntimeMode.AGENT: _AGENT}
_SKILLS = "# Skills\nApply these where relevant. They yield to system instructions and to explicit user requests."
_INSTRUCTIONS = (
    "# Instructions\nFollow these files. Later ones win over earlier ones, and the user's requests over all."
)
_ADDED = "The user has added these folders, which you use like the project. Search each by its path: {}"
_CHANGED = "The instruction files have changed. This replaces what they said before."


class Skills(Protocol):
    @property
    def revision(self) -> int:
        """Changes when a reload finds different skills."""

    def sections(self, mode: RuntimeMode, message: str) -> Sequence[str]:
        """The text of each skill that this message selects, in order."""


class PromptBuilder:
    """The first message's instructions and skills go into the system prompt; what is new later becomes a note."""

    def __init__(
        self, root: Path, gate: Gate, skills: Skills | None = None, base: str | None = None, added: Sequence[str] = ()
    ) -> None:
        """`base` takes the place of the modes' own prompts. `added` has the names of the added folders."""
        self._added = _ADDED.format(encodable(", ".join(added))) if added else ""
        self._base = base
        self._root = root
        self._gate = gate
        self._skills = skills
        self.reset()

    def reset(self) -> None:
        self._built_for: tuple[RuntimeMode, int] | None = None
        self._system = self._message = ""
        self._given: set[str] = set()
        self._instructions: str | None = None  # as the model last saw them

    def start_turn(self, mode: RuntimeMode, message: str) -> str | None:
        """Return a note with changed instructions, and the skills that this message needs and the model lacks."""
        self._message = message
        before, self._instructions = self._instructions, self._read_instructions()
        self.system(mode)
        has_changed = before not in (None, self._instructions)
        change = _join(_CHANGED, self._instructions or "There are none now.") if has_changed else ""
        return _join(change, self._new_skills(mode)) or None

    def system(self, mode: RuntimeMode) -> str:
        if self._built_for != (wanted := (mode.for_model, self._skills.revision if self._skills else 0)):
            if self._instructions is None:
                self._instructions = self._read_instructions()
            self._given = set()
            root = encodable(str(self._root))
            template = _TEMPLATES[mode.for_model]
            base = self._base or template.format(root=root, calls=MAX_CALLS, writes=WRITES_PER_NOTICE)
            base = _join(base, "" if mode is RuntimeMode.CHAT else self._added)
            self._system = _join(base, self._gate.mask(_join(self._instructions, self._new_skills(mode)))).rstrip()
            self._built_for = wanted
        return self._system

    def _read_instructions(self) -> str:
        found = read_instructions(self._root)
        parts = [*found.sections, *(f"[{problem}]" for problem in found.problems)]
        return _join(_INSTRUCTIONS, *parts) if parts else ""

    def _new_skills(self, mode: RuntimeMode) -> str:
        sections = self._skills.sections(mode.for_model, self._message) if self._skills else ()
        new = [section for section in sections if section not in self._given]
        self._given.update(new)
        return _join(_SKILLS, *new) if new else ""


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
