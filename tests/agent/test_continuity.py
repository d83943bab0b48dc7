import os
import queue

from support.server import Reply

from pycoded.agent.mentions import Typed
from pycoded.agent.permissions.approval import RuntimeMode


def test_a_finished_turn_is_synced_to_disk(chat, server, home, monkeypatch):
    synced = queue.Queue()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.put(os.fstat(descriptor).st_ino))
    server.script(Reply("ok"))
    chat.say("hi")
    [log] = home.glob(".ruby_coded/conversations/*/*")
    assert log.stat().st_ino in iter(lambda: synced.get(timeout=5), None)


def test_a_question_stays_open_and_a_queued_message_is_given_back(chat, server):
    question = "<clarification><question>Which?</question><option>A</option><option>B</option></clarification>"
    server.script(Reply(question), Reply("# Plan"))
    chat.session.set_mode(RuntimeMode.PLAN)
    chat.session.agent.inbox.queue(Typed("also this"))
    chat.say("plan")
    assert chat.state.dialog is not None
    assert len(server.requests) == 1
