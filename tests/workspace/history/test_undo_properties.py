import random
import subprocess
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.random_changes import COMMANDS, PATHS, tree, use_tool
from support.workspaces import open_workspace

from pycoded.workspace.history.undoing.plan import merge
from pycoded.workspace.history.undoing.restorer import Restorer

MORE_COMMANDS = [
    "[ -d {0} ] && chmod 750 {0}",
    "[ -f {0} ] && chmod 444 {0}",
    r"[ -L {0} ] || printf '{text}\r\n\351\0' > {0}",
    "ln -f {0} {1}",
]


def random_command(chance, templates, paths=PATHS):
    return "; ".join(
        template.format(*chance.sample(paths, 2), text=chance.randrange(3), mode=chance.choice([700, 755]))
        for template in chance.choices(templates, k=3)
    )


def act(workspace, chance, templates):
    if chance.random() < 0.4 and not any(p.is_file() and p.stat().st_nlink > 1 for p in workspace.root.rglob("*")):
        use_tool(workspace, chance)
    else:
        workspace.run_command(random_command(chance, templates), 20, Event(), lambda _: None)


def take_back(project, turn):
    """In a workspace of its own, as after a restart."""
    with open_workspace(project) as workspace:
        restorer = Restorer(workspace)
        plan = restorer.plan([turn], Event())
        return restorer.apply(plan, set(plan.doubts), "Undo")


@pytest.mark.parametrize("seed", range(12))
def test_undoing_turn_by_turn_restores_every_byte_and_mode_and_so_does_redoing(project, seed):
    chance, turns, trees = random.Random(seed), [], []
    subprocess.run(random_command(chance, COMMANDS), shell=True, cwd=project, check=False, capture_output=True)
    with open_workspace(project) as workspace:
        for _ in range(4):
            trees.append(tree(project))
            turns.append(workspace.record.begin_turn("random"))
            for _ in range(4):
                act(workspace, chance, COMMANDS + MORE_COMMANDS)
    redos = []
    for turn, expected in reversed(list(zip(turns, trees, strict=True))):
        later = tree(project)
        checkpoint, plan = take_back(project, turn)
        assert (tree(project), plan.left) == (expected, {})
        redos.append((checkpoint, later))
    for checkpoint, expected in reversed(redos):
        take_back(project, checkpoint)
        assert tree(project) == expected


@pytest.mark.parametrize("seed", range(12))
def test_changes_across_an_added_folder_are_undone_and_redone_wherever_the_project_goes(project, seed):
    chance, turns, trees = random.Random(seed), [], []
    paths = [*PATHS[1:5], *(f"../lib/{path}" for path in PATHS[1:5])]
    (lib := project.parent / "lib").mkdir()
    with open_workspace(project, added=[lib]) as workspace:
        for _ in range(4):
            trees.append((tree(project), tree(lib)))
            turns.append(workspace.record.begin_turn("random"))
            for _ in range(3):
                use_tool(workspace, chance, paths)
                workspace.run_command(random_command(chance, COMMANDS, paths), 20, Event(), lambda _: None)
    last, redos = (tree(project), tree(lib)), []
    for turn, expected in reversed(list(zip(turns, trees, strict=True))):
        (elsewhere := project.parent / "deeper").mkdir()
        project = project.rename(elsewhere / "project")
        checkpoint, plan = take_back(project, turn)
        assert ((tree(project), tree(lib)), plan.left) == (expected, {})
        redos.append(checkpoint)
    for checkpoint in reversed(redos):
        take_back(project, checkpoint)
    assert (tree(project), tree(lib)) == last


@pytest.mark.parametrize("seed", range(16))
def test_no_line_that_the_user_wrote_among_the_agents_changes_is_lost(project, seed):
    def users_lines():
        contents = (content or b"" for _, _, content in tree(project).values())
        return {line for content in contents for line in content.splitlines() if line.startswith(b"user")}

    chance = random.Random(seed)
    with open_workspace(project) as workspace:
        turn = workspace.record.begin_turn("random")
        for number in range(12):
            act(workspace, chance, COMMANDS)
            path = chance.choice(PATHS)
            edit = f"mkdir -p $(dirname {path}); test ! -L {path} && echo user{number} >> {path} || echo user > mine"
            subprocess.run(edit, shell=True, cwd=project, check=False, capture_output=True)
    before, written = tree(project), users_lines()
    checkpoint, _ = take_back(project, turn)
    assert written
    assert written <= users_lines()
    take_back(project, checkpoint)
    assert tree(project) == before


@given(
    st.lists(st.tuples(st.sampled_from(["agent", "user", "nobody"]), st.integers(0, 2)), max_size=12),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_a_merge_takes_back_the_agents_lines_and_keeps_the_users(blocks, ending):
    def version(*editors):
        lines = []
        for number, (editor, count) in enumerate(blocks):
            edited = [b"%s %d.%d" % (editor.encode(), number, n) for n in range(count)]
            lines += [b"caf\xe9 %d" % number, *(edited if editor in editors else [b"old %d" % number])]
        return b"".join(line + ending for line in lines)

    assert merge(version("agent"), version("agent", "user"), version()) == version("user")


@pytest.mark.parametrize("making", ["mkdir d; echo new > d/a", "echo new > d", "mkdir -p d/e; mv g/e/a d/e/b"])
def test_redo_moves_a_folder_and_then_makes_what_took_its_place(project, make, making):
    make({"d/kept": "kept", "d/e/a": "a"})
    before = tree(project)
    with open_workspace(project) as workspace:
        turn = workspace.record.begin_turn("move")
        workspace.run_command(f"mv d g; {making}", 20, Event(), lambda _: None)
    after = tree(project)
    checkpoint, _ = take_back(project, turn)
    assert tree(project) == before
    take_back(project, checkpoint)
    assert tree(project) == after
