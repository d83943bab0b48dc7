"""A project keeps its history and rules wherever it goes, and no other folder gets them."""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import warm
from support.headless import DONE
from support.installed import COMMAND
from support.workspaces import open_workspace

from pycoded.agent.conversation import Said
from pycoded.client import CodeModeClient
from pycoded.errors import ConfigError, ToolError
from pycoded.messages import UserMessage
from pycoded.settings.config import UserConfig
from pycoded.store.conversations import Conversations
from pycoded.workspace import identity
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node

pytestmark = pytest.mark.editor_too

MOVED = "has moved from"
NOTHING = set()


def stored_turns(workspace):
    with workspace.project.recorder.journal() as journal:
        return journal.turns()


def kept(name):
    return {f"conversation {name}", f"checkpoint {name}", f"deny path {name}/"}


def everything(name):
    return kept(name) | {"trust", "consent", f"allow command {name}"}


def start(root):
    with open_workspace(root, {}) as workspace:
        return "\n".join(workspace.project.notices)


def work_in(root, name="shop"):
    """One session that leaves something of every kind."""
    root.mkdir(parents=True, exist_ok=True)
    with open_workspace(root, {}) as workspace:
        workspace.record.begin_turn(name)
        workspace.apply(ChangeSet((FileChange(f"{name}/key", None, Node("file", b"made up")),)))
        conversation = Conversations(root).new()
        conversation.add(Said(UserMessage(name)))
        conversation.close()
        config = UserConfig()
        config.trust(root)
        config.add_permission(root, "allow", f"command {name}")
        config.add_permission(root, "deny", f"path {name}/")
        config.set_tool_consent(root, "stock", "allow 1")


def found_in(root):
    with open_workspace(root, {}) as workspace:
        config = UserConfig()
        return {
            *(f"checkpoint {turn.label}" for turn in stored_turns(workspace)),
            *(f"conversation {saved.title}" for saved in Conversations(root).listing()),
            *(f"{effect} {rule}" for effect, rule in config.permissions(root)),
            *(["trust"] if config.is_trusted(root) else []),
            *(["consent"] if config.tool_consent(root, "stock") else []),
        }


def move_across_disks(old, new):
    """As `mv` does it."""
    shutil.copytree(old, new)
    shutil.rmtree(old)
    return new


def rename(old, new):
    return old.rename(new)


@pytest.fixture
def elsewhere(project):
    return project.with_name("elsewhere")


@pytest.mark.parametrize("name", ["renamed", "caf\udce9"])
def test_a_renamed_project_keeps_everything_says_so_once_and_is_not_written_to(project, name):
    work_in(project)
    new = project.rename(project.with_name(name))
    assert f"{MOVED} {project}" in start(new) and not start(new)
    assert found_in(new) == everything("shop") and os.listdir(new) == ["shop"]
    assert str(project) not in UserConfig().path.read_text()
    assert found_in(new.rename(project)) == everything("shop")


@pytest.mark.parametrize(("move", "follows"), [(rename, everything), (move_across_disks, kept)])
@pytest.mark.parametrize("is_newcomer_first", [True, False])
def test_a_different_project_at_the_old_path_inherits_nothing(project, elsewhere, move, follows, is_newcomer_first):
    work_in(project)
    move(project, elsewhere)
    project.mkdir()
    start(project if is_newcomer_first else elsewhere)
    assert found_in(project) == NOTHING
    work_in(project, "blog")
    assert (found_in(elsewhere), found_in(project)) == (follows("shop"), everything("blog"))


def test_a_folder_that_reuses_the_inode_inherits_nothing_and_the_lapsed_rules_are_named(project, elsewhere):
    work_in(project)
    shutil.rmtree(project)
    elsewhere.mkdir()
    assert found_in(elsewhere) == NOTHING
    elsewhere.rmdir()
    project.mkdir()
    assert "These deny rules do not hold here: path shop/." in start(project)
    assert found_in(project) == NOTHING


def test_two_projects_swap_names(project, elsewhere):
    work_in(project)
    work_in(elsewhere, "blog")
    spare = project.rename(project.with_name("spare"))
    elsewhere.rename(project)
    spare.rename(elsewhere)
    assert (found_in(project), found_in(elsewhere)) == (everything("blog"), everything("shop"))


def test_a_link_left_at_the_old_path_changes_nothing(project, elsewhere):
    work_in(project)
    project.symlink_to(project.rename(elsewhere))
    assert found_in(elsewhere) == everything("shop")


def test_a_copy_inherits_nothing(project, elsewhere):
    work_in(project)
    shutil.copytree(project, elsewhere)
    assert (found_in(elsewhere), found_in(project)) == (NOTHING, everything("shop"))


def test_a_copy_that_has_a_history_from_before_cards_were_kept_keeps_its_own(project, elsewhere):
    work_in(project)
    move_across_disks(project, elsewhere)
    conversation = Conversations(elsewhere).new()
    conversation.add(Said(UserMessage("blog")))
    conversation.close()
    assert found_in(elsewhere) == {"conversation blog"}


def test_a_copy_opened_while_the_original_is_away_gets_no_trust_and_takes_nothing_from_it(project, elsewhere):
    work_in(project)
    copy = shutil.copytree(project, project.with_name("copy"))
    project.rename(elsewhere)
    assert (found_in(copy), found_in(elsewhere)) == (kept("shop"), everything("shop"))
    work_in(copy, "blog")
    assert found_in(elsewhere) == everything("shop")


@pytest.mark.parametrize(
    "commands",
    [
        "tar cf ../backup.tar . && cd .. && rm -rf project && mkdir project && tar xf backup.tar -C project",
        "cd .. && rm -rf project && git clone -q upstream project",
    ],
)
def test_a_project_restored_or_cloned_again_keeps_its_deny_rules_but_no_grant(project, shell, commands):
    shell("git init -q ../upstream && git clone -q ../upstream . 2>&1")
    work_in(project)
    for _ in range(3):
        shell(commands + " 2>&1")
        assert "restored or cloned again" in start(project)
        assert found_in(project) == kept("shop")


def test_a_clone_of_something_else_at_that_path_is_another_project(project, shell):
    shell("git init -q ../upstream && git init -q ../other && git clone -q ../upstream . 2>&1")
    work_in(project)
    shell("cd .. && rm -rf project && git clone -q other project 2>&1")
    assert found_in(project) == NOTHING


@pytest.mark.parametrize("move", [rename, move_across_disks])
@pytest.mark.parametrize("opened", [".", "app"])
def test_when_a_folder_above_moves_its_deny_rules_still_hold_below(project, elsewhere, move, opened):
    (project / "app").mkdir()
    UserConfig().add_permission(project, "deny", "path app/secrets/")
    work_in(project / opened)
    move(project, elsewhere)
    assert str(project) in start(elsewhere / "app")
    assert (elsewhere, "path app/secrets/") in UserConfig().denials_above(elsewhere / "app")
    assert found_in(elsewhere / opened) >= kept("shop")


def test_entries_written_by_hand_for_a_path_keep_working(project, elsewhere):
    work_in(project)
    project.rename(elsewhere)
    project.mkdir()
    with UserConfig().edit() as data:
        data["permissions"][f"{project}/"] = {"allow": ["edits"], "deny": ["tool git_*"]}
        data["permissions"][str(project)]["deny"].append("path new/")
        data["permissions"][str(elsewhere)] = {"deny": ["path there/"]}
    assert found_in(project) == {"allow edits", "deny tool git_*", "deny path new/"}
    assert found_in(elsewhere) == everything("shop") | {"deny tool git_*", "deny path new/", "deny path there/"}


def test_where_a_reused_inode_cannot_be_told_apart_it_proves_no_move(project, elsewhere, monkeypatch):
    monkeypatch.setattr(identity.Fingerprint, "of", lambda folder: identity.Fingerprint(folder.stat().st_ino, 0, 0))
    work_in(project)
    assert found_in(project.rename(elsewhere)) == kept("shop")


def test_instances_that_start_at_once_agree_and_one_says_so(project, elsewhere):
    work_in(project)
    project.rename(elsewhere)
    with ThreadPoolExecutor(8) as threads:
        notices = list(threads.map(start, [elsewhere] * 8))
    assert len(list(filter(None, notices))) == 1 and found_in(elsewhere) == everything("shop")


@pytest.mark.parametrize("move", [rename, move_across_disks])
@pytest.mark.parametrize("writes", range(9))
def test_a_start_that_is_cut_short_loses_nothing(project, elsewhere, monkeypatch, move, writes):
    work_in(project)
    move(project, elsewhere)
    steps = iter(range(writes))

    def failing(function):
        return lambda *arguments, **options: (next(steps), function(*arguments, **options))[1]

    with monkeypatch.context() as patch, suppress(StopIteration, RuntimeError):
        patch.setattr(os, "replace", failing(os.replace))
        patch.setattr(identity._Cards, "_drop", failing(identity._Cards._drop))
        identity.recognise(elsewhere)
    project.mkdir()
    assert found_in(project) == NOTHING
    assert found_in(elsewhere) == (everything if move is rename else kept)("shop")


def test_a_move_that_cannot_be_noted_stops_the_start(project, elsewhere):
    work_in(project)
    UserConfig().path.write_text("permissions: [")
    assert not start(project)
    with pytest.raises(ConfigError, match=r"has moved or been replaced.*is broken"):
        start(project.rename(elsewhere))


def test_folders_that_left_nothing_are_forgotten(project, home):
    for name in "abc":
        (project / name).mkdir()
        start(project / name)
        (project / name).rmdir()
    assert len(os.listdir(home / ".ruby_coded/projects")) == 1


def test_the_usual_start_lists_no_folder(project, monkeypatch):
    work_in(project)
    with monkeypatch.context() as patch:
        for name in ("scandir", "listdir", "replace"):
            patch.delattr(os, name)
        assert identity.recognise(project) == []


@pytest.fixture
def moved(project, elsewhere):
    work_in(elsewhere)
    project.rmdir()
    elsewhere.rename(project)


def test_the_screen_says_so_and_continues_with_no_question(moved, launch, server):
    terminal = launch("--continue", "--model", server.model("openrouter"), env=server.env("openrouter"), trusted=False)
    terminal.wait_for(f"--- This project {MOVED}")
    terminal.wait_for("▌ shop")


def test_the_screen_asks_again_about_trust_in_a_different_project(project, elsewhere, launch):
    work_in(project)
    project.rename(elsewhere)
    project.mkdir()
    terminal = launch(trusted=False)
    terminal.wait_for("Another project was at this path")
    terminal.wait_for("rust this")


def test_deny_rules_hold_from_the_first_call(moved, front_end):
    (result,) = front_end.work([("read_file", {"path": "shop/key"})])
    assert "made up" not in result and "path shop/" in result


def test_a_run_says_so_and_continues(moved, run, server):
    server.script(DONE)
    ended = run("--continue", "--quiet", "--no-require-changes")
    assert ended.status == 0 and MOVED in ended.stderr


def test_undo_says_so_and_undoes(moved, project):
    undone = warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True)
    assert MOVED in undone.stdout


def test_pycoded_tools_says_so_and_obeys_the_rules(moved, project):
    argv = [COMMAND, "tools", "call", "read_file", "--arg", "path=shop/key"]
    called = warm.run(argv, cwd=project)
    assert MOVED in called.stderr and called.returncode == 1 and "made up" not in called.stdout


def test_the_python_client_logs_it_and_obeys_the_rules(moved, project, caplog):
    async def read():
        async with await CodeModeClient.create(workspace=project) as client:
            await client.call_tool("workspace.read_file", {"path": "shop/key"})

    with pytest.raises(ToolError, match="shop/"):
        asyncio.run(read())
    assert MOVED in caplog.text
