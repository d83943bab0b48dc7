"""Checkpoint format 2 must open in every later release. Never change the sample to make this pass."""

import hashlib
import shutil
from pathlib import Path

from support import warm
from support.installed import COMMAND

SAMPLES = Path(__file__).with_name("checkpoints-2")


def test_data_in_pieces_a_moved_folder_and_a_jobs_change_can_still_be_undone(home, project):
    store = home / ".ruby_coded/checkpoints" / hashlib.sha256(bytes(project)).hexdigest()[:32]
    store.mkdir(parents=True)
    shutil.copy(SAMPLES / "record-2.sqlite", store)
    shutil.copytree(SAMPLES / "project", project, dirs_exist_ok=True)
    for path in project.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)  # whatever the umask of the checkout
    told = warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True).stdout
    assert "Left alone: log (changed while a background job ran" in told
    files = {str(path.relative_to(project)): path.read_bytes() for path in project.rglob("*") if path.is_file()}
    assert files == {"api/a": b"1\n", "dev.db": bytes(9 << 20), "log": b"2\n"}
