"""Decides, for every call from any source, whether it may run and whether the user is asked."""

import time

from pycoded.agent.approval import Approval, Decision, Reviewer
from pycoded.agent.events import Listener, Notice
from pycoded.agent.mode import RuntimeMode
from pycoded.agent.permissions.rules import Rules
from pycoded.errors import ToolError
from pycoded.tools.registry import Registry
from pycoded.tools.tool import Reach, Risk, Tool

MAX_CALLS = 200
WARNING_CALL = 160
WRITES_PER_NOTICE = 50
LISTED_TOOLS = 40


class ExecutionPolicy:
    def __init__(
        self, registry: Registry, reviewer: Reviewer | None, emit: Listener, rules: Rules | None = None
    ) -> None:
        """With no reviewer, the run is unattended: every registered tool is allowed, and nothing is asked."""
        self._registry = registry
        self._reviewer = reviewer
        self._emit = emit
        self.rules = rules
        self.is_attended = reviewer is not None
        self.seconds_waited = 0.0
        self.mode = RuntimeMode.AGENT
        self.approve_all = False
        self.reset_counters()

    def set_mode(self, mode: RuntimeMode) -> None:
        self.mode = mode
        self.approve_all &= mode is RuntimeMode.AGENT

    def reset_counters(self) -> None:
        self._calls = self._writes = 0
        self._is_warned = False

    def allowed_tools(self, reach: Reach) -> list[Tool]:
        return [tool for tool in self._registry if reach in tool.reach and self._mode_allows(tool)]

    def find_tool(self, name: str, reach: Reach) -> Tool:
        tool = self._registry.find(name)
        if tool is None or reach not in tool.reach:
            names = ", ".join(allowed.name for allowed in self.allowed_tools(reach)[:LISTED_TOOLS]) or "none"
            raise ToolError(f"There is no tool named {name!r}. Available: {names}.")
        self.check_mode(tool)
        return tool

    def check_mode(self, tool: Tool) -> None:
        if not self._mode_allows(tool):
            raise ToolError(f"{tool.name} is not available in {self.mode} mode.")

    def count_call(self, name: str) -> bool:
        """Return whether the turn's budget has room for this call."""
        if not self.is_attended:
            return True  # it has a limit on requests instead
        self._calls += 1
        tool = self._registry.find(name)
        if tool is None or tool.risk is not Risk.SAFE:
            self._writes += 1
            if self._writes % WRITES_PER_NOTICE == 0:
                self._emit(Notice(f"{self._writes} changing calls so far in this turn. Esc stops it."))
        return self._calls <= MAX_CALLS

    def take_budget_warning(self) -> str | None:
        if self._is_warned or self._calls < WARNING_CALL:
            return None
        self._is_warned = True
        return f"{max(0, MAX_CALLS - self._calls)} tool calls remain in this turn. Do the most important work first."

    async def review(self, approval: Approval) -> Decision:
        """The only place where a confirmation is waived."""
        if self._reviewer is None:
            return Decision(not approval.warning, reason=approval.warning)
        if not approval.warning and (approval.risk is Risk.SAFE or self.approve_all):
            return Decision(approved=True)
        asked = time.monotonic()
        decision = await self._reviewer(approval)
        self.seconds_waited += time.monotonic() - asked
        self.approve_all |= decision.approve_all and self.mode is RuntimeMode.AGENT
        return decision

    def _mode_allows(self, tool: Tool) -> bool:
        return self.mode is RuntimeMode.AGENT or (self.mode is RuntimeMode.PLAN and tool.risk is Risk.SAFE)
