"""What a release stored must open in every later one. Never change the samples to make these pass."""

import hashlib
import json
import shutil
from pathlib import Path

import msgspec
import pytest
from support import warm
from support.installed import COMMAND
from support.server import ROUTES, Reply

from pycoded.agent.permissions.rules import Rules
from pycoded.auth.manager import AuthManager
from pycoded.external.consent import consent_to
from pycoded.external.declarations import Declarations
from pycoded.messages import AssistantMessage, Media, ToolResult
from pycoded.models.chatgpt import ListingCache
from pycoded.settings.config import UserConfig
from pycoded.store.conversations import Conversations
from pycoded.workspace.identity import Fingerprint, recognise

KINDS_OF_LINE = {"conversation", "said", "running", "spent", "compacted", "rewound", "restored"}
RELEASES = {"0.1.0": KINDS_OF_LINE, "0.2.0": KINDS_OF_LINE | {"prefix", "receipt"}}
MENU = Path(__file__).with_name("0.1.0").joinpath("project", "menu.png").read_bytes()
TURNS = ["Match the prices to @menu.png", "Archive the stock", "Add a note"]


@pytest.fixture(params=RELEASES)
def samples(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def saved(samples):
    (conversation,) = samples.glob("*.jsonl")
    return conversation


@pytest.fixture
def stored(samples, saved, home, project):
    """The samples, where that release would have put them for this project."""
    folder, name = home / ".ruby_coded", hashlib.sha256(bytes(project)).hexdigest()[:32]
    places = {
        saved: folder / "conversations" / name,
        next(samples.glob("record-*.sqlite")): folder / "checkpoints" / name,
        samples / "chatgpt_models.json": folder,
    }
    for sample, place in places.items():
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(sample, place)
    shutil.copytree(samples / "project", project, dirs_exist_ok=True)
    for path in project.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)  # whatever the umask of the checkout
    return folder


def files(project):
    return {str(path.relative_to(project)): path.read_bytes() for path in project.rglob("*") if path.is_file()}


def test_the_config_keeps_its_trust_model_logins_rules_and_consents(samples, stored, project):
    (stored / "config.yaml").write_text((samples / "config.yaml").read_text().replace("/home/me/shop", str(project)))
    config, declared = UserConfig(), Declarations()
    assert config.is_trusted(project) and config.model == "claude-sonnet-5-5"
    assert set(AuthManager(config).providers()) == {"openai", "anthropic", "local"}
    rules = Rules(config, project)
    assert [str(rule) for rule in rules.of("allow", "command")] == ["command npm test"]
    assert rules.of("allow", "tool")[0].covers_tool("git_add")
    assert rules.of("deny", "path")[0].covers_path("secrets/key")
    declared.read(samples / "mcp.json", project, is_trusted=False)
    answers = {source.name: consent_to(config, project, source).answer for source in declared.sources}
    assert answers == {"stock": True, "mail": False}


def test_the_conversation_opens_whole(samples, saved, stored, project):
    kinds = {json.loads(line)["type"] for line in saved.read_bytes().splitlines()}
    assert kinds == RELEASES[samples.name]
    assert [each.title for each in Conversations(project).listing()] == TURNS[:1]
    conversation = Conversations(project).latest()
    said = conversation.transcript
    replies = [each for each in said if isinstance(each, AssistantMessage) and each.calls]
    assert conversation.damage is None
    assert [turn.text for turn in conversation.turns()] == TURNS
    assert [turn.text for turn in conversation.undone_turns()] == ["Delete the note"]
    assert [each.calls[0].name for each in replies] == ["read_file", "edit_file", "run_command", "write_file"]
    assert all(each.replay and each.reasoning == "One step at a time." for each in replies)
    assert [each.outcome for each in said if isinstance(each, ToolResult)] == ["done"] * 4
    assert [image for each in said for image in getattr(each, "media", ())] == [Media("image/png", MENU)]
    assert "The café price went up" in conversation.summary
    assert [each.usage.output_tokens for each in conversation.spent] == [20] * 10


@pytest.mark.parametrize("route", ROUTES)
def test_the_conversation_goes_on(saved, stored, open_chat, server, route):
    chat = open_chat(route)
    chat.say(f"/resume {saved.stem}")
    server.script(Reply("Euros."))
    chat.say("Which currency?")
    sent = "\n".join(server.requests[-1].user_texts)
    assert chat.replies[-1] == "Euros."
    assert "The café price went up" in sent and "Add a note" in sent and "Delete the note" not in sent


def test_every_turn_can_still_be_undone(stored, project):
    for turn in reversed(TURNS):
        undone = warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True)
        assert turn in undone.stdout
    assert files(project) == {
        "menu.png": MENU,
        "prices.txt": "tea 1\r\ncafé 2\r\n".encode(),
        "stock.txt": b"cups 40\n" * 50,
    }


def test_the_last_undo_can_still_be_redone(saved, stored, chat, project):
    chat.say(f"/resume {saved.stem}")
    assert "note.txt" in files(project)
    chat.say("/redo")
    assert chat.state.dialog, chat.notices
    chat.state.dialog.choices[0].choose()
    chat.finish()
    assert "note.txt" not in files(project)
    assert chat.session.agent.conversation.turns()[-1].text == "Delete the note"


def test_the_chatgpt_model_list_opens(stored):
    (info,) = ListingCache("ChatGPT account-1 plus").last_known()
    assert (info.model.id, info.window, info.efforts, info.is_subscription) == ("gpt-6.2-sol", 272_000, ("high",), True)


@pytest.mark.parametrize("samples", ["0.2.0"], indirect=True)
def test_a_projects_card_leads_to_its_earlier_messages(samples, home, project, open_chat):
    folder, card = home / ".ruby_coded", json.loads((samples / "card-1.json").read_text())
    card |= {"path": str(project), "fingerprint": msgspec.to_builtins(Fingerprint.of(project))}
    shutil.copytree(samples / "prompts", folder / "prompts" / card["key"])
    (folder / "projects").mkdir()
    (folder / "projects" / f"{hashlib.sha256(bytes(project)).hexdigest()[:32]}-1.json").write_text(json.dumps(card))

    assert recognise(project) == []
    earlier = open_chat().state.history.search(print).choices
    assert [each.label for each in reversed(earlier)] == [*TURNS, "Delete the note"]
