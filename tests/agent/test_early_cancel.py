import threading

from support.server import Reply

from pycoded.agent.input import attachments


def test_a_message_cancelled_while_its_attachment_is_read_stays_in_the_conversation(chat, server, project, monkeypatch):
    read = attachments.read

    def cancel_then_read(target, secrets, cancelled, **options):
        chat.session.cancel()
        cancelled.wait()
        return read(target, secrets, cancelled, **options)

    monkeypatch.setattr(attachments, "read", cancel_then_read)
    (project / "notes").write_text("unread")
    chat.say("Look at @notes")
    assert "Cancelled" in chat.notices and not server.requests
    server.script(Reply("Ok."))
    chat.say("Go on")
    assert server.requests[0].user_texts == ["Look at @notes\n\nGo on"]


def test_a_message_cancelled_before_its_turn_begins_stays_in_the_conversation(chat, server):
    is_held, release = threading.Event(), threading.Event()

    async def hold_the_agent():
        is_held.set()
        release.wait()

    chat.session.spawn(hold_the_agent())
    is_held.wait()
    chat.send("First")
    chat.session.cancel()
    release.set()
    chat.finish()
    assert "Cancelled" in chat.notices
    assert [turn.text for turn in chat.session.agent.conversation.turns()] == ["First"]
