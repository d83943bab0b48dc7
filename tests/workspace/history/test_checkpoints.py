import os
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack
from threading import Event

import pytest
from support import warm

from pycoded.errors import ToolError
from pycoded.workspace.disk import MAX_KEPT_FILE_BYTES, digest
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.history import journal, store
from pycoded.workspace.history.recording import capture, walk
from pycoded.workspace.history.store import store_directory
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace


@pytest.fixture
def reopen(project):
    with ExitStack() as stack:

        def start(root=project):
            workspace = Workspace(Project(root, os.environ))
            stack.callback(workspace.project.close)
            return workspace

        yield start


@pytest.fixture
def workspace(reopen, project):
    (project / "a").write_text("one\n")
    return reopen()


def run(workspace, command, timeout=20):
    return workspace.run_command(command, timeout, Event(), lambda _: None)


def user(project, command):
    return subprocess.run(command, shell=True, cwd=project, check=True, capture_output=True, text=True).stdout


def read(workspace, path):
    workspace.files.read(path, 1, 100, 10_000, Event())


def write(workspace, path, text):
    if (workspace.root / path).exists():
        read(workspace, path)
    workspace.files.write(path, text)
    workspace.apply(workspace.staging.close())


def changes(workspace):
    return {change.path: change.status for change in workspace.record.report().changes}


def limits(workspace):
    return " ".join(workspace.record.report().limits)


def turns(workspace):
    with workspace.project.recorder.journal() as opened:
        return opened.turns()


def last_step(workspace):
    with workspace.project.recorder.journal() as opened:
        return [step for step in opened.steps(opened.turns()[-1].id) if step.changes or not step.git][-1]


def write_recorded(workspace, changes, write):
    workspace.project.recorder.write(workspace.record.turn, changes, write, workspace.record.add)


def originals(workspace):
    kept = (change for change in last_step(workspace).changes if change.before and change.before.sha256)
    return {change.path: workspace.project.recorder.node_of(change.before).content for change in kept}


def test_turns_and_reads_open_no_store(workspace, home):
    workspace.record.begin_turn("look")
    read(workspace, "a")
    assert changes(workspace) == {}
    assert not (home / ".ruby_coded/checkpoints").exists()


def test_merged_output_keeps_its_order(workspace):
    result = workspace.run_command("echo 1; echo 2 >&2; echo 3", 20, Event(), print, merged=True)
    assert (result.stdout.head, result.stderr.head) == (b"1\n2\n3\n", b"")


def test_originals_and_head_survive_a_restart_in_a_private_store(workspace, reopen, project, home):
    user(project, "echo .env > .gitignore; echo key > .env; git init -q; git add .; git commit -qm first")
    head = user(project, "git rev-parse HEAD").strip()
    turn = workspace.record.begin_turn("tidy")
    run(workspace, "rm a .env; git commit -qam second")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (home / ".ruby_coded").rglob("*")} == {0o700, 0o600}
    workspace.project.close()
    later = reopen()
    assert [(each.id, each.label, each.head) for each in turns(later)] == [(turn, "tidy", head)]
    assert originals(later) == {"a": b"one\n", ".env": b"key\n"}


def test_a_turn_whose_commands_change_nothing_is_not_stored(workspace):
    run(workspace, "touch a; cp a b; mv b a")
    assert turns(workspace) == []


def test_a_name_that_is_not_utf8_is_recorded(workspace):
    run(workspace, "echo x > $'\\xff'")
    assert [change.path for change in last_step(workspace).changes] == ["\udcff"]


def test_changes_are_recorded_after_a_timeout_and_a_cancel(workspace):
    cancelled = Event()
    assert workspace.run_command("rm a; echo; sleep 60", 20, cancelled, lambda _: cancelled.set()).ending == "cancelled"
    assert run(workspace, ": > b; sleep 60", timeout=0.5).ending == "timeout"
    assert changes(workspace) == {"a": "deleted", "b": "created"}


def test_a_slow_checkpoint_shows_progress_and_cancelling_it_runs_nothing(workspace, project, monkeypatch):
    monkeypatch.setattr(walk, "QUIET_SECONDS", -1)
    cancelled, shown = Event(), []
    with pytest.raises(ToolError, match="Cancelled"):
        workspace.run_command("rm a", 20, cancelled, lambda text: (shown.append(text), cancelled.set()))
    assert "checkpoint" in shown[0]
    assert (project / "a").exists()


def test_a_failing_commit_hook_has_its_changes_recorded(workspace, project):
    user(project, "git init -q; cd .git/hooks; printf '#!/bin/sh\\necho 2 > a; exit 1' > pre-commit; chmod +x *")
    with pytest.raises(ToolError):
        workspace.commit("x", Event(), print, add_all=True)
    assert originals(workspace) == {"a": b"one\n"}


def test_an_edit_that_leaves_the_same_timestamps_is_seen(workspace, monkeypatch):
    class CoarseStatus:
        st_ctime_ns = st_mtime_ns = (walk.time.time_ns() // 10**9 + 60) * 10**9

        def __init__(self, status):
            self.st_mode, self.st_size, self.st_ino = status.st_mode, status.st_size, status.st_ino
            self.st_nlink = status.st_nlink

    def stat_all(names, descriptor):
        return names, [CoarseStatus(os.lstat(name, dir_fd=descriptor)) for name in names]

    monkeypatch.setattr(walk, "_stat_all", stat_all)
    run(workspace, "echo two > a")
    assert changes(workspace) == {"a": "modified"}


@pytest.mark.parametrize(("before", "after"), [("", "a d"), ("a d", "")])
def test_changing_ignore_rules_neither_creates_nor_deletes(workspace, project, before, after):
    user(project, f"mkdir d; echo x > d/x; printf '%s\\n' {before} > .gitignore")
    run(workspace, f"printf '%s\\n' {after} > .gitignore")
    run(workspace, "true")
    assert (changes(workspace), limits(workspace)) == ({".gitignore": "modified"}, "")


def test_data_is_named_in_one_line_and_so_is_what_cannot_be_restored(workspace, project):
    user(project, f"echo '*.log' > .gitignore; echo 1 > x.log; mkdir .venv; truncate -s {MAX_KEPT_FILE_BYTES + 1} big")
    run(workspace, "echo 2 >> x.log; echo 2 >> big; rmdir .venv")
    assert changes(workspace) == {"big": "modified"}
    assert limits(workspace) == "No original was kept of big (over 1 GiB). Ignored files changed too: x.log."
    assert originals(workspace) == {"x.log": b"1\n"}


def test_a_command_cannot_hide_a_change_by_ignoring_it(workspace, project):
    user(project, "git init -q; mkdir d; echo x > d/x")
    run(workspace, "printf 'a\nb\nd\nnew\n' > .gitignore; mkdir new; touch d/CACHEDIR.TAG; echo 2 | tee a b d/x new/x")
    assert changes(workspace).keys() == {".gitignore", "a", "b", "d/x", "d/CACHEDIR.TAG", "new/x"}


def test_an_install_that_writes_its_own_ignore_rule_is_not_copied(workspace, project):
    user(project, "git init -q")
    run(workspace, "echo node_modules > .gitignore; mkdir -p node_modules/p; echo x > node_modules/p/index.js")
    assert [change.path for change in last_step(workspace).changes] == [".gitignore"]


def test_text_is_kept_before_other_source_and_that_before_data(workspace, project, monkeypatch):
    monkeypatch.setattr(capture, "MAX_KEPT_BYTES", dict(zip(capture.Rank, (9000, 5000, 4000), strict=True)))
    user(project, "echo 0.db > .gitignore; mkdir z; echo text > z/z.py; truncate -s 2000 0.db 1.png 2.png 3.png")
    run(workspace, "rm z/z.py *.png 0.db")
    assert originals(workspace).keys() == {"z/z.py", "1.png", "2.png"}
    assert "0.db, 3.png (no room in the checkpoint)" in limits(workspace)


def test_a_data_set_too_large_to_check_costs_nothing_else_its_place(workspace, project, monkeypatch):
    monkeypatch.setattr(walk, "MAX_DATA_ENTRIES", 5)
    user(project, "printf 'set\nuploads\n' > .gitignore; mkdir set uploads; cd set; seq 9 | xargs touch")
    user(project, "echo mine > uploads/photo")
    assert workspace.project.recorder.unsaved(Event(), print) == "set/ (too many files to check)"
    run(workspace, "rm -r set uploads")
    assert originals(workspace) == {"uploads/photo": b"mine\n"}
    assert "No original was kept of set (not looked into)" in limits(workspace)


def test_a_small_change_to_a_large_file_stores_little(workspace, project):
    (project / "big").write_bytes(os.urandom(20 << 20))
    run(workspace, "true")
    with workspace.project.recorder.journal() as opened:
        used = opened.store.used_bytes()
        run(workspace, "printf x | dd of=big bs=1 seek=5000000 conv=notrunc; echo more >> big")
        assert changes(workspace) == {"big": "modified"}
        assert opened.store.used_bytes() - used < 2 << 20


def test_in_the_home_folder_no_secret_is_copied(reopen, home):
    user(home, "mkdir .ssh .aws; echo hush-1 > .ssh/id_ed25519; echo hush-2 > .aws/credentials; echo plain > notes")
    (home / "deploy").write_text(f"-----BEGIN OPENSSH PRIVATE KEY-----\n{'hush' * 20}\n")
    workspace = reopen(home)
    run(workspace, "echo hi")
    with workspace.project.recorder.journal() as opened:
        kept = [opened.contents.get(row[0]) for row in opened.store.connection.execute("SELECT sha256 FROM contents")]
    assert b"plain\n" in kept and not [content for content in kept if b"hush" in content]


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(walk, "READ_SECONDS", -1), (capture, "MAX_KEPT_BYTES", dict.fromkeys(capture.Rank, -1))],
)
def test_a_file_with_an_unknown_original_is_never_called_created(workspace, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    run(workspace, "echo two > b; mv b a")
    assert changes(workspace) == {}
    assert "Whether the content of a differs is not known" in limits(workspace)


def test_folders_beyond_the_entry_limit_give_a_notice_and_no_false_change(workspace, project, monkeypatch):
    user(project, "mkdir d; echo x > d/x")
    monkeypatch.setattr(walk, "MAX_ENTRIES", 1)
    run(workspace, "rm a; echo y > d/x")
    assert changes(workspace) == {"a": "deleted"}
    assert "d/ (too many files to check) are not tracked" in limits(workspace)


def test_the_store_does_not_track_itself_in_the_home_folder(reopen, home):
    workspace = reopen(home)
    run(workspace, "echo x > x")
    assert (changes(workspace), limits(workspace)) == ({"x": "created"}, "")


def test_a_command_cut_short_by_a_kill_is_marked_and_keeps_its_originals(workspace, project):
    program = (
        "import os, pathlib, threading; from pycoded.workspace.workspace import Workspace;"
        "from pycoded.workspace.project import Project;"
        "workspace = Workspace(Project(pathlib.Path(), os.environ));"
        "workspace.run_command(f'rm a; kill -9 {os.getpid()}', 20, threading.Event(), print)"
    )
    assert warm.run([sys.executable, "-c", program], cwd=project).returncode == -9
    assert last_step(workspace).outcome == "interrupted"
    assert originals(workspace) == {"a": b"one\n"}


def test_an_original_is_stored_before_its_file_is_written(workspace, reopen):
    seen = []
    change = FileChange("a", Node("file", b"one\n"), Node("file", b"two\n"))
    write_recorded(
        workspace, ChangeSet((change,)), lambda: seen.extend([last_step(reopen()).outcome, originals(reopen())])
    )
    assert seen == ["open", {"a": b"one\n"}]


def test_a_write_that_fails_records_only_what_reached_the_disk(workspace, project):
    def write_one():
        (project / "b").write_bytes(b"new")
        raise ToolError("No room.")

    with pytest.raises(ToolError, match="No room"):
        write_recorded(
            workspace, ChangeSet(tuple(FileChange(name, None, Node("file", b"new")) for name in "bc")), write_one
        )
    assert changes(workspace) == {"b": "created"}


def test_another_instance_leaves_a_running_command_open(workspace, reopen):
    other, outcomes = reopen(), []
    workspace.run_command("rm a; echo", 20, Event(), lambda _: outcomes.append(last_step(other).outcome))
    assert set(outcomes) == {"open"}
    assert last_step(other).outcome == "done"


def test_pruning_drops_old_turns_but_not_what_another_instance_needs(workspace, reopen, project, monkeypatch):
    run(workspace, "echo x > x")
    monkeypatch.setattr(journal, "PRUNE_ABOVE_BYTES", 0)
    other = reopen()
    run(other, "mkdir d; rm x")
    turn = other.record.begin_turn("next")
    run(other, "echo y > y")
    assert [each.id for each in turns(other)] == [turn]
    (project / "x").write_text("x\n")
    run(workspace, "rm a x")
    assert originals(workspace) == {"a": b"one\n", "x": b"x\n"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_broken_store_refuses_changes_until_it_is_deleted(workspace, project, version):
    folder = store_directory(project)
    folder.mkdir(parents=True)
    (folder / f"record-{version}.sqlite").write_text("not a database" * 100)
    for attempt in (lambda: run(workspace, "rm a"), lambda: write(workspace, "a", "two\n")):
        with pytest.raises(ToolError, match=f"could not have been undone.*{folder.name}"):
            attempt()
    shutil.rmtree(folder)
    run(workspace, "rm a")
    assert originals(workspace) == {"a": b"one\n"}


def test_a_store_that_fills_up_during_a_command_says_so(workspace, monkeypatch):
    monkeypatch.setattr(store, "_SCHEMA", f"{store._SCHEMA} PRAGMA max_page_count = 50;")
    result = run(workspace, "head -c 1000000 /dev/urandom > noise; echo ran")
    assert result.stdout.head.startswith(b"ran\n")
    assert b"disk is full" in result.stdout.head
    assert "not recorded" in limits(workspace)


@pytest.mark.parametrize("command", ["echo two > a", "touch new", "rm a", "mv a b", "chmod +x a"])
def test_any_change_that_stands_completes_a_task(workspace, command):
    assert not workspace.record.has_changed_files()
    run(workspace, command)
    assert workspace.record.has_changed_files()


def test_a_change_that_was_reverted_completes_no_task(workspace):
    write(workspace, "a", "two\n")
    assert workspace.record.has_changed_files()
    run(workspace, "echo one > a")
    assert not workspace.record.has_changed_files()


def test_an_ignored_log_completes_a_task_only_if_it_was_read(workspace):
    run(workspace, "git init -q; echo '*.log' > .gitignore")
    workspace.record.begin_turn("")
    run(workspace, "echo one > test.log")
    assert not workspace.record.has_changed_files()
    read(workspace, "test.log")
    run(workspace, "echo two > test.log")
    assert workspace.record.has_changed_files()


def test_contents_that_fill_many_batches_are_all_kept(workspace, project, monkeypatch):
    monkeypatch.setattr(store, "BATCH_BYTES", 1000)
    texts = [f"line {number}\n".encode() * 100 for number in range(40)]
    for number, text in enumerate(texts):
        (project / f"file{number}").write_bytes(text)
    run(workspace, "rm file*")
    with workspace.project.recorder.journal() as opened:
        assert [opened.contents.get(digest(text)) for text in texts] == texts
