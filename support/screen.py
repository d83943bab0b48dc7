"""The App on Textual's pilot, over a real State. The test plays the agent's part."""

import asyncio
import contextlib
import time
from pathlib import Path

from textual import events

from pycoded.agent.events import Status
from pycoded.agent.permissions.approval import Approval
from pycoded.app.state import State, UserEntry
from pycoded.extensions.commands import CommandCatalog
from pycoded.models.model import Model
from pycoded.tools.tool import Risk
from pycoded.tui.app import PycodedApp
from pycoded.tui.panels.typing_gate import KeyGate
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node


class Intents:
    """Records what the screen asks of the session and the commands. It has no plugins."""

    def __init__(self, state):
        self.state = state
        self.catalog = CommandCatalog()
        self.sent, self.commands, self.decisions, self.cancels = [], [], [], 0

    def start(self):
        pass

    def warm(self):
        pass

    def send_or_queue(self, text):
        self.sent.append(text)

    def cancel(self):
        self.cancels += 1

    def decide(self, approval, decision):
        self.decisions.append(decision)
        with self.state.edit():
            self.state.approval = None

    def take_key(self, key):
        return False

    def show_overlays(self, show):
        pass

    def runs_during_turn(self, text):
        return False

    def handle(self, text):
        if text.startswith("/"):
            self.commands.append(text)
        return text.startswith("/")


class Ui:
    def __init__(self):
        self.state = State(Status(Model.parse("claude-sonnet-5-5"), login="API"))
        self.intents = Intents(self.state)
        self.app = PycodedApp(self.state, self.intents, self.intents, self.intents, Path("/srv/shop"))
        self.now = 0.0
        self.app.chat.review.gate = KeyGate(lambda: self.now)
        self.pilot = None

    @property
    def draft(self):
        return self.app.chat.prompt.editor.message

    @property
    def text(self):
        return "".join(strip.text.rstrip() + "\n" for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, {"space": " "}.get(key)))
        await self.settle()
        while self.app.chat.review.panel.readiness == "answering":
            await asyncio.sleep(0.02)
            await self.settle()

    async def type(self, text):
        await self.press(*("space" if character == " " else character for character in text))

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def settle(self):
        await self.pilot.pause()
        while self.state.is_frame_due:
            await asyncio.sleep(0.01)
        await self.pilot.pause()

    async def shows(self, text):
        async with asyncio.timeout(20):
            while text not in self.text:
                await asyncio.sleep(0.02)

    async def change(self, *entries, **fields):
        with self.state.edit():
            self.state.entries += entries
            for name, value in fields.items():
                setattr(self.state, name, value)
        await self.settle()

    async def start_turn(self, question="Fix the total"):
        await self.change(UserEntry(question), activity="Thinking", busy_since=time.monotonic())

    async def pause_typing(self):
        """The panel's timer goes by the real clock, so its work is done early. The tests in a terminal wait for it."""
        self.now += 1
        self.app.chat.review._show()
        await self.shows("y/Enter")


@contextlib.asynccontextmanager
async def open_ui(width=80, height=24):
    ui = Ui()
    async with ui.app.run_test(size=(width, height)) as ui.pilot:
        await ui.settle()
        yield ui


def command_approval(command="pytest -q", warning=""):
    return Approval(
        ("1",), "run_command", Risk.DANGEROUS, {"command": command}, warning=warning, shell_argument="command"
    )


def edit_approval(before, after):
    change = FileChange("cart.py", Node("file", before.encode()), Node("file", after.encode()))
    return Approval(("1",), "edit_file", Risk.CONFIRM, {}, ChangeSet((change,)), words=f"Edit {change.path}")


def after_approval(command="ruff format ."):
    changes = edit_approval("total=1\n", "total = 1\n").changes
    arguments = {"command": command}
    return Approval(("1",), "run_command", Risk.CONFIRM, arguments, changes, shell_argument="command", occasion="after")


def files_approval(count, occasion="before"):
    """Each file has two hunks: on line 1, and on lines 32 and 33."""
    middle = b"same\n" * 30
    changes = (
        FileChange(
            f"src/part{n}.py",
            Node("file", b"top%d\n%bend\n" % (n, middle)),
            Node("file", b"TOP%d\n%bEND%d\nMORE\n" % (n, middle, n)),
        )
        for n in range(count)
    )
    name = "the last turn" if occasion == "later" else "edit_file"
    return Approval(("1",), name, Risk.CONFIRM, {}, ChangeSet(tuple(changes)), occasion=occasion)


def grant_approval(text="A command wants to reach example.test."):
    return Approval(("1",), "network", Risk.CONFIRM, {}, warning=text, always="example.test", occasion="grant")
