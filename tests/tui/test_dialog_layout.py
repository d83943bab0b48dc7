def test_the_end_of_the_transcript_stays_in_view_above_a_dialog(launch, server):
    terminal = launch("--model", server.model("openrouter"), env=server.env("openrouter"))
    terminal.wait_for("[agent]")
    terminal.say("/help")
    terminal.say("/agent")
    terminal.wait_for("Agent mode is on.")
    terminal.say("/login")
    terminal.wait_for(lambda screen: "Log in to ─" in screen and "Agent mode is on." in screen)
