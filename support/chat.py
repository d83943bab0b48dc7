"""The whole assistant but its screen: a user's messages and answers go in, and State shows what happened."""

import threading

from pycoded.agent.permissions.approval import Decision
from pycoded.app.assistant import assemble
from pycoded.app.state import CallEntry, NoticeEntry, ReplyEntry
from pycoded.auth.manager import AuthManager
from pycoded.errors import LOGIN_ON_SCREEN
from pycoded.models.model import Model
from pycoded.settings.config import UserConfig

PATIENCE = 60  # seconds; only a failing test waits this long
YES, NO, ALL = Decision(True), Decision(False), Decision(True, approve_all=True)


class Chat:
    def __init__(self, root, model_name, added=(), server=None):
        auth, model = AuthManager(UserConfig(), server, LOGIN_ON_SCREEN), Model.parse(model_name)
        assistant = assemble(root, auth, model, added=added)
        self.state, self.session, self.commands = assistant.state, assistant.session, assistant.commands
        self.asked = []
        self._changed = threading.Condition(self.state.lock)
        self.state.subscribe(lambda is_urgent: self._changed.notify_all())
        self.session.start()

    def send(self, text):
        if not self.commands.handle(text):
            assert self.session.send_async(text)

    def run(self, command):
        """Wait for the end of a slash command that asks nothing."""
        self.commands.handle(command).result(PATIENCE)

    def say(self, text, *answers):
        """Send, give each answer to the next approval, and wait for the turn's end."""
        self.send(text)
        for answer in answers:
            self.session.decide(self.next_approval(), answer)
        self.finish()

    def next_approval(self):
        self.wait(lambda: self._is_asking() or self.state.activity is None)
        assert self._is_asking(), f"nothing was asked: {self.state.entries}"
        self.asked.append(self.state.approval)
        return self.state.approval

    def finish(self):
        self.wait(lambda: self._is_asking() or self.state.activity is None)
        assert not self._is_asking(), f"unexpected question: {self.state.approval}"

    def cancel(self):
        self.session.cancel()
        self.finish()

    def wait(self, condition):
        def check():
            self.state.take_changes()
            return condition()

        with self._changed:
            assert self._changed.wait_for(check, PATIENCE), self.state.entries

    def wait_for_notice(self, text):
        self.wait(lambda: text in self.notices)

    @property
    def notices(self):
        return "\n".join(entry.text for entry in self.state.entries if isinstance(entry, NoticeEntry))

    @property
    def replies(self):
        return ["".join(entry.parts) for entry in self.state.entries if isinstance(entry, ReplyEntry)]

    @property
    def calls(self):
        return [entry for entry in self.state.entries if isinstance(entry, CallEntry)]

    def _is_asking(self):
        return self.state.approval is not None and self.state.approval not in self.asked


def transcript_of(state, width=100, *, details=False):
    """Each row that the transcript would draw, as its spans."""
    from pycoded.tui.transcript.document import Document, Place

    document = Document(state)
    document.width = width
    document.sync(0)
    if details:
        document.toggle_details()
    return [(*row.gutter, *(row.body or ())) for _, row in document.rows_from(Place(0))]
