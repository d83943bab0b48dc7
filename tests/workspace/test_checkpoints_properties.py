import os
import random
import stat
import subprocess
from contextlib import closing, suppress
from threading import Event

import pytest

from pycoded.errors import ToolError
from pycoded.workspace.workspace import Workspace

PATHS = ["a", "b", "d", "d/a", "d/e", "d/e/a", "f/a"]
COMMANDS = [
    *["rm -rf {0}; mkdir -p $(dirname {0}); echo {text} > {0}"] * 3,
    "[ -L {0} ] || echo {text} > {0}",
    "rm -rf {0}",
    "mv {0} {1}",
    "[ -f {0} ] && chmod {mode} {0}",
    "ln -s nowhere{text} {0}",
    "mkdir -p {0}",
]


def tree(root):
    found = {}
    for path in root.rglob("*"):
        if path.is_symlink():
            node = ("link", None, os.fsencode(os.readlink(path)))
        else:
            mode = stat.S_IMODE(path.stat().st_mode)
            node = ("directory", mode, None) if path.is_dir() else ("file", mode, path.read_bytes())
        found[str(path.relative_to(root))] = node
    return found


def use_tool(workspace, chance):
    path, other = chance.sample(PATHS, 2)
    with suppress(ToolError, OSError):
        workspace.files.read(path, 1, 100, 1000, Event())
    with suppress(ToolError, OSError):
        action = chance.choice(["write", "write", "move", "delete"])
        arguments = {"write": [f"{chance.randrange(3)}\n"], "move": [other], "delete": []}[action]
        getattr(workspace.files, action)(path, *arguments)
    workspace.apply(workspace.staging.close())


def expected_status(moves):
    """`moves` are one path's (before, after) pairs; a pair that undoes what came just before it cancels out."""
    left = []
    for pair in moves:
        before, after = (None if node and node[0] == "directory" else node for node in pair)
        if left and left[-1] == before:
            before = left[-2]
            del left[-2:]
        left += [before, after] if before != after else []
    if not left or left[0] == left[-1]:
        return None
    return "created" if left[0] is None else "deleted" if left[-1] is None else "modified"


@pytest.mark.parametrize("seed", range(12))
def test_the_record_holds_exactly_the_agents_changes_among_the_users(project, seed):
    chance, made = random.Random(seed), []
    with closing(Workspace(project, os.environ)) as workspace:
        turn = workspace.record.begin_turn("random")
        for _ in range(30):
            actor, before = chance.choice(["user", "tool", "command"]), tree(project)
            command = "; ".join(
                template.format(*chance.sample(PATHS, 2), text=chance.randrange(3), mode=chance.choice([600, 755]))
                for template in chance.choices(COMMANDS, k=2)
            )
            if actor == "user":
                subprocess.run(command, shell=True, cwd=project, check=False, capture_output=True)
                continue
            if actor == "tool":
                use_tool(workspace, chance)
            else:
                workspace.run_command(command, 20, Event(), lambda _: None)
            after = tree(project)
            pairs = {path: (before.get(path), after.get(path)) for path in before | after}
            made.append({path: pair for path, pair in pairs.items() if pair[0] != pair[1]})
        report = workspace.record.report()

    statuses = {
        path: expected_status(step[path] for step in made if path in step) for path in sorted(set().union(*made))
    }
    assert [(each.path, each.status) for each in report.changes] == [pair for pair in statuses.items() if pair[1]]
    assert not report.limits
    with closing(Workspace(project, {})) as later:

        def node(state):
            return state and (state.kind, state.mode, state.sha256 and later.record.content(state.sha256))

        steps = later.record.steps_of(turn)
        stored = [{each.path: (node(each.before), node(each.after)) for each in step.changes} for step in steps]
    assert stored == [step for step in made if step]
