import pytest
from support.headless import Runner


@pytest.fixture
def run(project, server):
    runner = Runner(project, server)
    yield runner
    runner.close()
