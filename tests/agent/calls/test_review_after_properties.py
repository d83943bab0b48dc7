"""Random commands, random rejected hunks, and a user who saves meanwhile."""

import json
import random
import re

import pytest
from support.headless import DONE
from support.random_changes import COMMANDS, PATHS, tree
from support.reviews import because, command, not_
from support.server import Reply

from pycoded.workspace.edit.selection import Selection, without

LONG = ["long", "d/long"]
OTHERS = [
    "sed -i '{line}s/$/ {text}/' long d/long",
    "sed -i '{line}d; {other}i new {text}' long",
    "echo {text} > .mcp.json",
]
ROUNDS = 6


def files(found):
    return {path: node for path, node in found.items() if node[0] != "directory"}


def random_command(chance):
    template = chance.choice([*COMMANDS, *OTHERS[:2] * 4, OTHERS[2]] if chance.random() < 0.9 else ["mv d g"])
    values = {"text": chance.randrange(10**6), "line": chance.randint(1, 60), "other": chance.randint(1, 60)}
    return template.format(*chance.sample(PATHS, 2), mode=chance.choice(["600", "755"]), **values)


def named(text, heading):
    lines = (line.removeprefix(f"{heading}: ") for line in text.splitlines() if line.startswith(f"{heading}: "))
    return {path for line in lines for path in re.sub(r"( \(.*\))?\.$", "", line).split(", ")}


def kept_contents(turn):
    recorder = turn.chat.session.agent.workspace.project.recorder
    with recorder.journal() as journal:
        steps = [step for each in journal.turns() for step in journal.steps(each.id)]
    states = {change.before for step in steps for change in step.changes if change.before}
    return {recorder.node_of(state).content for state in states}


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_and_the_disk_is_what_the_model_is_told(turn, make, project, server, seed):
    chance = random.Random(seed)
    for _ in range(ROUNDS):
        for path in LONG:
            if not any(each.is_symlink() or each.is_file() for each in (project / path, (project / path).parent)):
                make({path: "".join(f"{path} {n}\n" for n in range(60))})
        (project / ".mcp.json").unlink(missing_ok=True)
        play_round(turn, project, server, chance)


def play_round(turn, project, server, chance):
    script = [f"{{ {random_command(chance)}; }} 2> /dev/null" for _ in range(chance.randint(1, 5))]
    # One that starts programs would bring the question forward, so it comes last.
    script.sort(key=lambda line: ".mcp.json" in line)
    cut = chance.randint(0, sum(".mcp.json" not in line for line in script))
    before, seen = tree(project), {}

    def answer(approval):
        selection = Selection(approval.changes)
        for part in selection.parts:
            if chance.random() < 0.5 and part not in selection.rejected:
                selection.toggle([part])
        is_whole = len(selection.rejected) == len(selection.parts)
        seen["made"] = tree(project)
        seen["kept"] = {each.path: each.after for each in without(approval.changes, selection.rejected)}
        texts = [path for path, node in seen["made"].items() if node[0] == "file"]
        if texts and chance.random() < 0.4:
            seen["saved"] = path = chance.choice(texts)
            lines = (project / path).read_text().splitlines(keepends=True)
            lines.insert(chance.randint(0, len(lines)), mine := f"mine {chance.random()}\n")
            (project / path).write_text("".join(lines))
            seen["mine"] = mine.encode()
        seen["asked"] = tree(project)
        return because("no") if is_whole else not_(*selection.rejected)

    server.script(
        Reply(calls=[command("\n".join([*part, "true"])) for part in (script[:cut], script[cut:]) if part]), DONE
    )
    turn.chat.send("go")
    turn.chat.wait(lambda: turn.chat.state.approval or turn.chat.state.activity is None)
    turn.answer(*([answer] if turn.chat.state.approval else []))
    results, after = server.requests[-1].results[-1 - (0 < cut < len(script)) :], tree(project)
    if not seen:
        assert files(after) == files(before), script
        return
    text = "\n".join(json.loads(result)["error"] if result.startswith("{") else result for result in results)
    check_what_was_told(text, files(before), files(after), seen, script)
    on_disk = {node[2] for node in files(after).values()}
    # The original of the file that the user saved may be back only with that edit in it.
    edited = {seen.get("saved"), *(path for path, node in files(after).items() if seen.get("mine", b"\0") in node[2])}
    overwritten = [node for path, node in files(before).items() if path not in edited]
    assert {node[2] for node in (*overwritten, *files(seen["asked"]).values())} <= on_disk | kept_contents(turn), script
    if "mine" in seen:
        assert any(seen["mine"] in content for content in on_disk), script
    else:
        turn.undo()
        assert files(tree(project)) == files(before), script
        turn.redo()
        assert tree(project) == after, script


def check_what_was_told(text, before, after, seen, script):
    unsure = named(text, "Not put back") | named(text, "Holds a later edit of the user's too, so read it again")
    assert "saved" in seen or not unsure, (script, text)
    changed = named(text, "Changed")
    for path in named(text, "Put back as it was") - unsure:
        assert after.get(path) == before.get(path), (script, text)
    for path in named(text, "Removed again") - unsure:
        assert path not in after, (script, text)
    for path in before.keys() | after.keys():
        if "mine" in seen and path in after and seen["mine"] in after[path][2]:
            continue
        if path in seen["kept"] and (kept := seen["kept"][path]) and kept.kind != "directory":
            assert after[path][2] == (seen["made"][path][2] if kept.large else kept.content), (script, text)
        assert (after.get(path) != before.get(path)) == (path in changed) or " more." in text, (path, script, text)
