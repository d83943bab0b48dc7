"""The provider's own web search: `/web`, what is shown and paid, and what goes back in later requests."""

import json
import random
import subprocess
from contextlib import closing

import pytest
from support import headless
from support.chat import transcript_of
from support.server import Call, Failure, Reply, Search
from support.server.anthropic import Blocks, Note, Thought, offers_search, unanswered_searches
from support.subagents import delegate, task

from pycoded.errors import ConfigError
from pycoded.messages import Usage
from pycoded.models.model import Model
from pycoded.models.table import described
from pycoded.settings.config import UserConfig

ROUTES = ["anthropic", "openai-responses", "codex", "chatgpt"]
PAGES = (("What's new", "https://docs.example/new"), ("A blog", "https://blog.example/post"))
SEARCH = Search("python release", PAGES)
PUT_OFF = Search("python release", PAGES, is_put_off=True)
FOUND = Reply("It is 3.15.", searches=(SEARCH,), reasoning="Hm.")
READ = Call("read_file", {"path": "a.txt"})


@pytest.fixture
def searching(open_chat, project):
    (project / "a.txt").write_text("one\n")

    def start(route="anthropic"):
        UserConfig().set_web_search(is_on=True)
        return open_chat(route)

    return start


@pytest.fixture
def ask(project, server):
    UserConfig().set_web_search(is_on=True)
    with closing(headless.Runner(project, server, command="-p", stdin=subprocess.DEVNULL)) as runner:
        yield runner


def offers(request):
    return any(tool.get("type", "").startswith("web_search") for tool in request.body.get("tools", ()))


def history(request):
    return json.dumps(request.body.get("messages") or request.body["input"])


def screen(chat, **options):
    rows = ("".join(span.text for span in row).strip() for row in transcript_of(chat.state, **options))
    return "\n".join(filter(None, rows))


@pytest.mark.parametrize("route", ROUTES)
def test_search_is_off_until_turned_on_and_leaves_nothing_behind_when_turned_off(open_chat, server, route):
    server.script(Reply("No idea.", reasoning="Hm."), FOUND, Reply("Yes."), Reply("Bye."), Reply("Again."))
    chat = open_chat(route)
    for command in ("/web", "/web ON", "/web", "/web off", "/web on"):
        chat.run(command)
        chat.say("Which Python?")
    assert list(map(offers, server.requests)) == [False, True, True, False, True]
    assert ["web_search" in history(each) for each in server.requests] == [False, False, True, False, True]
    assert chat.replies == ["No idea.", "It is 3.15.", "Yes.", "Bye.", "Again."]
    assert UserConfig().wants_web_search


@pytest.mark.parametrize("route", ROUTES)
def test_searches_and_sources_are_shown_and_come_back_on_resuming(searching, server, route):
    server.script(FOUND, Reply("Yes."))
    chat = searching(route)
    chat.say("Which Python?")
    shown = screen(chat)
    assert "✓ Searched the web for python release · 2 results" in shown
    assert shown.index("https://blog.example/post") < shown.index("It is 3.15.")
    assert shown.endswith("Sources:\n1. What's new · https://docs.example/new")
    saved = chat.session.agent.conversation.id
    chat.run("/new")
    chat.run(f"/resume {saved}")
    assert screen(chat) == shown
    assert chat.state.status.usage.searches == 1
    chat.say("Sure?")
    assert "python release" in history(server.requests[1])


def test_text_before_a_search_stays_before_it_and_a_paused_reply_goes_on(searching, server):
    paused = Blocks(
        content=(Thought(), "I will look.", SEARCH, Search("more", PAGES[1:], is_put_off=True)), stop="pause_turn"
    )
    server.script(paused, Reply("It is 3.15."), Reply("Yes."))
    chat = searching()
    chat.say("Which Python?")
    shown = screen(chat)
    places = [shown.index(text) for text in ("I will look.", "for python release", "for more", "It is 3.15.")]
    assert places == sorted(places)
    assert chat.state.status.usage.searches == 2
    chat.run(f"/resume {chat.session.agent.conversation.id}")
    assert screen(chat).startswith(shown)
    chat.say("Sure?")
    assert "encrypted_index" in history(server.requests[2])


def test_a_search_beside_a_call_runs_with_the_next_request(searching, server):
    server.script(Reply("Both.", [READ], searches=(PUT_OFF,)), Reply("It is 3.15."), Reply("Yes."))
    chat = searching()
    chat.say("Which Python?")
    chat.say("Sure?")
    assert [(call.name, call.arguments) for call in chat.calls][1:] == [("web_search", {"query": "python release"})]
    assert history(server.requests[2]).count("srvtoolu_0") == 2


@pytest.mark.parametrize("content", [(Thought(), PUT_OFF, READ), (PUT_OFF, Note("Reading."), READ)])
def test_a_search_that_can_no_longer_run_does_not_spoil_the_conversation(searching, server, content):
    content = (*content[:-1], Call(READ.name, READ.arguments, "toolu_a"))
    server.script(Blocks(content=content), Failure(402, "No credit"), Reply("Done.", reasoning="Hm."), Reply("Yes."))
    chat = searching()
    for text in ("Which Python?", "Go on", "Sure?"):
        chat.say(text)
    assert ["srvtoolu_" in history(each) for each in server.requests] == [False, True, False, False]
    assert chat.replies[-2:] == ["Done.", "Yes."]


@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_searches_failures_and_switches_makes_a_request_invalid(searching, server, seed):
    """The server fails the test at a request that Anthropic would refuse."""
    rng, chat = random.Random(seed), searching()
    for _ in range(8):
        is_on = rng.random() < 0.8
        chat.run("/web on" if is_on else "/web off")
        kinds = [(), (SEARCH,), (PUT_OFF,), (SEARCH, PUT_OFF)] if is_on else [()]
        steps = [Reply("So.", [READ], "Hm.", searches=rng.choice(kinds)) for _ in range(rng.randrange(3))]
        cut = Reply("Cut", finish="length", searches=rng.choice(kinds))
        server.script(*steps, rng.choice([Reply("Done.", reasoning="Hm."), Failure(402, "No credit"), cut]))
        chat.say("Go")
    assert any(unanswered_searches(each.body["messages"]) for each in server.requests if offers_search(each.body))


@pytest.mark.parametrize("route", ROUTES[:2])
def test_a_failed_search_is_shown_and_not_paid_for(searching, server, route):
    server.script(Reply("I cannot tell.", searches=(Search("python", error="too_many_requests"),)), Reply("Yes."))
    chat = searching(route)
    chat.say("Which Python?")
    chat.say("Sure?")
    assert f"✗ Search the web for python · {'too many requests' if route == 'anthropic' else 'failed'}" in screen(chat)
    assert chat.state.status.usage.searches == 0


def test_a_page_that_openai_opens_is_shown_and_not_paid_for(searching, server):
    server.script(Reply("Read.", searches=(Search("https://docs.example/new", opens_page=True),)))
    chat = searching("openai-responses")
    chat.say("Read it")
    assert "✓ Opened https://docs.example/new" in screen(chat)
    assert chat.state.status.usage.searches == 0


@pytest.mark.parametrize("route", ROUTES[:2])
def test_searches_are_paid_for_in_a_reply_that_broke_off_too(searching, server, route):
    broken = Reply("It", searches=(SEARCH,), fault="stall")
    server.script(broken, FOUND)
    chat = searching(route)
    chat.send("Which Python?")
    chat.wait(lambda: chat.replies == ["It"])
    chat.cancel()
    chat.say("Go on")
    chat.wait(lambda: chat.state.status.cost)
    tokens = described(chat.state.status.model).prices.flat_cost(Usage(100, 20))
    begun = described(chat.state.status.model).prices.flat_cost(Usage(100, 1)) if route == "anthropic" else 0
    assert chat.state.status.cost == pytest.approx(tokens + begun + 0.02)
    chat.run("/tokens")
    assert "Searches 2 $0.0200 at $0.01 each" in " ".join(chat.notices.split())


def test_a_models_own_price_for_a_search_is_used():
    assert described(Model("openai", "gpt-4.1")).prices.flat_cost(Usage(searches=2)) == pytest.approx(0.05)


def test_a_prompt_counted_once_for_each_search_does_not_bring_a_compaction(searching, server):
    inflated = Reply("So.", [READ], searches=(SEARCH,), usage={"input": 900_000, "output": 20})
    server.script(Reply("Hello. " * 500), inflated, Reply("Done."))
    chat = searching()
    chat.say("Hi")
    chat.send("Which Python?")
    chat.finish()
    assert chat.session.agent.accounting.total.input_tokens == 900_200
    assert "ompact" not in chat.notices
    assert chat.replies[-1] == "Done."


def test_searches_count_towards_the_cost_limit(ask, server):
    server.script(Reply("So.", [READ], searches=(SEARCH,) * 3))
    ended = ask("--max-cost", "0.03", route="anthropic")
    assert (ended.status, len(server.requests)) == (1, 1)
    assert "the cost limit is $0.03" in ended.stderr


def test_printing_keeps_the_answer_alone_and_names_searches_and_sources_beside_it(ask, server):
    odd = Search("python release", (("New\n\x1b[2Jnews", PAGES[0][1]),))
    server.script(Reply("It is 3.15.", searches=(odd,)), FOUND)
    ended = ask(route="anthropic")
    assert ended.stdout == "It is 3.15.\n"
    assert ended.stderr.startswith("Searched the web for python release\nSources:\n1. New ")
    assert "\x1b" not in ended.stderr
    events = {event["type"]: event for event in ask("--json", route="openai-responses").events}
    assert [each["url"] for each in events["search"]["results"]] == [url for _, url in PAGES]
    assert events["sources"]["sources"] == [{"url": PAGES[0][1], "title": PAGES[0][0]}]
    assert events["result"]["cost"] > 0.01


def test_a_run_searches_too(run, server):
    UserConfig().set_web_search(is_on=True)
    program = headless.program("print(1)").text
    server.script(Blocks(content=("I will look.", SEARCH, Thought("So."), program)), Reply("FINAL: 3.15."))
    ended = run("--no-require-changes", route="anthropic")
    assert (ended.status, offers(server.requests[0])) == (0, True), ended.stderr
    assert "Searched the web for python release" in ended.stderr


def test_chat_mode_does_not_search(searching, server):
    server.script(Reply("No idea."), FOUND)
    chat = searching()
    for command in ("/agent off", "/agent on"):
        chat.run(command)
        chat.say("Which Python?")
    assert list(map(offers, server.requests)) == [False, True]


@pytest.mark.parametrize("route", ["openrouter", "gemini", "openai-chat"])
def test_another_provider_gets_no_search_and_the_user_is_told_once(open_chat, server, route):
    server.script(Reply("One."), Reply("Two."))
    chat = open_chat(route)
    chat.run("/web on")
    chat.say("Hi")
    chat.say("Hi")
    assert chat.notices.count("has no search here") == 1
    assert not any("web_search" in json.dumps(each.body) for each in server.requests)


def test_another_provider_can_follow_a_reply_that_searched(searching, server, monkeypatch):
    server.script(FOUND, FOUND, Reply("Yes."))
    for name, value in (server.env("openai-responses") | server.env("gemini")).items():
        monkeypatch.setenv(name, value)
    chat = searching()
    for route in ("openai/gpt-6.2-sol", server.model("gemini")):
        chat.say("Which Python?")
        chat.run(f"/model {route}")
    chat.say("Sure?")
    assert chat.replies[-1] == "Yes."
    assert "It is 3.15." in history(server.requests[1])
    assert "srvtoolu_" not in history(server.requests[1])
    assert chat.notices.count("has no search here") == 1


def test_a_summary_is_written_from_the_searches_and_their_sources(searching, server):
    server.script(Reply("It is 3.15. " * 3000, searches=(SEARCH,)), FOUND, Reply("A summary."), Reply("Yes."))
    chat = searching()
    chat.say("Which Python?")
    chat.say("And now?")
    chat.run("/compact")
    chat.say("Sure?")
    asked = server.requests[2]
    assert not offers(asked)
    assert "Searched the web for python release" in asked.user_texts[0]
    assert PAGES[0][1] in asked.user_texts[0]
    assert "srvtoolu_" not in history(server.requests[3])


@pytest.mark.parametrize(
    ("route", "refusal"),
    [
        ("anthropic", Failure(400, "Web search is not enabled for this organization.")),
        ("openai-responses", Failure(400, "Tool 'web_search' is not supported with this model.")),
        ("chatgpt", Failure(400, "Unsupported capability", "subscription_sharing_unsupported_capability")),
    ],
)
def test_a_refused_search_costs_no_turn_and_is_tried_again_on_request(searching, server, route, refusal):
    server.script(refusal, Reply("No idea."), Reply("Still."), FOUND)
    chat = searching(route)
    chat.say("Which Python?")
    chat.say("Sure?")
    assert chat.notices.count("Going on without web search") == 1
    chat.run("/web on")
    chat.say("Now?")
    assert list(map(offers, server.requests)) == [True, False, False, True]


def test_results_that_the_provider_no_longer_takes_are_left_out(searching, server):
    server.script(FOUND, Failure(400, "Invalid `encrypted_index` in `text` block"), Reply("Yes."))
    chat = searching()
    chat.say("Which Python?")
    chat.say("Sure?")
    assert (offers(server.requests[2]), chat.replies[-1]) == (True, "Yes.")


@pytest.mark.parametrize(
    ("ruling", "rule"), [("deny", "WebSearch"), ("deny", "WebSearch(*)"), ("deny", None), ("ask", "WebSearch")]
)
def test_a_deny_or_ask_rule_keeps_the_search_away(searching, server, project, ruling, rule):
    if rule:
        (project / ".claude").mkdir()
        (project / ".claude/settings.json").write_text(json.dumps({"permissions": {ruling: [rule]}}))
    else:
        UserConfig().add_permission(project, "deny", "tool web_search")
    server.script(Reply("No idea."))
    chat = searching()
    chat.say("Which Python?")
    assert not offers(server.requests[0])
    assert f"The rule `{rule or 'deny tool web_search'}`" in chat.notices


def test_a_credential_in_a_query_is_neither_shown_nor_saved(searching, server, home):
    server.script(Reply("Hm.", searches=(Search(f"what is {server.anthropic_key}", PAGES),)))
    chat = searching()
    chat.say("Look")
    chat.run("/export out.md")
    saved = chat.session.agent.conversation.identity[1].read_text()
    exported = (chat.session.agent.workspace.root / "out.md").read_text()
    for text in (screen(chat, details=True), saved, exported):
        assert "what is" in text
        assert server.anthropic_key not in text


def test_a_setting_that_is_not_on_or_off_is_refused():
    UserConfig().path.write_text("user_config:\n  Web_Search: sometimes\n")
    with pytest.raises(ConfigError, match="`web_search` takes on or off"):
        UserConfig()


@pytest.mark.parametrize(
    ("line", "is_offered"),
    [("tools: Read, WebSearch", True), ("tools: Read", False), ("disallowedTools: WebSearch", False)],
)
def test_a_subagents_definition_can_leave_the_search_out(searching, server, project, line, is_offered):
    (project / ".claude/agents").mkdir(parents=True)
    (project / ".claude/agents/scout.md").write_text(f"---\nname: scout\ndescription: Looks.\n{line}\n---\nLook.\n")
    delegate(server, [task("alpha", "scout")], alpha=[Reply("Nothing.")])
    searching().say("Which Python?")
    assert list(map(offers, server.requests)) == [True, is_offered, True]


def test_turning_it_off_takes_effect_within_a_turn(searching, server):
    chat = searching()

    def after_turning_off(request):
        chat.run("/web off")
        return Reply("Both.", [READ], "Hm.", searches=(SEARCH, PUT_OFF))

    server.script(after_turning_off, Reply("Done."))
    chat.say("Which Python?")
    assert (list(map(offers, server.requests)), chat.replies[-1]) == ([True, False], "Done.")


@pytest.mark.parametrize("route", ROUTES[:2])
def test_a_subagent_searches_at_its_parents_cost_and_reports_its_sources(searching, server, route):
    delegate(server, [task("alpha")], alpha=[FOUND])
    chat = searching(route)
    chat.say("Which Python?")
    assert server.requests[-1].results == ["It is 3.15.\nSources:\n1. What's new · https://docs.example/new"]
    assert chat.state.status.usage.searches == 1
    assert "Searched the web for python release" in screen(chat, details=True)
    chat.run(f"/resume {chat.session.agent.conversation.id}")
    assert "Searched the web for python release" in screen(chat, details=True)


def test_printing_names_a_subagents_search(ask, server):
    delegate(server, [task("alpha")], alpha=[FOUND])
    [search] = (event for event in ask("--json", route="anthropic").events if event["type"] == "search")
    assert (search["query"], search["subagent"]) == ("python release", 1)
