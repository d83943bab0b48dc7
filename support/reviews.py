"""Drives the assistant through the review that follows a sandboxed command."""

import json
import tempfile
from pathlib import Path
from threading import Event

from pycoded.agent.later_review import LaterReview
from pycoded.agent.permissions.approval import Decision
from pycoded.agent.permissions.rules import Rule
from pycoded.agent.undo import Undoing
from pycoded.workspace.edit.selection import ChangePart
from support import warm
from support.headless import DONE
from support.installed import COMMAND
from support.server import Call, Reply

LINES = "".join(f"line {n}\n" for n in range(20))  # long enough for a hunk at each end
ALWAYS = Decision(True, always=True)


def command(text, **options):
    return Call("run_command", {"command": text, **options})


def because(reason):
    """A rejection after which the turn goes on."""
    return Decision(False, reason=reason)


def not_(*parts, reason=""):
    """An approval of all but these, each a path and the number of a hunk."""
    return Decision(True, reason=reason, rejected=frozenset(ChangePart(*part) for part in parts))


def paths_of(holder):
    return [change.path for change in holder.changes]


def told(result):
    return json.loads(result)["error"].splitlines()


def recovered(project, label=""):
    """What `pycoded recover` gives for the latest entry whose label starts so."""
    listed = warm.run([COMMAND, "recover"], cwd=project, check=True).stdout
    wanted = next(line.split()[0] for line in listed.splitlines() if f"  {label}" in line)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "out")
        warm.run([COMMAND, "recover", wanted, "--to", folder], cwd=project, check=True)
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Turns:
    def __init__(self, chat, server):
        self.chat, self.policy, self._server = chat, chat.session.agent.policy, server

    @property
    def unreviewed(self):
        """The paths that the warning on a command outside would name."""
        named = self.policy.unreviewed.warning_for("anything").partition(" lately to ")[2].removesuffix(".")
        return set(named.split(", ")) - {""}

    def __call__(self, calls, *answers, ends=False):
        """A turn with one reply of these calls. Return their results, unless the turn `ends` with them."""
        self._server.script(Reply(calls=calls), *([] if ends else [DONE]))
        self.chat.send("go")
        self.answer(*answers)
        return [] if ends else self._server.requests[-1].results[-len(calls) :]

    def answer(self, *answers):
        """Each is a decision, or a function that makes one from the approval. Waits for the turn's end."""
        for answer in answers:
            approval = self.chat.next_approval()
            self.chat.session.decide(approval, answer(approval) if callable(answer) else answer)
        self.chat.finish()

    def between_calls(self, act):
        """Act as the user, at the start of each call but the first, and before it runs."""
        seen = [len(self.chat.calls) + 1]

        def look(is_urgent):
            self.chat.state.take_changes()
            if len(self.chat.calls) > seen[0]:
                seen[0] = len(self.chat.calls)
                act()

        self.chat.state.subscribe(look)
        self.chat.state.take_changes()

    def allow(self, rule):
        self.policy.rules.add(Rule.parse("allow", rule))

    def diff(self):
        agent = self.chat.session.agent
        return LaterReview(agent.workspace, agent.conversation, Event()).approval.changes

    def undo(self):
        self._undoing().carry_out(self._undoing().propose_undo(Event()))

    def redo(self):
        self._undoing().carry_out(self._undoing().propose_redo(Event()))

    def _undoing(self):
        agent = self.chat.session.agent
        return Undoing(agent.workspace, agent.conversation)
