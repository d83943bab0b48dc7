import random
import subprocess
from threading import Event

import pytest
from support.random_changes import COMMANDS, PATHS, tree, use_tool
from support.workspaces import open_workspace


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
    with open_workspace(project) as workspace:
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
    with open_workspace(project, {}) as later:

        def node(state):
            return state and (state.kind, state.mode, state.sha256 and later.project.recorder.node_of(state).content)

        with later.project.recorder.journal() as journal:
            steps = journal.steps(turn)
        stored = [{each.path: (node(each.before), node(each.after)) for each in step.changes} for step in steps]
    assert stored == [step for step in made if step]
