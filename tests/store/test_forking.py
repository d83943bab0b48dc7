import resource
import signal

import pytest
from support.chat import YES
from support.server import Call, Reply

from pycoded.errors import PycodedError
from pycoded.store.conversations import Conversations


@pytest.fixture
def original(chat, server):
    """The id of a conversation whose second turn made a.txt."""
    write = Call("write_file", {"path": "a.txt", "content": "a\n"})
    server.script(Reply("Hello."), Reply(calls=[write]), Reply("Made."))
    chat.say("greet")
    chat.say("make it", YES)
    return chat.session.agent.conversation.id


def saved(home):
    return {path.stem: path for path in home.glob(".ruby_coded/conversations/*/*")}


def fork(chat):
    chat.run("/fork")
    return chat.session.agent.conversation.id


def confirm(chat, command):
    chat.say(command)
    first = chat.state.dialog.choices[0]
    chat.state.ask(None)
    first.choose()
    chat.finish()


def turns(chat):
    return [turn.text for turn in chat.session.agent.conversation.turns()]


def test_a_fork_goes_on_from_all_that_was_said_and_the_original_stays_whole(chat, original, open_chat, server, home):
    before = saved(home)[original].read_bytes()
    copy = fork(chat)
    server.script(Reply("Other way."), Reply("First way."))
    chat.say("try another")
    assert "greet" in server.requests[-1].user_texts[0] and f"/resume {original[:8]}" in chat.notices
    assert saved(home)[original].read_bytes() == before and saved(home)[copy].stat().st_mode & 0o777 == 0o600

    (other := open_chat()).run(f"/resume {original}")
    other.say("carry on")
    assert turns(other) == ["greet", "make it", "carry on"] and saved(home).keys() == {original, copy}
    other.run(f"/resume {copy}")
    assert other.replies == ["Hello.", "Made.", "Other way."] and "damaged" not in other.notices


def test_forks_keep_the_providers_cache_and_are_marked_once_in_the_list(chat, original, server, project):
    fork(chat)
    chat.run(f"/resume {fork(chat)}")
    server.script(Reply("Yes."))
    chat.say("still there?")
    assert {request.body["session_id"] for request in server.requests} == {original}
    assert sorted(each.title for each in Conversations(project).listing()) == ["(fork) greet", "(fork) greet", "greet"]


def test_a_resumed_conversation_with_a_torn_end_can_be_forked(chat, original, home):
    chat.run("/new")
    path = saved(home)[original]
    path.write_bytes(torn := path.read_bytes() + b'{"type":"sa')
    chat.run(f"/resume {original}")
    chat.run(f"/resume {fork(chat)}")
    assert chat.session.agent.conversation.cache_key == original != chat.session.agent.conversation.id
    assert turns(chat) == ["greet", "make it"] and path.read_bytes() == torn


def test_an_undo_made_before_the_fork_is_left_for_the_original_to_redo(chat, original, project):
    confirm(chat, "/undo")
    fork(chat)
    chat.say("/redo")
    assert "Nothing to redo" in chat.notices and not (project / "a.txt").exists()
    chat.run(f"/resume {original}")
    confirm(chat, "/redo")
    assert turns(chat) == ["greet", "make it"] and (project / "a.txt").exists()


def test_a_second_approach_can_be_tried_after_undoing_the_only_turn(chat, server):
    server.script(Reply("First way."), Reply("Second way."))
    chat.say("do it")
    original = chat.session.agent.conversation.id
    confirm(chat, "/undo")
    copy = fork(chat)
    assert copy != original
    chat.say("do it otherwise")
    chat.run(f"/resume {original}")
    confirm(chat, "/redo")
    assert chat.replies == ["First way."]
    chat.run(f"/resume {copy}")
    assert chat.replies == ["Second way."]


def test_a_turn_undone_in_both_is_redone_by_each_for_itself(chat, original, project):
    copy = fork(chat)
    confirm(chat, "/undo")
    chat.run(f"/resume {original}")
    assert turns(chat) == ["greet", "make it"] and not (project / "a.txt").exists()
    confirm(chat, "/undo")

    chat.run(f"/resume {copy}")
    confirm(chat, "/redo")
    assert (project / "a.txt").exists()
    confirm(chat, "/undo")
    assert not (project / "a.txt").exists()

    chat.run(f"/resume {original}")
    confirm(chat, "/redo")
    assert turns(chat) == ["greet", "make it"]


def test_an_empty_conversation_is_not_forked(chat, home):
    chat.run("/fork")
    assert "nothing to fork" in chat.notices and not saved(home)


def test_when_the_copy_cannot_be_written_the_original_goes_on(chat, original, server, home):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(PycodedError, match="Cannot copy"):
            chat.session.agent.conversation.fork()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    server.script(Reply("Still here."))
    chat.say("and now?")
    assert saved(home).keys() == {original} and b"Still here." in saved(home)[original].read_bytes()


def test_the_model_is_told_once_of_an_undo_and_a_redo_in_another_conversation(chat, original, server):
    def notes_after(command):
        chat.run(f"/resume {copy}")
        confirm(chat, command)
        chat.run(f"/resume {original}")
        server.script(Reply("Ok."), Reply("Ok."))
        chat.say("go on")
        chat.say("and on")
        return [line for line in "\n".join(server.requests[-1].user_texts).splitlines() if "your changes for" in line]

    copy = fork(chat)
    (undone,) = notes_after("/undo")
    assert "took back" in undone and "make it" in undone and "greet" not in undone
    _, redone = notes_after("/redo")
    assert "restored" in redone
