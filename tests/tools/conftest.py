import os
import subprocess

import pytest

from pycoded.tools.assistant import ASSISTANT_TOOLS
from pycoded.tools.tool import ToolContext
from pycoded.workspace.workspace import Workspace


@pytest.fixture
def workspace(project, home):
    workspace = Workspace(project, os.environ)
    yield workspace
    workspace.close()


@pytest.fixture
def call(workspace):
    """Call a tool as the model would. Every result must fit the 32 KiB limit by itself."""

    def call(name, context=None, **arguments):
        (tool,) = (tool for tool in ASSISTANT_TOOLS if tool.name == name)
        result = tool.function(ToolContext(workspace, **context or {}), **tool.validate(arguments))
        assert len(result.encode(errors="surrogatepass")) <= 32 * 1024
        return result

    return call


@pytest.fixture
def accept(workspace):
    return lambda: workspace.apply(workspace.staging.close())


@pytest.fixture
def make(project):
    def make(files):
        for name, content in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return make


@pytest.fixture
def git(project, home):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=project, check=True, capture_output=True, text=True).stdout

    git("init")
    return git
