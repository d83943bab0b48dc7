"""Logging in and out, in the installed command on a real pseudo-terminal."""

import base64
import re
import socket
from contextlib import ExitStack

import httpx
import psutil
import pytest
from support.oauth import PORTS, callback_ports
from support.server import Call, Reply

from pycoded.settings.config import UserConfig

WIDE = (500, 30)  # a sign-in link fits on one row
CLIPBOARD = re.compile(rb"\x1b]52;c;(.*?)\x07")


@pytest.fixture
def ports():
    with callback_ports():
        yield


@pytest.fixture
def start(launch, server, oauth):
    """Opens the chat on OpenRouter's variable, with every other endpoint on loopback too."""

    def open_chat(**options):
        env = server.env("openrouter") | server.env("codex", sign_in=False)
        env |= {"ANTHROPIC_BASE_URL": server.base_url("anthropic"), "OPENAI_BASE_URL": server.url}
        env["PYCODED_CHATGPT_BASE_URL"] = server.url
        terminal = launch(env=env, **{"size": (140, 40)} | options)
        terminal.wait_for("[agent]")
        return terminal

    return open_chat


def sign_in(terminal, *keys):
    """With no keys, in the browser through Codex's sign-in."""
    terminal.say("/login OpenAI")
    terminal.wait_for("device code")
    terminal.press("down", *keys, "enter")


def visit(url, **query):
    return httpx.get(url, params=query or None, follow_redirects=True, trust_env=False)


def shown_link(terminal):
    return re.search(r"http\S+", terminal.wait_for("response_type=code"))[0]


def listening(terminal):
    connections = psutil.Process(terminal.process.pid).net_connections()
    return [tuple(each.laddr) for each in connections if each.status == psutil.CONN_LISTEN]


def edit_through_an_expiry_and_restart(terminal, start, server, oauth, project):
    def expire(request):
        oauth.expire_all()
        return Reply(calls=[Call("write_file", {"path": "note.txt", "content": "hello\n"})])

    terminal.wait_for("(ChatGPT)")
    server.script(expire, Reply("Written."), Reply("Still here."))
    terminal.say("write a note")
    terminal.answer("Apply these changes? Write", "y")
    terminal.wait_for("Written.")
    assert (project / "note.txt").read_text() == "hello\n"
    terminal.say("/exit")
    assert terminal.wait_for_exit() == 0

    again = start()
    again.say("hello?")
    assert "(ChatGPT)" in again.wait_for("Still here.")
    assert oauth.refreshes == 1


def test_a_browser_sign_in_outlives_an_expiry_in_mid_turn_and_a_restart(ports, start, server, oauth, project):
    terminal = start()
    terminal.say("/login")
    terminal.wait_for("Local or compatible server")
    terminal.press("enter", "down", "enter")
    terminal.wait_for("Logged in to OpenAI: ChatGPT through Codex")
    edit_through_an_expiry_and_restart(terminal, start, server, oauth, project)


def test_a_device_sign_in_outlives_an_expiry_in_mid_turn_and_a_restart(start, server, oauth, project):
    terminal = start()
    sign_in(terminal, "down")
    screen = terminal.wait_for("/codex/device")
    visit(re.search(r"http\S+", screen)[0], user_code=re.search(r"the code (\S+)", screen)[1])
    edit_through_an_expiry_and_restart(terminal, start, server, oauth, project)


def test_two_assistants_with_one_expired_token_refresh_once(start, server, oauth, home):
    oauth.sign_in(home, expired=True)
    oauth.may_answer.clear()
    server.script(Reply("Hello."), Reply("Hello."))
    terminals = [start(), start()]
    for terminal in terminals:
        terminal.say("hi")
        terminal.wait_for("YOU")
    oauth.may_answer.set()
    for terminal in terminals:
        terminal.wait_for("Hello.")
    assert oauth.refreshes == 1


def test_a_wrong_state_is_refused_and_the_shown_link_still_works(ports, start, oauth):
    oauth.env["BROWSER"] = "true"
    terminal = start(size=WIDE)
    sign_in(terminal)
    link = shown_link(terminal)
    assert listening(terminal) == [("127.0.0.1", PORTS[0])]
    assert visit(f"http://127.0.0.1:{PORTS[0]}/auth/callback", code="old", state="old").status_code == 400
    terminal.wait_for("wrong state")
    assert visit(link).status_code == 200
    terminal.wait_for("Logged in to OpenAI")


def test_busy_ports_give_a_notice_and_one_free_port_is_enough(ports, start, oauth):
    terminal = start()
    with ExitStack() as sockets:
        _, second = (sockets.enter_context(socket.create_server(("127.0.0.1", port))) for port in PORTS)
        sign_in(terminal)
        terminal.wait_for("Ports 1455 and 1457 are both in use")
        second.close()
        terminal.say("/login openai")
        terminal.press("down", "enter")
        terminal.wait_for("Logged in to OpenAI")
    assert ":1457/" in oauth.authorizations[0]["redirect_uri"]


@pytest.mark.parametrize(
    ("consent", "reply", "notice"),
    [
        ("access_denied", None, "Access was denied"),
        ("grant", (400, {"error": "invalid_grant"}), "HTTP 400 'invalid_grant'"),
        ("grant", (200, {"access_token": None}), "no access token"),
    ],
)
def test_a_failed_sign_in_says_why_and_keeps_the_old_login(ports, start, oauth, home, consent, reply, notice):
    old = oauth.sign_in(home)
    oauth.consent, oauth.token_reply = consent, reply
    terminal = start()
    sign_in(terminal)
    terminal.wait_for(lambda screen: notice in screen and "Waiting for you" not in screen)
    assert UserConfig().providers == {"openai": old}
    assert listening(terminal) == []


def test_escape_cancels_a_sign_in_and_frees_the_port(ports, start, oauth):
    oauth.consent = "wait"
    terminal = start()
    sign_in(terminal)
    terminal.wait_for("Waiting for you")
    terminal.press("escape")
    terminal.wait_for("sign-in cancelled")
    sign_in(terminal)
    terminal.wait_for(lambda screen: screen.count("copy this link") == 2)
    assert listening(terminal) == [("127.0.0.1", PORTS[0])] and UserConfig().providers == {}


def test_a_first_start_signs_in_to_chatgpt_and_asks_again_after_a_refusal(ports, launch, server, oauth):
    oauth.consent = "missing_codex_entitlement"
    terminal = launch(env=server.env("codex", sign_in=False))
    terminal.wait_for("Anthropic")
    terminal.press("enter")
    terminal.wait_for("device code")
    terminal.press("down", "enter")
    terminal.wait_for(lambda screen: "Anthropic" in screen.partition("no access to Codex")[2])
    oauth.consent = "grant"
    terminal.press("enter")
    terminal.wait_for("device code")
    terminal.press("down", "enter")
    terminal.wait_for("gpt-6.2-sol (ChatGPT)")


def test_a_pasted_key_is_masked_and_one_of_another_provider_is_asked_for_again(start, server):
    terminal = start()
    sign_in(terminal, "down", "down")
    terminal.wait_for("platform.openai.com")
    terminal.paste(server.anthropic_key)
    terminal.press("enter")
    terminal.wait_for("That is an Anthropic key")
    terminal.press("ctrl+u")
    terminal.paste(f" {server.key}\r\n")
    terminal.wait_for(lambda screen: "•••" in screen and "That is an" not in screen)
    terminal.press("enter")
    terminal.wait_for("Logged in to OpenAI: API key")
    assert b"scripted" not in terminal.raw
    assert UserConfig().providers == {"openai": {"auth_method": "api_key", "key": server.key}}


def test_mode_and_history_survive_a_login_and_a_logout(start, server):
    server.script(Reply("First."), Reply("Second."), Reply("Third."))
    terminal = start()
    terminal.say("/agent off")
    terminal.say("remember the walrus")
    terminal.wait_for("First.")
    terminal.say("/login local")
    terminal.say(server.url)
    terminal.wait_for("Using local/mock")
    terminal.say("and now?")
    terminal.wait_for("Second.")
    terminal.say("/logout")
    terminal.wait_for("Now using openrouter/inception/mercury-2.5")
    terminal.say("and now?")
    terminal.wait_for("Third.")
    assert [request.body["model"] for request in server.requests[1:]] == ["mock", "inception/mercury-2.5"]
    assert all("walrus" in str(request.body) and not request.body.get("tools") for request in server.requests)
    assert UserConfig().providers == {}


def test_a_server_that_does_not_answer_is_not_stored(start, server):
    terminal = start()
    terminal.say("/login local")
    terminal.say(f"{server.origin}/nowhere")
    terminal.wait_for("Listing models failed")
    server.violations.clear()
    assert UserConfig().providers == {}


def test_logout_names_a_variable_that_still_provides_a_login(start):
    terminal = start()
    terminal.say("/logout")
    terminal.wait_for("no stored login for openrouter. OPENROUTER_API_KEY still provides one")


def test_after_the_last_logout_no_request_is_sent(launch, server, oauth, home):
    oauth.sign_in(home)
    terminal = launch(env=server.env("codex", sign_in=False))
    terminal.wait_for("(ChatGPT)")
    terminal.say("/logout openai")
    terminal.wait_for("No login is left")
    terminal.say("hi")
    terminal.wait_for("Not logged in to openai. Use /login")
    assert not server.requests and UserConfig().providers == {}


def test_a_wrapped_link_is_copied_whole_while_the_sign_in_waits(ports, start, oauth):
    oauth.env["BROWSER"] = "true"
    terminal = start(size=(80, 24))
    sign_in(terminal)
    terminal.wait_for("Waiting for you")
    rows = terminal.wait_for("http://").splitlines()  # the dialog can be a frame ahead of the transcript
    first = next(y for y, row in enumerate(rows, 1) if "http://" in row)
    last = next(y for y, row in enumerate(rows[first:], first) if not row.strip() or "╭" in row)
    terminal.type(f"\x1b[<0;2;{first}M\x1b[<32;80;{last}M\x1b[<0;80;{last}m")
    terminal.press("ctrl+c")
    terminal.wait_for(lambda _: CLIPBOARD.search(terminal.raw))
    visit(base64.b64decode(CLIPBOARD.search(terminal.raw)[1]).decode())
    terminal.wait_for("Logged in to OpenAI")


def continue_with_chatgpt(terminal):
    terminal.say("/login openai")
    terminal.wait_for("Continue with ChatGPT")
    terminal.press("enter")
    terminal.wait_for("Logged in to OpenAI: Continue with ChatGPT")


def test_openai_s_own_sign_in_comes_first_and_outlives_an_expiry_and_a_restart(ports, start, server, oauth, project):
    terminal = start()
    continue_with_chatgpt(terminal)
    assert UserConfig().providers["openai"]["client_id"] == oauth.clients[0]
    edit_through_an_expiry_and_restart(terminal, start, server, oauth, project)


@pytest.mark.parametrize("can_revoke", [True, False])
def test_a_logout_revokes_openai_s_own_sign_in_or_says_that_it_could_not(start, oauth, home, can_revoke):
    entry = oauth.sign_in(home, registered=True)
    oauth.discovery = {} if can_revoke else {"revocation_endpoint": f"{oauth.url}/gone"}
    terminal = start()
    terminal.say("/logout")
    screen = terminal.wait_for("Now using openrouter")
    assert oauth.revoked == ([entry["refresh_token"]] if can_revoke else [])
    assert ("may still be valid" in screen) != can_revoke and UserConfig().providers == {}


def test_a_first_start_on_a_provider_with_no_default_model_keeps_the_choice(launch, server):
    terminal = launch(env={"BROWSER": "true"})
    terminal.wait_for("Moonshot")
    terminal.press("up", "up", "enter")
    terminal.wait_for("Cerebras API key")
    terminal.say(server.key)
    terminal.wait_for("? Model")
    terminal.press("enter")
    terminal.wait_for("[agent]")
    assert UserConfig().model.startswith("cerebras/")


def test_a_server_gets_its_key_from_the_variable_and_keeps_its_query(launch, server):
    server.script(Reply("Hello."))
    terminal = launch(
        "--base-url", f"{server.url}?api-version=1", "--model", "mock", env={"PYCODED_API_KEY": server.key}
    )
    terminal.wait_for("[agent]")
    terminal.say("hi")
    terminal.wait_for("Hello.")
    (request,) = server.requests
    assert request.headers["Authorization"] == f"Bearer {server.key}"
    assert request.path == "/v1/chat/completions?api-version=1"


def test_gemini_is_offered_and_the_last_provider_can_be_reached_in_a_small_terminal(launch, server):
    server.script(Reply("Hello."))
    terminal = launch(env={"GEMINI_API_BASE": server.base_url("gemini"), "BROWSER": "true"}, size=(80, 24))
    terminal.wait_for("Moonshot")
    terminal.press("down", "down", "down", "down", "enter")
    terminal.wait_for("Gemini API key")
    terminal.say(server.key)
    terminal.wait_for("[agent]")
    terminal.say("hi")
    terminal.wait_for("Hello.")
    terminal.say("/login")
    terminal.wait_for("Google Gemini")
    terminal.press("up", "enter")
    terminal.wait_for("Moonshot API key")
