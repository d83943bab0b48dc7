import pytest
from support.server import KEY_ROUTES, Reply

from pycoded.messages import Usage


@pytest.mark.parametrize("route", KEY_ROUTES)
def test_a_long_reply_keeps_its_text_and_the_providers_counts(open_chat, server, route):
    words = [f"word{number} " for number in range(200)]
    server.script(Reply(words, usage={"input": 70, "output": 900, "cached": 30}))
    chat = open_chat(route)

    chat.say("hi")

    reply = chat.session.agent.conversation.messages[-1]
    assert reply.text == "".join(words)
    assert reply.usage == Usage(input_tokens=70, output_tokens=900, cached_tokens=30)
