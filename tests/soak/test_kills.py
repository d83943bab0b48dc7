"""`kill -9` of the installed command, a random moment after it starts to write."""

import os
import random
import subprocess
import time
from contextlib import suppress

import pytest
from support import warm
from support.chat import PATIENCE, YES, Chat
from support.headless import program
from support.installed import COMMAND
from support.server import Call, Reply, ScriptedServer
from tests.soak.random_model import define_agents, is_subagents
from tests.soak.scale import count
from tests.soak.versions import LINKED, NAMES, NEW, OLD, PLAIN, edits, lay_out, strays, versions

from pycoded.settings.config import UserConfig
from pycoded.store.conversations import Conversations
from pycoded.tui.prompt.box import PLACEHOLDER

ROUTE, MODEL = "openrouter", "openrouter/vendor/mock"
STALL = Reply("Waiting", fault="stall")
SAVED_MODELS = [f"{MODEL}-{number}" for number in range(60)]


def stamps(paths):
    found = []
    for path in paths:
        with suppress(FileNotFoundError):
            found.append(os.stat(path).st_mtime_ns)
    return found


class Scene:
    """Each method starts some work, and kills it."""

    def __init__(self, seed, home, project, server, launch):
        self._random = random.Random(seed)
        self._home, self._project, self._server, self._launch = home, project, server, launch

    def edits_in_the_assistant(self):
        self._server.script(edits(), STALL)
        terminal = self._open()
        terminal.say("Edit them")
        terminal.wait_for("y/Enter approve")
        self._kill_among_files(lambda: terminal.press("y") or terminal.process)

    def edits_in_a_run(self):
        code = f"""
            for path in {NAMES}:
                tool("read_file", path=path, max_lines=1)
                tool("edit_file", path=path, old_text="{OLD}", new_text="{NEW}", replace_all=True)
        """
        self._server.script(program(code), STALL)
        self._kill_among_files(lambda: self._start("run", "Edit them"))

    def undo(self):
        self._server.script(edits(), Reply("Edited."))
        chat = Chat(self._project, MODEL)
        chat.say("Edit them", YES)
        chat.session.close()
        chat.session.agent.conversation.close()
        assert versions(self._project) == {NEW}
        self._kill_among_files(lambda: self._start("undo", "--yes"))

    def config_saves(self):
        terminal, typed = self._open(), "".join(f"/model {name}\r" for name in SAVED_MODELS)
        self._kill(lambda: terminal.type(typed) or terminal.process, [self._home / ".ruby_coded"], 0.03)
        assert UserConfig().is_trusted(self._project) and UserConfig().model in [None, *SAVED_MODELS]

    def conversation_saves(self):
        reads = ([Call("read_file", {"path": name, "max_lines": 2000 - n}) for name in PLAIN[:2]] for n in range(20))
        self._server.script(*(Reply("Reading. " * 2000, calls) for calls in reads), STALL)
        terminal = self._open()
        terminal.say("Read them")
        self._server.wait_for_requests(self._random.randint(1, 4))
        self._kill(lambda: terminal.process, list(self._home.rglob("*.jsonl")), 0.005)
        assert Conversations(self._project).latest().turns()[0].text == "Read them"

    def subagents(self):
        """Two read at once, and then one edits. The kill comes in either part."""
        reads = [Call("read_file", {"path": name}) for name in PLAIN[:2]]
        tasks = [Call("task", {"prompt": "Read", "agent": "explore"})] * 2
        tasks.append(Call("task", {"prompt": "Edit", "agent": "writer"}))

        def answer(request):
            if not is_subagents(request):
                return STALL if request.results else Reply(calls=tasks)
            if "edit_file" in request.tool_names and "Edit" in request.user_texts[-1]:
                return Reply("Edited.") if request.results else edits()
            return Reply("Read.") if request.results else Reply(calls=reads)

        define_agents(self._home)
        self._server.script(*[answer] * 8)
        if self._random.random() < 0.5:
            self._kill_among_files(lambda: self._start("-p", "--mode", "auto", "Share it out"))
            return
        process = self._start("-p", "--mode", "auto", "Share it out")
        try:
            self._server.wait_for_requests(self._random.randint(2, 8))
            time.sleep(self._random.uniform(0, 0.01))
        finally:
            process.kill()
            self.was_killed = process.wait() < 0
        assert not self._server.violations
        assert Conversations(self._project).latest().turns()[0].text == "Share it out"

    def _open(self):
        terminal = self._launch("--model", MODEL)
        terminal.wait_for(PLACEHOLDER)
        return terminal

    def _start(self, *arguments):
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen([COMMAND, *arguments], cwd=self._project, **silent)

    def _kill_among_files(self, start):
        """After the first temporary file, or after some file has begun to change."""
        watched = self._random.choice(["", "", "src", LINKED, self._random.choice(PLAIN)])
        self._kill(start, [self._project / watched], self._random.choice([0, 0.001, 0.01]))

    def _kill(self, start, watched, most_seconds):
        before, deadline = stamps(watched), time.monotonic() + PATIENCE
        process = start()
        try:
            while process.poll() is None and stamps(watched) == before:
                assert time.monotonic() < deadline, "nothing was written"
                time.sleep(0.0001)
            assert stamps(watched) != before, "it ended without writing"
            time.sleep(self._random.uniform(0, most_seconds))
        finally:
            process.kill()
            self.was_killed = process.wait() < 0


@pytest.mark.parametrize("seed", range(count(18, 1)))
@pytest.mark.parametrize(
    "work", ["edits_in_the_assistant", "edits_in_a_run", "undo", "config_saves", "conversation_saves", "subagents"]
)
def test_after_a_kill_files_are_whole_and_the_next_start_tidies_up_and_can_undo(
    work, seed, home, project, server, launch, monkeypatch, record_property
):
    for name, value in server.env(ROUTE).items():
        monkeypatch.setenv(name, value)
    lay_out(project)
    scene = Scene(seed, home, project, server, launch)

    getattr(scene, work)()

    found = versions(project)
    marks = {"kill": scene.was_killed, "left temporary files": strays(project), "left some files new": len(found) > 1}
    marks["tore the hard-linked file"] = not found <= {OLD, NEW}
    record_property("counts", {name: int(bool(mark)) for name, mark in marks.items()})
    assert versions(project, PLAIN) <= {OLD, NEW}

    with ScriptedServer() as second:
        for name, value in second.env(ROUTE).items():
            monkeypatch.setenv(name, value)
        chat = Chat(project, MODEL)
        try:
            assert not strays(project) and versions(project) <= {OLD, NEW}
            assert (project / LINKED).samefile(project / "twin.txt")
            if versions(project) != {OLD}:
                undone = warm.run([COMMAND, "undo", "--yes"], cwd=project)
                assert versions(project) == {OLD}, undone
            for saved in Conversations(project).listing():
                chat.say(f"/resume {saved.id}")
            second.script(Reply("Still here."))
            chat.say("Go on")
            assert chat.replies[-1] == "Still here." and not second.violations
        finally:
            chat.session.close()
    assert not list(home.rglob("crash.log"))
