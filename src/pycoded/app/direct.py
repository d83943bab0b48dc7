"""Tool calls that come from a shell or from Python, with no model and no person to ask."""

from collections.abc import Iterable
from pathlib import Path

from pycoded.agent.calls.runner import CallRunner
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.rules import Rules
from pycoded.auth.manager import AuthManager
from pycoded.errors import PycodedError
from pycoded.tools.registry import Registry
from pycoded.tools.tool import Tool
from pycoded.workspace.process.shell import allowed_environment
from pycoded.workspace.workspace import Workspace


def workspace_root(directory: str | Path) -> Path:
    if not Path(directory).is_dir():
        raise PycodedError(f"The workspace {directory} is not a directory.")
    return Path(directory).resolve()


def direct_runner(tools: Iterable[Tool], root: Path, auth: AuthManager) -> tuple[CallRunner, Workspace]:
    """The user's deny rules hold, but no read need come before an edit. Close the workspace afterwards."""
    workspace = Workspace(root, allowed_environment(()))
    workspace.ledger.is_enforced = False
    policy = ExecutionPolicy(Registry(tools), None, lambda event: None, Rules.guarding(auth.config, workspace))
    return CallRunner((), policy, workspace, auth, lambda event: None), workspace
