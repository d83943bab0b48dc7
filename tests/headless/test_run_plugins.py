"""Installed plugins take part in `pycoded run`."""

import json

import pytest
from support.headless import DONE, program

WRITE = program('tool("write_file", path="new.txt", content="a")\ntool("write_file", path="vendor/a", content="a")')
PLUGINS = """
import os
from pycoded.plugins import Comment, Plugin

print("imported")

class Guard(Plugin):
    name = "guard"

    def before_call(self, moment, call):
        if any(file.path.startswith("vendor/") for file in call.files):
            return Comment("vendor/ is generated.", is_veto=True)

    async def close(self):
        (self.context.root.parent / "closed").touch()

class Broken(Guard):
    def init_state(self):
        raise ValueError("no luck")

class Talker(Plugin):
    name = "talker"

    def before_call(self, moment, call):
        print("checking")
        os.system("echo from a program")

class ForTheScreen(Plugin):
    name = "screen"

    def init_state(self):
        self.ui.redraw()
"""


@pytest.fixture
def installed(tmp_path, cold):
    def installed(name):
        """Return the variables under which it is found."""
        (about := tmp_path / "site/guard-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text("Name: guard\nVersion: 1\n")
        (about / "entry_points.txt").write_text(f"[pycoded.plugins]\nguard = guard:{name}\n")
        (about.parent / "guard.py").write_text(PLUGINS)
        return {"PYTHONPATH": str(about.parent)}

    return installed


def test_a_plugins_veto_holds(run, server, project, installed):
    server.script(WRITE, DONE)

    assert run(env=installed("Guard")).status == 0
    assert "vendor/ is generated." in "".join(server.requests[1].user_texts)
    assert (project / "new.txt").exists() and not (project / "vendor").exists()
    assert (project.parent / "closed").exists()


def test_a_guard_that_fails_lets_no_call_through(run, server, project, installed):
    server.script(WRITE, DONE)

    ended = run("--no-require-changes", "--quiet", env=installed("Broken"))

    assert "Plugin guard failed in setting up" in ended.stderr
    assert not (project / "new.txt").exists()


@pytest.mark.parametrize(("name", "is_off"), [("Guard", "1"), ("ForTheScreen", "")])
def test_one_that_is_off_or_takes_no_part_in_turns_is_not_started(run, server, project, installed, name, is_off):
    server.script(WRITE, DONE)

    ended = run(env=installed(name) | {"PYCODED_NO_PLUGINS": is_off})

    assert ended.status == 0 and "Plugin" not in ended.stderr
    assert (project / "vendor/a").exists()


@pytest.mark.parametrize(
    ("name", "said"), [("Talker", {"imported", "checking", "from a program"}), ("ForTheScreen", {"imported"})]
)
def test_what_a_plugin_prints_goes_to_standard_error(run, server, installed, name, said):
    server.script(WRITE, DONE)

    ended = run("--json", env=installed(name))

    assert ended.status == 0 and all(map(json.loads, ended.stdout.splitlines()))
    assert said <= set(ended.stderr.splitlines())
