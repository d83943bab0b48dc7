"""One way to drive either front end, so that each behaviour is stated once and holds in both."""

import json

from support.chat import NO, YES
from support.headless import DONE, program
from support.server import Call, Reply


def command(text, **options):
    return "run_command", {"command": text, **options}


def ask(chat, server, text, *answers):
    """A turn of the assistant in which the model calls one command, and the user gives these answers."""
    server.script(Reply(calls=[Call(*command(text))]), *([] if NO in answers else [DONE]))
    chat.say("go", *answers)


class Assistant:
    replace_tool = "write_file"

    def __init__(self, open_chat, server):
        self._open_chat, self._server = open_chat, server
        self.added = []  # the folders for --add-dir

    def work(self, *replies, meanwhile=lambda: None):
        """Each reply is a list of (tool, arguments), all approved. `meanwhile` comes before the last reply.

        Return the text of each call's result.
        """
        steps = [Reply(calls=[Call(*call) for call in calls]) for calls in replies]
        self._server.script(*steps[:-1], lambda request: (meanwhile(), steps[-1])[1], DONE)
        chat = self._open_chat(added=self.added)
        chat.send("Do it")
        while True:
            chat.wait(lambda: chat.state.approval not in (None, *chat.asked) or chat.state.activity is None)
            if chat.state.activity is None:
                return self._server.requests[-1].results
            chat.session.decide(chat.next_approval(), YES)


class Headless:
    replace_tool = "rewrite_file"

    def __init__(self, run, server):
        self._run, self._server = run, server
        self.added = []

    def work(self, *replies, meanwhile=lambda: None):
        steps = [
            program("\n".join(f"print(tool({name!r}, **{given!a}))" for name, given in calls)) for calls in replies
        ]
        self._server.script(*steps[:-1], lambda request: (meanwhile(), steps[-1])[1], DONE)
        added = (f"--add-dir={folder}" for folder in self.added)
        ended = self._run("--allow-shell", "--no-require-changes", "--json", "--quiet", *added)
        assert ended.status == 0, ended.stderr
        return [json.dumps(step, ensure_ascii=False) for step in ended.steps]
