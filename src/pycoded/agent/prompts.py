"""The system prompt of each mode. It depends on nothing that changes between turns, so caches hit."""

from pathlib import Path

from pycoded.agent.mode import RuntimeMode
from pycoded.agent.policy import MAX_CALLS, WRITES_PER_NOTICE
from pycoded.masking import encodable

_CHAT = """\
You are pycoded, a coding assistant in a terminal. Give concise help, with short examples. \
You have no tools in this mode."""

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


class PromptBuilder:
    def __init__(self, root: Path) -> None:
        self._root = encodable(str(root))

    def system(self, mode: RuntimeMode) -> str:
        template = _CHAT if mode is RuntimeMode.CHAT else _AGENT
        return template.format(root=self._root, calls=MAX_CALLS, writes=WRITES_PER_NOTICE)
