from contextlib import ExitStack

import pytest
from support.plans import open_planning


@pytest.fixture
def planning(project):
    """Opens a Planner, on `project` unless given another root."""
    with ExitStack() as opened:
        yield lambda root=project, **options: opened.enter_context(open_planning(root, **options))
