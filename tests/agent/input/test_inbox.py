import threading

import pytest
from support.chat import NO, YES
from support.server import Call, Failure, Reply

from pycoded.agent.input.mentions import Typed
from pycoded.agent.permissions.approval import RuntimeMode

WRITE = Reply(calls=[Call("write_file", {"path": "a.txt", "content": "a"})])


def queue_during_request(chat, server, step, *later_steps):
    queued = threading.Event()
    server.script(lambda request: queued.wait(60) and step, *later_steps)
    chat.send("Start")
    for text in ("One", "Two"):
        chat.session.send_or_queue(Typed(text))
    assert chat.state.queued == ["One", "Two"]
    queued.set()


def test_queued_messages_reach_the_model_at_the_next_tool_boundary(chat, server):
    queue_during_request(chat, server, WRITE, Reply("Done."))
    chat.session.decide(chat.next_approval(), YES)
    chat.finish()
    assert [request.user_texts for request in server.requests] == [["Start"], ["Start", "One\n\nTwo"]]
    assert (chat.state.queued, chat.state.unsent) == ([], [])


def test_queued_messages_start_the_next_turn_if_this_one_ends_first(chat, server):
    queue_during_request(chat, server, Reply("First."), Reply("Second."))
    chat.finish()
    assert server.requests[1].user_texts == ["Start", "One\n\nTwo"]
    assert (chat.replies, chat.state.queued) == (["First.", "Second."], [])


@pytest.mark.parametrize("ending", ["cancel", "rejection", "failure"])
def test_queued_messages_come_back_when_the_turn_does_not_finish(chat, server, ending):
    queue_during_request(chat, server, Failure(400, "Bad") if ending == "failure" else WRITE)
    if ending == "rejection":
        chat.session.decide(chat.next_approval(), NO)
    elif ending == "cancel":
        chat.next_approval()
        chat.session.cancel()
    chat.finish()
    assert (chat.state.queued, chat.state.unsent, len(server.requests)) == ([], ["One", "Two"], 1)


def test_a_question_stays_open_and_a_queued_message_is_given_back(chat, server):
    question = "<clarification><question>Which?</question><option>A</option><option>B</option></clarification>"
    server.script(Reply(question), Reply("# Plan"))
    chat.session.set_mode(RuntimeMode.PLAN)
    chat.session.agent.inbox.queue(Typed("also this"))
    chat.say("plan")
    assert chat.state.dialog is not None
    assert len(server.requests) == 1
