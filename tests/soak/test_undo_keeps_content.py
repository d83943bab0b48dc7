"""Random commands, the user's edits and kills, then an undo with the default ticks."""

import io
import random
import shutil
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path
from threading import Event

import pytest
from support import warm
from support.random_changes import tree
from support.workspaces import open_workspace
from tests.soak.scale import count

from pycoded.workspace.disk import MAX_EDIT_BYTES
from pycoded.workspace.history.recording import capture
from pycoded.workspace.history.undoing.restorer import Restorer

CASES = count(400, 30)
FILES = ["a.py", "src/b.py", "src/deep/c.py", "dev.db", "data/photo", "api/main.py", "api/local.db", "big", "huge"]
FOLDERS = ["src", "src/deep", "data", "api"]
NEW = ["x", "y.db", "src/z", "data/w"]
COMMANDS = [
    "cp -r {path} {new}",
    "cp -p {file} {other}",
    "mv {path} {new}",
    "mv {file} {other}",
    "mv {folder} {new} && mkdir {folder}",
    "tar czf {new}.tgz {path} && rm -rf {path}",
    "tar cf {new}.tar {folder}",
    "gzip -1 {file}",
    "cat {file} > {new} && : > {file}",
    "rm -rf {path}",
    "echo agent-{number} >> {file}",
    "git stash -q",
    "git stash -qu",
    "git stash pop -q",
    "git add -A",
]
# The real limit would make every case take seconds. Files from this size to twice it are not kept.
UNKEPT_BYTES = 50_000
KILLED = """
import os, pathlib, sys, threading
from tests.soak.test_undo_keeps_content import leave_huge_files_out
from pycoded.workspace.history.steps import RecordedTurn
from pycoded.workspace.project import Project
from pycoded.workspace.workspace import Workspace
leave_huge_files_out(setattr)
workspace = Workspace(Project(pathlib.Path(sys.argv[1]), os.environ))
workspace.record.turn = RecordedTurn(sys.argv[2], "", 0)
workspace.run_command(f"{sys.argv[3]}; kill -9 $PPID", 60, threading.Event(), print)
"""


def leave_huge_files_out(patch):
    skip = capture.Capture._reason_to_skip
    patch(
        capture.Capture,
        "_reason_to_skip",
        lambda self, found, rank: "oversized" if is_huge(found.status.st_size) else skip(self, found, rank),
    )


def is_huge(size):
    return UNKEPT_BYTES <= size < 2 * UNKEPT_BYTES


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root = tmp_path_factory.mktemp("template")
    for name in FILES[:-2]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"first {name}\n")
    (root / "huge").write_text("".join(f"{number:09}\n" for number in range(UNKEPT_BYTES // 10)))
    commit = "git init -q --template=; git add .; git -c user.name=T -c user.email=t@example.invalid commit -qm first"
    (root / "api/.gitignore").write_text("*.db\n")
    (root / ".gitignore").write_text("*.db\ndata\napi\nbig\nhuge\n")
    subprocess.run(f"{commit}; cd api; {commit}", shell=True, cwd=root, check=True)
    (root / "a.py").write_text("uncommitted\n")
    return root


def on_disk(project):
    """Contents by path, outside git's folders."""
    return {
        path: content
        for path, (kind, _, content) in tree(project).items()
        if kind == "file" and ".git" not in path.split("/")
    }


def unpacked(content):
    yield content
    if content.startswith(b"\x1f\x8b"):
        yield from unpacked(zlib.decompressobj(wbits=31).decompress(content))  # which lets an added line pass
    elif content[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from unpacked(archive.extractfile(member).read())


def in_any_form(project):
    return {each for content in on_disk(project).values() for each in unpacked(content)}


def recoverable(workspace):
    with workspace.project.recorder.journal() as journal:
        steps = [step for turn in journal.turns() for step in journal.steps(turn.id)]
    states = {change.before for step in steps for change in step.changes if change.before and change.before.sha256}
    return {b"".join(workspace.project.recorder.node_of(state).pieces()) for state in states}


def random_command(chance, number):
    return "; ".join(
        template.format(
            path=chance.choice(FILES + FOLDERS + NEW),
            file=chance.choice(FILES + NEW),
            other=chance.choice(FILES),
            folder=chance.choice(FOLDERS),
            new=chance.choice(NEW),
            number=number,
        )
        for template in chance.choices(COMMANDS, k=chance.randint(1, 3))
    )


@pytest.mark.parametrize("seed", range(CASES))
def test_no_content_is_gone_from_both_the_disk_and_the_store(template, project, monkeypatch, seed):
    chance, story = random.Random(seed), []
    leave_huge_files_out(monkeypatch.setattr)
    shutil.copytree(template, project, dirs_exist_ok=True)
    if seed % 10 == 0:
        (project / "big").write_bytes(chance.randbytes(1000) * (MAX_EDIT_BYTES // 1000 + 1))
    start = on_disk(project)
    precious, by_user = {content for content in start.values() if not is_huge(len(content))}, set()
    with open_workspace(project) as workspace:
        turn = workspace.record.begin_turn("random")
        for number in range(chance.randint(1, 6)):
            actor = chance.choices(["command", "user", "killed"], [14, 5, 1])[0]
            story.append((actor, command := random_command(chance, number)))
            if actor == "command":
                workspace.run_command(command, 60, Event(), lambda _: None)
            elif actor == "killed":
                argv = [sys.executable, "-c", KILLED, project, turn, command]
                assert warm.run(argv, cwd=Path(__file__).parents[2]).returncode == -9
            elif (target := project / chance.choice(FILES[:-2] + NEW)).parent.is_dir() and not target.is_dir():
                story[-1] = actor, str(target.relative_to(project))
                replaced = target.read_bytes() if target.exists() else None
                target.write_bytes(written := b"user %d\n" % number)
                precious, by_user = (precious - {replaced}) | {written}, by_user | {written}
        before, before_in_any_form = on_disk(project), in_any_form(project)
        restorer = Restorer(workspace)
        plan = restorer.plan([turn], Event())
        _, done = restorer.apply(plan, set(plan.doubts), "Undo")
        after, stored = on_disk(project), recoverable(workspace)

    def stashed():
        return subprocess.run(["git", "log", "-gpm", "stash"], cwd=project, capture_output=True).stdout

    assert precious | set(before.values()) <= {*after.values(), *stored}, story
    assert start["huge"] in in_any_form(project) or start["huge"] not in before_in_any_form, story
    for written in by_user & set(before.values()):
        assert any(written in content for content in in_any_form(project)) or written in stashed(), story
    if not done.left and all(actor == "command" for actor, _ in story):
        assert after == start, story
