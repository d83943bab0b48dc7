import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tests.soak.scale import count

ROUNDS = count(66, 3)  # 66 pairs each amount of room with each kind of work and each place of the small disk


def on_a_small_disk(folder):
    """What to put before a command, so that it alone sees a small disk at `folder`."""
    mount = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'
    prefix = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("this system gives no private mounts")
    return prefix


@pytest.mark.parametrize("way", ["limit", "tmpfs"])
def test_without_room_files_stay_whole_the_cause_is_told_and_all_works_again_with_room(way, tmp_path, record_property):
    small, large = tmp_path.resolve() / "small", tmp_path.resolve() / "large"
    small.mkdir()
    large.mkdir()
    prefix = on_a_small_disk(small) if way == "tmpfs" else []
    argv = [*prefix, sys.executable, "-B", "-m", "tests.soak.full_disk", way, small, large, str(ROUNDS)]

    ended = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr[-4000:]
    assert int(ended.stdout) > 0
    record_property("counts", {f"short of room ({way})": ROUNDS, f"refused for room ({way})": int(ended.stdout)})
