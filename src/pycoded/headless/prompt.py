"""The system prompt of an unattended run. Each request pays for every byte of it."""

from collections.abc import Sequence

from pycoded.codemode.prompt import RULES, interfaces_text
from pycoded.tools.tool import Tool

SNAPSHOT_HEADING = "The files at the start, which count as read. Later tool results outrank them. The task follows."
_ROLE = "You are pycoded, an unattended coding agent. You act through Python programs."
_EDITING = "Any task, however terse, means: read, edit on disk, verify."
_ANSWERING = "Edit files only if the task calls for it."
_METHOD = """\
Inspect and refactor with grep and symbols. Batch reads, and do much in each program, but check results before \
dependent work. For a long rewrite, write_file a draft, append_file sections, review it, then commit_file. \
Honour the task's constraints; invent no bugs or needless edits. Say if no change is justified or tests were not run."""


def system_prompt(instruction: str, tools: Sequence[Tool], *, requires_changes: bool) -> str:
    goal = _EDITING if requires_changes else _ANSWERING
    return f"{_ROLE} {instruction}\n{goal} {_METHOD}\n{RULES}\n{interfaces_text(tools)}"
