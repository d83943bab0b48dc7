import pytest
from support.server import Reply


@pytest.mark.parametrize(
    ("typed", "notice"),
    [
        ("/help", "/agent [on|off]"),
        ("/AGENT", "Agent mode is on."),
        ("/agent  OFF ", "only chat"),
        ("/agent maybe", "Usage: /agent [on|off]"),
        ("/nope", "Unknown command /nope. /help"),
    ],
)
def test_a_command_answers_with_a_notice(chat, server, typed, notice):
    chat.say(typed)
    assert notice in chat.notices
    assert not server.requests


@pytest.mark.parametrize("typed", ["/srv/app.log says no", "/setup.py is odd"])
def test_input_that_starts_with_a_path_is_a_message(chat, server, typed):
    server.script(Reply("I see."))
    chat.say(typed)
    assert server.requests[0].user_texts == [typed]
