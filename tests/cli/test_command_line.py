import os
import shutil
import subprocess
import sys

import pytest
from support.chat import YES
from support.installed import COMMAND
from support.server import Call, Reply
from support.terminal import Terminal

SHELLS = {
    "bash": (["bash", "--norc"], "source ./_pycoded"),
    "zsh": (["zsh", "-f"], "fpath+=$PWD; autoload compinit; compinit -u"),
}
ON_WINDOWS = """
import sys
sys.modules.update(dict.fromkeys(["fcntl", "termios", "pwd", "resource"]))
from pycoded.cli import main
sys.platform = "win32"
main()
"""


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_choices_and_paths(shell, project):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    argv, load = SHELLS[shell]
    (project / "_pycoded").write_bytes(subprocess.check_output([COMMAND, "completion", shell]))
    (project / "storefront").mkdir()
    (project / "stock.yaml").touch()
    with Terminal(argv, project, os.environ) as terminal:
        terminal.type(f"{load}; echo $((6 * 7))loaded\r")
        terminal.wait_for("42loaded")
        for typed, completed in [
            ("un", "undo"),
            ("--resu", "--resume"),
            ("--mode au", "--mode auto"),
            ("run task --allow-sh", "run task --allow-shell"),
            ("run --context r", "run --context repository"),
            ("--add-dir s", "--add-dir storefront"),
            ("run --add-dir s", "run --add-dir storefront"),
            ("run --workspace s", "run --workspace storefront"),
            ("run --tools stoc", "run --tools stock.yaml"),
            ("doc", "doctor"),
            ("doctor --y", "doctor --yes"),
            ("tools ma", "tools manual"),
        ]:
            terminal.type(f"\x15pycoded {typed}\t")
            terminal.wait_for(f"pycoded {completed}")


@pytest.mark.parametrize("arguments", [[], ["run", "task"], ["undo"], ["tools", "list"]])
def test_on_windows_every_command_says_to_use_wsl(arguments, project):
    ended = subprocess.run([sys.executable, "-c", ON_WINDOWS, *arguments], cwd=project, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "WSL" in ended.stderr and "Traceback" not in ended.stderr


@pytest.mark.parametrize("command", ["undo", "recover"])
def test_a_folder_that_has_been_deleted_is_a_plain_error(command, project):
    line = f'mkdir gone && cd gone && rmdir ../gone && exec "$0" {command}'
    ended = subprocess.run(["sh", "-c", line, COMMAND], cwd=project, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr == "pycoded: cannot open the workspace '.': No such file or directory.\n"


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [("1</dev/null", 1, "pycoded: cannot write to standard output: Bad file descriptor.\n"), (">&-", 0, "")],
)
def test_output_that_is_closed_or_cannot_be_written_is_no_crash(redirection, status, said, project):
    line = f'exec "$0" tools manual {redirection}'
    ended = subprocess.run(["sh", "-c", line, COMMAND], cwd=project, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (status, said)


@pytest.mark.parametrize("arguments", [["completion", "bash"], ["recover"], ["undo", "--yes"]])
def test_a_reader_that_has_gone_is_no_crash(chat, server, project, arguments):
    (project / "a").write_text("old")
    server.script(Reply(calls=[Call("run_command", {"command": "echo new > a"})]), Reply("Done."))
    chat.say("go", YES)
    reader, writer = os.pipe()
    os.close(reader)

    ran = subprocess.run([COMMAND, *arguments], cwd=project, stdout=writer, stderr=subprocess.PIPE, check=False)

    os.close(writer)
    assert ran.stderr == b""
