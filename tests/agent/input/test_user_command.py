from support.server import Reply


def test_a_users_command_runs_unasked_in_plan_mode_and_its_masked_output_is_shared(chat, server, project):
    (project / "key").write_text(server.key)
    chat.send("/plan on")
    chat.session.run_command("cat key; touch made; exit 3")
    chat.finish()
    assert (project / "made").exists()
    assert not server.requests
    server.script(Reply("Seen."))
    chat.say("Why?")
    assert "exit 3]\nExit code: 3\n[masked by pycoded]" in server.requests[0].user_texts[0]


def test_a_users_command_shows_output_live_and_can_be_stopped(chat):
    chat.session.run_command("echo started!; sleep 300")
    chat.wait(lambda: chat.calls and "started" in chat.calls[0].output)
    chat.cancel()
    assert (chat.calls[0].status, chat.calls[0].output) == ("cancelled", "Stopped by the user.\nstarted!")
