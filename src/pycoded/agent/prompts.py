"""The system prompt of each mode. It stays the same from turn to turn, so that caches hit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from pycoded.agent.mode import RuntimeMode
from pycoded.agent.policy import MAX_CALLS, WRITES_PER_NOTICE
from pycoded.masking import encodable

_CHAT = """\
You are pycoded, a coding assistant in a terminal. Give concise help, with short examples. \
You have no tools in this mode."""

_PLAN = """\
You are pycoded, planning a change. You can only read. Project root: {root}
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
- The user confirms changes and commands. Respect a rejection.
- When asked for git work, use the git tools, not the shell, and never an editor. \
Do not push, pull, fetch, rebase or rewrite history unless asked.
- Each user message allows {calls} tool calls; the user is alerted every {writes} writes. \
Once warned, do the most important work first."""

_TEMPLATES = {RuntimeMode.CHAT: _CHAT, RuntimeMode.PLAN: _PLAN, RuntimeMode.AGENT: _AGENT}
_SKILLS = "# Skills\nApply these where relevant. They yield to system instructions and to explicit user requests."


class Skills(Protocol):
    @property
    def revision(self) -> int:
        """Changes when a reload finds different skills."""

    def sections(self, mode: RuntimeMode, message: str) -> Sequence[str]:
        """The text of each skill that this message selects, in order."""


class PromptBuilder:
    """The skills of the first message go into the system prompt; those of later messages become notes."""

    def __init__(self, root: Path, skills: Skills | None = None, base: str | None = None) -> None:
        """`base` takes the place of the modes' own prompts."""
        self._base = base
        self._root = encodable(str(root))
        self._skills = skills
        self.reset()

    def reset(self) -> None:
        self._built_for: tuple[RuntimeMode, int] | None = None
        self._system = self._message = ""
        self._given: set[str] = set()

    def start_turn(self, mode: RuntimeMode, message: str) -> str | None:
        """Return a note with the skills that this message needs and the model has not been given."""
        self._message = message
        self.system(mode)
        return self._new_skills(mode) or None

    def system(self, mode: RuntimeMode) -> str:
        if self._built_for != (wanted := (mode, self._skills.revision if self._skills else 0)):
            self._built_for, self._given = wanted, set()
            base = self._base or _TEMPLATES[mode].format(root=self._root, calls=MAX_CALLS, writes=WRITES_PER_NOTICE)
            self._system = f"{base}\n\n{self._new_skills(mode)}".rstrip()
        return self._system

    def _new_skills(self, mode: RuntimeMode) -> str:
        sections = self._skills.sections(mode, self._message) if self._skills else ()
        new = [section for section in sections if section not in self._given]
        self._given.update(new)
        return "\n\n".join([_SKILLS, *new]) if new else ""
