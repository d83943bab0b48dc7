"""Tool calls that come from a shell or from Python, with no model and no person to ask."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from pycoded.agent.calls.runner import CallRunner
from pycoded.agent.events import JobsChanged, Listener
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.rules import Rules
from pycoded.auth.manager import AuthManager
from pycoded.errors import PycodedError
from pycoded.tools.registry import Registry
from pycoded.tools.tool import Tool
from pycoded.workspace.process.shell import allowed_environment
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace


def workspace_root(directory: str | Path) -> Path:
    if not Path(directory).is_dir():
        raise PycodedError(f"The workspace {directory} is not a directory.")
    return Path(directory).resolve()


def open_project(root: Path, auth: AuthManager, env: Mapping[str, str], emit: Listener) -> tuple[Project, Rules]:
    rules = Rules(auth.config, root.resolve())
    project = Project(
        root,
        env,
        denials=rules.denials,
        on_credentials=auth.learn,
        on_jobs_change=lambda running: emit(JobsChanged(running)),
    )
    auth.config.refresh()  # opening the project brings along its rules, if it has moved
    return project, rules


def direct_runner(tools: Iterable[Tool], root: Path, auth: AuthManager) -> tuple[CallRunner, Workspace]:
    """The user's deny rules hold, but no read need come before an edit. Close the project afterwards."""
    project, rules = open_project(root, auth, allowed_environment(()), lambda event: None)
    workspace = Workspace(project, requires_reads=False)
    policy = ExecutionPolicy(Registry(tools), None, lambda event: None, rules)
    return CallRunner((), policy, workspace, auth, lambda event: None), workspace
