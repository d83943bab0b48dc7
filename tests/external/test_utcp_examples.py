"""The runner behind `make demo`, on a copy of the examples with idle scripts, and one that fails."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
IDLE_SERVER = """
import os, signal, socket
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
signal.pause()
"""


@pytest.mark.parametrize(
    ("script", "replacement", "status", "said"),
    [
        ("clients/http_client.py", "raise SystemExit('Wrong answer.')", 1, "Failed: http."),
        ("servers/http_server.py", "raise SystemExit('No luck.')", 1, "http server did not start.\nNo luck."),
        ("clients/http_client.py", f"import os, time; os.kill(os.getppid(), {signal.SIGINT}); time.sleep(99)", 130, ""),
    ],
    ids=["wrong answer", "dead server", "interrupt"],
)
def test_a_demo_that_ends_badly_says_so_and_leaves_no_process(tmp_path, script, replacement, status, said):
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples")
    for client in [*copy.glob("clients/*.py"), copy / "code_mode.py"]:
        client.write_text("")
    for server in copy.glob("servers/*_server.py"):
        if "aiohttp" in server.read_text():  # which is slow to import
            server.write_text(IDLE_SERVER)
    (copy / script).write_text(replacement)
    done = subprocess.run([sys.executable, copy / "run.py", "demo", "standard"], capture_output=True, text=True)
    assert done.returncode == status
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    commands = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if f"{copy}{os.sep}" in command]
