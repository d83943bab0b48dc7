import os
import subprocess
import sys
from pathlib import Path

import support.chat
from support.server import Reply

WITHOUT_A_SCREEN = """
import sys
from pathlib import Path
from support.chat import Chat

chat = Chat(Path.cwd(), sys.argv[1])
chat.say("/help")
chat.say("Hello")
chat.session.close()
print(chat.replies, [name for name in sys.modules if name.startswith(("textual", "pycoded.tui"))])
"""


def test_the_assistant_runs_a_command_and_a_turn_without_loading_textual(server, project):
    server.script(Reply("Hi."))
    env = os.environ | server.env("openrouter") | {"PYTHONPATH": str(Path(support.chat.__file__).parents[1])}
    command = [sys.executable, "-c", WITHOUT_A_SCREEN, server.model("openrouter")]
    finished = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert finished.stdout == "['Hi.'] []\n", finished.stderr
