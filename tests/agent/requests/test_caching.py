"""Requests keep their prefix whatever changes, so that each provider's cache serves them."""

import json
import re

import pytest
from support.chat import YES, Chat
from support.external import MCP, REPLY, text_source, write_tools
from support.headless import DONE
from support.long_tasks import CACHED_ROUTES, work_through_changes
from support.server import Call, Reply
from support.server.caching import PromptCaches
from support.server.protocol import RecordedRequest

from pycoded.agent.permissions.approval import RuntimeMode

PLAN, AGENT, CHAT = (f"you are in {mode} mode" for mode in ("plan", "agent", "chat"))
WRITE = Call("write_file", {"path": "a.txt", "content": "a"})
SKILL = "---\nname: {0}\ndescription: d\nmodes: [agent, plan]\ntags: {0}\n---\n{1}"


def ask(chat, server, text="go on"):
    server.script(Reply("ok", reasoning="Hm."))
    chat.say(text)
    return server.requests[-1]


def said(request):
    return "\n".join(request.user_texts)


def last_mode(request):
    return max((PLAN, AGENT, CHAT), key=said(request).rfind) if "you are in" in said(request) else None


def assert_one_prefix(requests):
    assert len({(each.system, json.dumps(each.body.get("tools"))) for each in requests}) == 1


def put_skill(project, name, body):
    (project / ".rubycoded/skills").mkdir(parents=True, exist_ok=True)
    (path := project / f".rubycoded/skills/{name}.md").write_text(SKILL.format(name, body))
    return path


@pytest.mark.parametrize("route", CACHED_ROUTES)
def test_the_cache_serves_95_percent_of_what_was_sent_before(route, server, project, monkeypatch, request):
    for name, value in server.env(route).items():
        monkeypatch.setenv(name, value)
    chat = Chat(project, CACHED_ROUTES[route] or server.model(route))
    request.addfinalizer(chat.session.close)
    caches = work_through_changes(chat, server, project)
    assert len(caches.bills) == 60 and all(call.status == "done" for call in chat.calls)
    assert caches.share_read >= 0.95
    misses = [bill for bill in caches.bills[10:] if bill.counts.cached < 0.95 * bill.repeated]
    assert len(misses) == chat.notices.count("Shortened old tool results") <= 1
    assert_one_prefix(server.requests)


def test_a_mode_is_told_once_in_a_note_and_a_refused_call_says_why(chat, server, project):
    assert last_mode(ask(chat, server)) is None
    chat.session.set_mode(RuntimeMode.PLAN)
    server.script(Reply(calls=[WRITE]))
    refused = ask(chat, server)
    assert said(refused).count(PLAN) == 1 and "plan mode, which only reads" in refused.results[-1]
    chat.session.set_mode(RuntimeMode.CHAT)
    server.script(Reply(calls=[Call("list_directory")]))
    assert last_mode(refused := ask(chat, server)) == CHAT and "chat mode, which has no tools" in refused.results[-1]
    chat.session.set_mode(RuntimeMode.AUTO)
    assert last_mode(ask(chat, server)) == AGENT and not (project / "a.txt").exists()
    assert_one_prefix(server.requests)


def test_a_change_of_mode_in_mid_turn_is_told_with_the_next_request(chat, server):
    def switch(request):
        chat.session.set_mode(RuntimeMode.PLAN)
        return Reply(calls=[Call("list_directory")])

    server.script(switch)
    assert PLAN in ask(chat, server).body["messages"][-1]["content"]


def test_a_conversation_that_begins_in_chat_mode_has_no_tools_until_it_leaves_that(chat, server):
    chat.session.set_mode(RuntimeMode.CHAT)
    assert not (first := ask(chat, server)).tool_names and last_mode(first) is None
    chat.session.set_mode(RuntimeMode.PLAN)
    assert (second := ask(chat, server)).tool_names and last_mode(second) == PLAN


@pytest.mark.parametrize(("mode", "note"), [(RuntimeMode.PLAN, PLAN), (RuntimeMode.AGENT, AGENT)])
def test_the_mode_is_told_again_after_a_compaction(chat, server, mode, note):
    for each in (RuntimeMode.PLAN, mode, mode, mode):
        chat.session.set_mode(each)
        ask(chat, server, "words " * 200)
    server.script(Reply("We were planning."))
    chat.say("/compact")
    assert "We were planning." in said(after := ask(chat, server)) and last_mode(after) == note


def test_the_mode_is_told_again_when_a_rewind_drops_its_note(chat, server):
    ask(chat, server)
    ask(chat, server)
    chat.session.set_mode(RuntimeMode.PLAN)
    ask(chat, server)
    conversation = chat.session.agent.conversation
    conversation.rewind(conversation.turns()[1].id)
    assert said(ask(chat, server)).count(PLAN) == 1
    assert_one_prefix(server.requests)


def test_a_reloaded_skill_is_replaced_or_withdrawn_in_a_note(open_chat, server, project):
    put_skill(project, "tabs", "OLD RULE")
    gone = put_skill(project, "lint", "LINT RULE")
    chat = open_chat()
    assert "OLD RULE" in ask(chat, server).system
    put_skill(project, "tabs", "NEW RULE")
    gone.unlink()
    chat.say("/skills reload")
    ask(chat, server)
    notes = said(ask(chat, server))
    assert notes.count("NEW RULE\n\n(This replaces") == notes.count("'lint', as given above, no longer applies") == 1
    assert_one_prefix(server.requests)


def test_a_skill_for_one_mode_is_withdrawn_by_name_in_another_and_comes_back(open_chat, server, project):
    path = put_skill(project, "survey", "WRITE NO CODE")
    path.write_text(path.read_text().replace("agent, plan", "plan"))
    put_skill(project, "tabs", "TABS")
    (chat := open_chat()).session.set_mode(RuntimeMode.PLAN)
    assert "WRITE NO CODE" in ask(chat, server).system
    chat.session.set_mode(RuntimeMode.AGENT)
    assert re.findall(r"'(\w+)', as given above, no longer applies", said(ask(chat, server))) == ["survey"]
    chat.session.set_mode(RuntimeMode.PLAN)
    later = said(ask(chat, server)).partition("no longer applies")[2]
    assert "WRITE NO CODE" in later and "TABS" not in later
    assert_one_prefix(server.requests)


def test_a_resume_keeps_the_prefix_and_the_cache_although_the_files_and_the_mode_changed(open_chat, server, project):
    server.caches = PromptCaches()
    (project / "AGENTS.md").write_text("OLD RULE")
    put_skill(project, "tabs", "TABS")
    put_skill(project, "lint", "LINT")
    (first := open_chat("anthropic")).session.set_mode(RuntimeMode.PLAN)
    ask(first, server, "tabs")
    first.session.agent.conversation.close()
    (project / "AGENTS.md").write_text("NEW RULE")
    (second := open_chat("anthropic")).say(f"/resume {first.session.agent.conversation.id}")
    resumed = ask(second, server, "lint and tabs")
    assert [said(resumed).count(each) for each in ("NEW RULE", "LINT", "TABS", AGENT)] == [1, 1, 0, 1]
    before, after = server.caches.bills
    assert after.counts.cached == before.counts.prompt and b'"signature"' in resumed.raw


def test_a_run_that_is_continued_keeps_its_prefix(run, server, project):
    for rule, options in (("OLD RULE", ()), ("NEW RULE", ("--continue",))):
        (project / "AGENTS.md").write_text(rule)
        server.script(DONE)
        assert run("--no-require-changes", *options).status == 0
    assert "NEW RULE" in said(server.requests[-1])
    assert_one_prefix(server.requests)


def test_a_saved_prefix_holds_no_key_that_a_tools_description_had(chat, server, home):
    source = text_source("stock", {"count": {"properties": {"a": {"description": f"Use {server.key}"}}}})
    write_tools(home / ".ruby_coded/tools.yaml", templates=[source])
    chat.run("/tools reload")
    ask(chat, server)
    (saved,) = home.rglob("*.jsonl")
    assert "stock__count" in saved.read_text() and server.key not in saved.read_text()


def test_a_late_server_is_described_in_a_note_and_its_functions_come_with_a_compaction(chat, server, home):
    ask(chat, server, "words " * 200)
    tools_file = write_tools(home / ".ruby_coded/tools.yaml", {"demo": MCP})
    chat.run("/tools reload")
    server.script(
        Reply(calls=[Call("execute_code", {"code": f"codemode.call_tool('demo.reply', **{REPLY})"})]), Reply("ok")
    )
    chat.say("use it", YES)
    assert "hello" in server.requests[-1].results[-1] and said(server.requests[-1]).count("- demo.reply: ") == 1
    assert_one_prefix(server.requests)
    server.script(Reply("A summary."))
    chat.say("/compact")
    assert "demo__reply" in ask(chat, server).tool_names
    tools_file.unlink()
    chat.run("/tools reload")
    assert "demo__reply" in said(ask(chat, server)).rpartition("Do not call these functions any more")[2]
    assert_one_prefix(server.requests[-2:])


def cached_after(first, second, protocol="anthropic", seconds=0):
    caches = PromptCaches()
    for body in (first, second):
        caches.counted(RecordedRequest(protocol, "/", None, b"", {"model": "m"} | body), Reply())
        caches.wait(seconds)
    return caches.bills[1].counts.cached


def claude(blocks, text="word " * 500, **more):
    parts = [{"type": "text", "text": f"{number} {text}"} for number in range(blocks)]
    return {"messages": [{"role": "user", "content": parts}], "cache_control": {"type": "ephemeral"}} | more


def test_the_scripted_caches_miss_where_the_real_ones_do():
    assert cached_after(claude(2), claude(21)) > 1000
    assert not cached_after(claude(2), claude(23))
    assert not cached_after(claude(2), claude(3), seconds=301)
    assert not cached_after(claude(2, "short"), claude(3, "short"))
    for change in ({"cache_control": None}, {"system": "x"}, {"tools": [{}]}, {"output_config": {"effort": "low"}}):
        assert not cached_after(claude(2), claude(3, **change))
    responses = {"input": "word " * 1000, "prompt_cache_key": "a", "instructions": "rule " * 1000}
    assert 1000 < cached_after(responses, responses, "responses") < 1500
    assert not cached_after(responses, responses | {"prompt_cache_key": "b"}, "responses")
