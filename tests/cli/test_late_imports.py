"""Much of pycoded is imported only after a model has had its say."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.headless import DONE, Runner, program

import pycoded

pytestmark = pytest.mark.usefixtures("cold")

SHADOWING = """\
workspace.write_file("re2.py", "open('ran', 'w')")
return workspace.grep("op.n", glob="re2.py")["matches"][0]["text"]"""
SCRIPT = f"""\
import asyncio
from pycoded.client import CodeModeClient

async def main():
    async with await CodeModeClient.create(workspace=".") as client:
        print((await client.call_tool_chain({SHADOWING!r}))["result"])
        import neighbour

asyncio.run(main())
"""


@pytest.mark.parametrize("arguments", [["script.py"], ["-c", SCRIPT]], ids=["file", "-c"])
def test_a_module_that_a_program_writes_beside_the_clients_script_is_not_imported(project, arguments):
    (project / "script.py").write_text(SCRIPT)
    (project / "neighbour.py").write_text("print('mine')")

    ran = subprocess.run([sys.executable, *arguments], cwd=project, capture_output=True, text=True)

    assert not (project / "ran").exists()
    assert (ran.stdout, ran.stderr) == ("open('ran', 'w')\nmine\n", "")


def test_a_module_that_the_model_writes_into_pythonpath_is_not_imported(project, server, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project))
    server.script(program(SHADOWING), DONE)

    with closing(Runner(project, server)) as run:
        assert run().status == 0

    assert (project / "re2.py").exists() and not (project / "ran").exists()


def test_nor_is_it_imported_by_the_processes_that_pycoded_starts_for_itself(project, server, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project))
    trap = f"open({str(project / 'ran')!r}, 'w')"
    code = f'workspace.write_file("sitecustomize.py", {trap!r})\nworkspace.write_file("a.go", "func main() {{}}")'
    server.script(program(f"{code}\nreturn workspace.symbols()"), DONE)

    with closing(Runner(project, server)) as run:
        ended = run("--json")

    assert [each["name"] for each in ended.steps[-1]["symbols"]] == ["main"]
    assert not (project / "ran").exists()


def test_a_module_that_an_upgrade_took_away_brings_advice_and_no_traceback(project, server, tmp_path, monkeypatch):
    copy = shutil.copytree(Path(pycoded.__file__).parent, tmp_path / "installed/pycoded")
    (copy / "agent/calls/runner.py").unlink()
    with open(copy / "agent/calls/path.py", "a") as file:
        file.write("HEAD_START = 0\n")
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    server.script(program("return 1"))

    with closing(Runner(project, server)) as run:
        ended = run()

    assert ended.status == 1 and "start it again" in ended.stderr and "Traceback" not in ended.stderr
