"""One turn that uses a feature, through each front end, at a usual size and at ten times that.

Name jobs to run only those: `python benchmarks/features.py hooks loading`.
"""

import json
import os
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import psutil
import samples
from screen import WINDOW, chunks, warm_up
from terminal import COMMAND, END, KEY_GAP, Bench, Call, Measure, Reply, bench
from timing import Timing, print_table, time_once

# isort: split
from support.editor import Editor, ProtocolError
from support.external import older_server, write_tools

SCALES = (1, 10)
MODEL = ("--model", "openrouter/vendor/mock-pdf")


class Turn(NamedTuple):
    """The last request must hold `proof`, so that a feature that fails is not timed."""

    proof: str
    calls: Sequence[Sequence[Call]] = ()  # a reply for each
    message: str = "go"
    text: str = ""
    mode: str = "auto"
    is_ready: Callable[[], bool] = lambda: True


def write(place: Bench, files: dict[str, str | bytes]) -> None:
    for name, content in files.items():
        (path := place.project / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def reads(paths: Sequence[str]) -> list[Call]:
    return [Call("read_file", {"path": path}) for path in paths]


def modules(place: Bench, count: int) -> list[str]:
    files = {f"part{n}/module.py": f"{samples.code(100, n)}limit = {n}\n" for n in range(count)}
    write(place, files)
    return list(files)


def nothing(place: Bench, scale: int) -> Turn:
    """A short reply, for comparison"""
    return Turn("go")


def stream(place: Bench, scale: int) -> Turn:
    """A reply of 30 kB"""
    return Turn("go", text="\n\n".join(map(samples.mixed, range(32 * scale))))


def tool_turns(place: Bench, scale: int) -> Turn:
    """10 replies that each read a file"""
    return Turn("limit = 9", [[call] for call in reads(modules(place, 10 * scale))])


def hooks(place: Bench, scale: int) -> Turn:
    """5 reads, each with a hook before and after"""
    context = json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "Hooked"}})
    events = {"PreToolUse": "cat >/dev/null", "PostToolUse": f"echo '{context}'"}
    groups = {event: [{"hooks": [{"type": "command", "command": line}]}] for event, line in events.items()}
    (place.home / ".ruby_coded/hooks.json").write_text(json.dumps({"hooks": groups}))
    return Turn("Hooked", [[call] for call in reads(modules(place, 5 * scale))])


def patch(place: Bench, scale: int) -> Turn:
    """A patch of 20 files, and of 100 places in another"""
    paths, places = modules(place, 20 * scale), range(100 * scale)
    write(place, {"long.txt": "".join(f"{samples.code(20, n)}mark {n}.\n" for n in places)})
    sections = [f"*** Update File: {path}\n@@\n-limit = {n}\n+limit = -{n}\n" for n, path in enumerate(paths)]
    sections += ["*** Update File: long.txt\n", *(f"@@\n-mark {n}.\n+Mark {n}.\n" for n in places)]
    return Turn(
        "Edited long.txt", [[Call("apply_patch", {"patch": f"*** Begin Patch\n{''.join(sections)}*** End Patch"})]]
    )


def approval(place: Bench, scale: int) -> Turn:
    """15 new files, approved together"""
    files = ({"path": f"part{n % 7}/new{n}.txt", "content": samples.code(200, n)} for n in range(15 * scale))
    return Turn("new14.txt", [[Call("write_file", file) for file in files]], mode="agent")


def notebook(place: Bench, scale: int) -> Turn:
    """Read and edit a notebook of 100 cells with plots"""

    def cell(n: int) -> dict[str, object]:
        plot = {"output_type": "display_data", "metadata": {}, "data": {"image/png": os.urandom(3000).hex()}}
        source = f"{samples.code(10, n)}draw({n})".splitlines(keepends=True)
        return {"cell_type": "code", "id": f"c{n}", "metadata": {}, "source": source, "outputs": [plot]}

    stored = {"cells": [*map(cell, range(100 * scale))], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    write(place, {"a.ipynb": json.dumps(stored, indent=1)})
    edit = Call("edit_file", {"path": "a.ipynb", "old_text": "draw(3)", "new_text": "draw(-3)"})
    return Turn("Edited", [reads(["a.ipynb"]), [edit]])


def media(place: Bench, scale: int) -> Turn:
    """Read an image of 0.3 MB and a PDF of 0.7 MB"""
    image = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1600, 900) + os.urandom(300_000 * scale)
    pages = (b"<</Type /Page>> stream\n%s\nendstream\n" % os.urandom(100_000) for _ in range(7 * scale))
    write(place, {"a.png": image, "a.pdf": b"%PDF-1.4\n" + b"".join(pages) + b"%%EOF"})
    return Turn("application/pdf", [reads(["a.png", "a.pdf"])])


def saved_output(place: Bench, scale: int) -> Turn:
    """A command that prints 2 MB, which is saved"""
    write(place, {"log": samples.code(60_000 * scale)[: 2_000_000 * scale]})
    return Turn("All of it is saved", [[Call("run_command", {"command": "cat log"})]])


def instructions(place: Bench, scale: int) -> Turn:
    """10 imports, 10 rules with globs and 5 subfolders' instructions"""
    paths, numbers = modules(place, 5 * scale), range(10 * scale)
    write(place, {"AGENTS.md": "".join(f"Follow @docs/{n}.md\n" for n in numbers)})
    write(place, {f"docs/{n}.md": samples.prose(60, n) for n in numbers})
    write(place, {f".claude/rules/{n}.md": f"---\npaths: part{n}/*.py\n---\n{samples.prose(40, n)}" for n in numbers})
    write(place, {f"part{n}/AGENTS.md": f"Mind part {n}. {samples.prose(40, -n)}" for n in range(len(paths))})
    return Turn("Mind part 4.", [reads(paths)])


def catalog(place: Bench, scale: int) -> Callable[[], bool]:
    """Return a test of whether its lists have been asked for."""
    text = {"type": "text", "text": f"Prompted. {samples.prose(1500 * scale)}"}
    answers = {
        "prompts/list": {"prompts": [{"name": f"task{n}"} for n in range(100 * scale)]},
        "prompts/get": {"messages": [{"role": "user", "content": text}]},
        "resources/list": {"resources": [{"uri": f"doc://{n}", "name": f"page {n}"} for n in range(500 * scale)]},
        "resources/read": {"contents": [{"uri": "doc://7", "text": f"Attached.\n{samples.code(300 * scale)}"}]},
    }
    write_tools(place.home / ".ruby_coded/tools.yaml", {"docs": older_server(place.home / "answers.json", answers)})
    (log := place.home / "answers.log").touch()
    return lambda: "templates" in log.read_text()


def mcp_prompt(place: Bench, scale: int) -> Turn:
    """An MCP prompt of 10 kB, among 100"""
    return Turn("Prompted.", message="/docs:task7 ", is_ready=catalog(place, scale))


def mcp_resource(place: Bench, scale: int) -> Turn:
    """An MCP resource of 10 kB, among 500"""
    return Turn("Attached.", message="read @docs:doc://7 now", is_ready=catalog(place, scale))


FEATURES = (
    *(nothing, stream, tool_turns, hooks, patch, approval, notebook),
    *(media, saved_output, instructions, mcp_prompt, mcp_resource),
)


def script(place: Bench, turn: Turn) -> None:
    place.server.script(*(Reply(calls=calls) for calls in turn.calls), Reply([*chunks(turn.text), f"\n\n{END}"]))


def on_screen(place: Bench, turn: Turn) -> object:
    if turn.mode == "agent":
        return "see `many_files`"
    with place.launch(*MODEL, "--mode", turn.mode) as terminal:
        warm_up(place, terminal)
        terminal.wait(turn.is_ready)
        terminal.settle()
        script(place, turn)
        return terminal.measure(f"{turn.message}\r", END)


def printed(place: Bench, turn: Turn) -> object:
    if turn.mode == "agent":
        return "nobody to ask"
    script(place, turn)
    argv = [COMMAND, *MODEL, "--mode", turn.mode, "--max-turns", "1000", "-p", turn.message]

    def run() -> None:
        ended = subprocess.run(argv, cwd=place.project, env=place.env, input="", capture_output=True, text=True)
        if ended.returncode:
            raise SystemExit(ended.stderr)

    return time_once(run)


@contextmanager
def editor_on(place: Bench, mode: str) -> Iterator[Editor]:
    """With a session that has had a turn."""
    with closing(Editor(place.project, [*MODEL, "--mode", mode], place.env)) as editor:
        editor.initialize()
        editor.new_session()
        place.server.script(Reply("Hello."))
        editor.prompt("hello")
        yield editor


def answered(editor: Editor, start: Callable[[], int]) -> Measure:
    """In place of keys, it times requests that take no work, as another session's would wait as long."""
    process = psutil.Process(editor.process.pid)
    began, cpu, waits = time.perf_counter(), sum(process.cpu_times()[:2]), []
    number = start()
    while not any(each.get("id") == number and "method" not in each for each in editor.received):
        editor.received.clear()  # or searching it would be timed
        sent = time.perf_counter()
        with suppress(ProtocolError):
            editor.request("_nothing")
        waits.append(time.perf_counter() - sent)
        time.sleep(KEY_GAP)
    editor.result(number)
    return Measure(Timing(time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu), max(waits))


def in_editor(place: Bench, turn: Turn) -> object:
    with editor_on(place, turn.mode) as editor:
        script(place, turn)
        return answered(editor, lambda: editor.start_prompt(turn.message))


@contextmanager
def prepared() -> Iterator[Bench]:
    with bench() as place:
        place.lift_window(WINDOW)
        place.server.list_vision_model()
        yield place


def measured(feature: Callable[[Bench, int], Turn], scale: int, front_end: Callable[[Bench, Turn], object]) -> object:
    with prepared() as place:
        result = front_end(place, turn := feature(place, scale))
        if not isinstance(result, str) and turn.proof.encode() not in (raw := place.server.requests[-1].raw):
            raise SystemExit(f"{feature.__name__}, {front_end.__name__}: no {turn.proof!r} in {raw[-1500:]!r}")
        return result


def loading(scale: int) -> Measure:
    with prepared() as place:
        samples.save_conversation(place.home, place.project, 500 * scale, END)
        saved = {"sessionId": next(place.home.rglob("*.jsonl")).stem, "cwd": str(place.project), "mcpServers": []}
        with editor_on(place, "agent") as editor:
            return answered(editor, lambda: editor.start("session/load", **saved))


def rows(names: Sequence[str]) -> Iterator[list[object]]:
    for feature in FEATURES:
        for scale in SCALES if not names or feature.__name__ in names else ():
            cells = (measured(feature, scale, each) for each in (on_screen, printed, in_editor))
            yield [feature.__doc__ if scale == 1 else "Ten times that", *cells]
    for scale in SCALES if not names or "loading" in names else ():
        yield [f"Load {500 * scale:,} messages", "see `conversation`", "", loading(scale)]


def main() -> None:
    print("## Features: wall time (CPU time), and the longest wait of a key, or in an editor of another request\n")
    print_table(["Turn", "On the screen", "`-p`, launch to exit", "In an editor"], rows(sys.argv[1:]))


if __name__ == "__main__":
    main()
