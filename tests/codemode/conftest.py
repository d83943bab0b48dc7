import pytest
from support.toolbox import Toolbox

from pycoded.codemode.interpreter import Interpreter


@pytest.fixture
async def interpreter():
    started = Interpreter()
    yield started
    await started.close()


@pytest.fixture
def run(interpreter):
    async def result_of(code, toolbox=None, timeout=60):
        return (await interpreter.run(code, toolbox or Toolbox(), timeout)).result

    return result_of
