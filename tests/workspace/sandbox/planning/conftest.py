from contextlib import ExitStack
from functools import partial

import pytest
from support.plans import open_planning


@pytest.fixture
def planning(project):
    """Opens a Planner, on `project` unless given another root."""
    with ExitStack() as opened:
        yield lambda root=project, **options: opened.enter_context(open_planning(root, **options))


@pytest.fixture
def inside(planning, sandboxed):
    """Like `planning`, once for each rung, and able to run commands."""
    return partial(planning, rung=sandboxed)
