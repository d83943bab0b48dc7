"""A Workspace on a Project of its own, with no rules and no agent."""

import os
from contextlib import closing, contextmanager

from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace


@contextmanager
def open_workspace(root, env=os.environ, added=()):
    with closing(Project(root, env, added=added)) as project:
        yield Workspace(project)
