import pytest
from support.chat import ALL, YES
from support.server import ROUTES, Call, Failure, Reply

from pycoded.messages import Usage
from pycoded.models.model import Model

LIST = Call("list_directory", {"path": "."})


@pytest.mark.parametrize("route", ROUTES)
def test_history_with_calls_and_thinking_survives_mode_switches(open_chat, server, route):
    chat = open_chat(route)
    server.script(Reply(reasoning="Look first.", calls=[LIST, LIST]), Reply("Empty.", reasoning="So."))
    chat.say("first")
    for switch in ("/agent off", "/agent on"):
        server.script(Reply("Still here.", reasoning="Hm."))
        chat.send(switch)
        chat.say("next")
    assert chat.replies == ["Empty.", "Still here.", "Still here."]
    assert server.requests[-1].user_texts[0] == "first"


def test_each_request_extends_the_one_before(chat, server):
    server.script(Reply(calls=[LIST]), Reply("Empty."), Reply("Yes."))
    chat.say("first")
    chat.say("second")
    first, second, third = (request.body["messages"] for request in server.requests)
    assert second[: len(first)] == first and third[: len(second)] == second


def test_a_cancel_keeps_the_partial_reply(chat, server):
    server.script(Reply("Half a", fault="stall"), Reply("Fine."))
    chat.send("go")
    chat.wait(lambda: chat.replies)
    chat.cancel()
    server.wait_for_hangup()
    chat.say("go on")
    assert chat.replies == ["Half a", "Fine."]
    assert b"Half a" in server.requests[1].raw
    assert "Cancelled" in chat.notices


def test_a_cancel_during_the_first_of_two_calls_answers_both(chat, server, project):
    slow, after = (Call("run_command", {"command": text}) for text in ("echo begun; sleep 300", "touch ran"))
    server.script(Reply(calls=[slow, after]), Reply("Fine."))
    chat.send("go")
    chat.session.decide(chat.next_approval(), ALL)
    chat.wait(lambda: "begun" in chat.calls[0].output)
    chat.cancel()
    chat.say("go on")
    first, second = server.requests[1].results
    assert "begun" in first and "Not run" in second
    assert not (project / "ran").exists()


def test_a_cancel_at_the_approval_discards_the_changes(chat, server, project):
    server.script(Reply(calls=[Call("write_file", {"path": "a", "content": "x"})]), Reply(calls=[LIST]), Reply("Ok."))
    chat.send("go")
    chat.next_approval()
    chat.cancel()
    chat.say("go on")
    discarded, listing = server.requests[2].results
    assert "Discarded" in discarded and "empty" in listing
    assert not (project / "a").exists()


def test_a_cancel_before_the_turn_begins_still_ends_it(chat, server):
    server.script(Reply(fault="stall"))
    chat.send("go")
    chat.cancel()
    assert "Cancelled" in chat.notices


def test_a_retry_replaces_the_partial_reply_and_sends_the_same_request(chat, server):
    server.script(Reply("Lost", fault="eof"), Failure(429, retry_after=0), Reply("Whole."))
    chat.say("go")
    assert chat.replies == ["Whole."]
    assert len({request.raw for request in server.requests}) == 1
    assert chat.notices.count("Retrying") == 1 and "Retrying in 0 s (1 of 8)" in chat.notices


def test_an_error_after_a_tool_result_is_shown(chat, server):
    server.script(Reply(calls=[LIST]), Failure(402, "No credit left"), Reply("Back."))
    chat.say("go")
    assert "No credit left" in chat.notices
    chat.say("again")
    assert chat.replies == ["Back."]


def test_calls_in_a_reply_that_was_cut_off_do_not_run(chat, server, project):
    server.script(Reply(calls=[Call("run_command", {"command": "touch ran"})], finish="length"), Reply("Ok."))
    chat.say("go")
    assert "cut off" in server.requests[1].results[0]
    assert not (project / "ran").exists()


def test_the_budget_warns_the_model_and_then_ends_the_turn(chat, server):
    server.script(Reply(calls=[LIST] * 160), Reply(calls=[LIST] * 42), Reply(calls=[LIST]), Reply("Ok."))
    chat.say("go")
    assert "40 tool calls remain" in server.requests[1].user_texts[-1]
    assert "Stopped after 200 tool calls" in chat.notices
    chat.say("go on")
    assert ["Not run" in result for result in server.requests[3].results[199:]] == [False, True, True, False]


def test_keys_reach_neither_commands_nor_the_model(chat, server, project):
    (project / "notes").write_text(f"key: {server.key}\n")
    server.script(Reply(calls=[Call("run_command", {"command": "cat notes; env"})]), Reply("Ok."))
    chat.say("go", YES)
    (result,) = server.requests[1].results
    assert "key: [masked" in result and "OPENROUTER_API_KEY" not in result and "HOME=" in result


def test_every_request_is_counted_and_context_is_the_latest(open_chat, server):
    server.window = 10_000
    chat = open_chat()
    server.script(
        Reply(calls=[LIST], usage={"input": 1000, "output": 10, "thinking": 5}),
        Reply("Ok.", usage={"input": 400, "cached": 1000, "output": 100}),
    )
    chat.say("go")
    chat.wait(lambda: chat.state.status.context_percent is not None)
    assert chat.state.status.usage == Usage(1400, 110, 5, 1000)
    assert chat.state.status.context_percent == 15
    assert chat.state.status.cost > 0


def test_clear_empties_the_transcript_the_counters_and_the_models_history(chat, server):
    server.script(Reply("One."), Reply("Two."))
    chat.say("first")
    chat.send("/clear")
    chat.wait(lambda: chat.state.status.usage == Usage())
    chat.say("second")
    assert chat.replies == ["Two."]
    assert server.requests[1].user_texts == ["second"]


def test_a_model_that_chatgpt_refuses_gives_way_to_its_default_with_a_notice(open_chat, server):
    chat = open_chat("codex")
    server.script(Reply("Hello."))
    chat.session.switch_model(Model("openai", "gpt-5.4"))
    chat.wait(lambda: chat.state.status.model.id == "gpt-5.4")
    chat.say("hi")
    assert [request.body["model"] for request in server.requests] == ["gpt-5.4", "gpt-6.2-sol"]
    assert chat.replies == ["Hello."] and "Using gpt-6.2-sol instead" in chat.notices
    server.violations.clear()
