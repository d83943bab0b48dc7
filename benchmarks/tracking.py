"""What a user waits for in a large project: scans, `@`, checkpoints, undo and the snapshot.

Give tree sizes as arguments to try others.
"""

import itertools
import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from terminal import COMMAND, END, KEY_GAP, KEYS, PATIENCE, PROBES, ROUTE, Bench, Call, Measure, Reply, Terminal, bench
from timing import Timing, print_table, time_once

from pycoded.headless.snapshot import MAX_ENTRIES

Results = Iterator[tuple[str, object]]

TREE_SIZES = (10_000, 100_000)
WORDS = ("order", "cart", "user", "invoice", "ledger", "route", "token", "cache", "report", "stock")
# Each passes every file, and finds only the last.
SCANS = {"grep": {"pattern": r"class Need\w+"}, "find_files": {"glob": "needle*"}, "symbols": {"query": "Needle"}}
CHANGE = "find part0 -name '*.py' -exec truncate -s 20 {} +"  # one file in a hundred


def fill(project: Path, size: int) -> None:
    """Small files that all differ, in folders of uneven size."""
    choose = random.Random(size)
    for number in range(size - 1):
        folder = f"{project}/part{number % 100}/{choose.choice(WORDS)}/{choose.randint(0, size // 20_000)}"
        if not os.path.isdir(folder):
            os.makedirs(folder)
        names = [f"{choose.choice(WORDS)}_{number}" for _ in range(choose.randint(1, 8))]
        with open(f"{folder}/{names[0]}.py", "w") as file:
            file.writelines(f"def {name}(value):\n    return value + {number}\n" for name in names)
    (project / "zone").mkdir()
    (project / "zone/needle_found.py").write_text("class Needle: ...\n")


def add_data(project: Path) -> None:
    """An ignored database of 150 MB, half of which compresses, and 500 uploads of 100 kB."""
    (project / ".gitignore").write_text("dev.sqlite3\nuploads/\n")
    with closing(sqlite3.connect(project / "dev.sqlite3")) as database, database:
        database.execute("CREATE TABLE t (x)")
        database.executemany("INSERT INTO t VALUES (?)", ([os.urandom(500).hex()] for _ in range(146_000)))
    (project / "uploads").mkdir()
    for number in range(500):
        (project / f"uploads/{number}.jpg").write_bytes(os.urandom(100_000))
    insert = "import sqlite3; sqlite3.connect('dev.sqlite3').executescript('INSERT INTO t VALUES (1)')"
    (project / "insert.py").write_text(f"#!/usr/bin/env python3\n{insert}\n")
    (project / "insert.py").chmod(0o755)


def timed(place: Bench, *arguments: str, says: str) -> Timing:
    def run() -> None:
        env = {"PATH": os.environ["PATH"], "HOME": str(place.home)} | place.server.env(ROUTE)
        ended = subprocess.run([COMMAND, *arguments], cwd=place.project, env=env, capture_output=True, text=True)
        if not re.search(says, output := ended.stdout + ended.stderr):
            raise SystemExit(f"{arguments} did not say {says!r}: {output[-1000:]}")

    return time_once(run)


def from_a_shell(place: Bench) -> Results:
    for name, arguments in SCANS.items():
        call = ("tools", "call", f"workspace.{name}", json.dumps(arguments))
        yield f"`tools call` {name}", timed(place, *call, says="needle_found")
    snapshot = ("run", "--context", "repository", "--max-context-bytes", "50000000", "--no-require-changes", "Look")
    if sum(len(names) for _, _, names in os.walk(place.project)) > MAX_ENTRIES:
        yield "`run` with the snapshot", f"refused in {timed(place, *snapshot, says='would hold over')}"
    else:
        place.server.script(Reply("FINAL: Seen."))
        yield "`run` with the snapshot", timed(place, *snapshot, says="Seen.")
    program = f'```python\ncodemode.call_tool("workspace.run_command", command={CHANGE!r})\n```'
    place.server.script(Reply(program), Reply("FINAL: Cut."))
    command = ("run", "--allow-shell", "--no-require-changes", "Cut")
    yield "`run` of a command that changes 1% of the files", timed(place, *command, says="modified")
    yield "`undo` of that", timed(place, "undo", "--yes", says="Undone: [1-9]")


def turn(place: Bench, terminal: Terminal, call: Call, expected: str) -> Measure:
    end = f"{END}{len(place.server.requests)}"
    place.server.script(Reply(calls=[call]), Reply(end))
    measure = terminal.measure("go\r", end)
    if expected not in (result := json.dumps(place.server.requests[-1].body["messages"][-1])):
        raise SystemExit(f"{call} gave {result[:1000]}")
    terminal.settle()
    return measure


def until_dialog(terminal: Terminal, command: str, title: str) -> Measure:
    """The dialog takes the keys, so the last one counts as answered when it is drawn."""
    is_open, start, cpu, worst = terminal.expect(title), time.perf_counter(), terminal.cpu_seconds(), 0.0
    terminal.send(f"{command}\r")
    for letter in itertools.cycle(PROBES):
        is_echoed, sent = terminal.expect(letter), time.perf_counter()
        terminal.send(letter)
        terminal.wait(lambda: is_echoed() or is_open())  # noqa: B023
        worst = max(worst, time.perf_counter() - sent)
        if is_open():
            break
        if sent > start + PATIENCE:
            raise TimeoutError(f"{command} opened no dialog. The last output: {bytes(terminal.output[-2000:])!r}")
        terminal.send(KEYS["backspace"])
        time.sleep(KEY_GAP)
    return Measure(Timing(time.perf_counter() - start, terminal.cpu_seconds() - cpu), worst)


def on_the_screen(place: Bench) -> Results:
    for name, line in (("change.sh", CHANGE), ("nothing.sh", "true")):
        (place.project / name).write_text(f"#!/bin/sh\n{line}\n")
        (place.project / name).chmod(0o755)
    with place.launch("--mode", "auto") as terminal:
        ask = partial(turn, place, terminal)
        ask(Call("list_directory"), "zone")  # so that no job is charged for loading the bridge
        yield "First checkpoint", ask(Call("run_command", {"command": "./nothing.sh"}), "Exit code: 0")
        yield "A command that changes nothing", ask(Call("run_command", {"command": "./nothing.sh"}), "Exit code: 0")
        yield (
            "A command that changes 1% of the files",
            ask(Call("run_command", {"command": "./change.sh"}), "Exit code: 0"),
        )
        yield "`/undo` of that, the preview", until_dialog(terminal, "/undo", "files will change")
        terminal.settle()
        yield "`/undo` of that, the writing", terminal.measure("\r", "Undone: ")
        terminal.send(KEYS["ctrl+u"])
        add_data(place.project)
        yield (
            "First checkpoint of 200 MB of data",
            ask(Call("run_command", {"command": "./nothing.sh"}), "Exit code: 0"),
        )
        yield (
            "A command beside that, changing nothing",
            ask(Call("run_command", {"command": "./nothing.sh"}), "Exit code: 0"),
        )
        yield "A command that writes a row to it", ask(Call("run_command", {"command": "./insert.py"}), "Exit code: 0")
        for name, arguments in SCANS.items():
            yield name, ask(Call(name, arguments), "needle_found")
        yield "`@`, the first list", terminal.measure("@znnedlfnd", "Tab completes")


def measured(size: int) -> dict[str, object]:
    with bench() as place:
        place.server.window = 100_000_000
        fill(place.project, size)
        return dict([*on_the_screen(place), *from_a_shell(place)])


def main() -> None:
    sizes = [*map(int, sys.argv[1:])] or TREE_SIZES
    columns = [measured(size) for size in sizes]
    print("## Large projects: wall time (CPU time), and the longest wait of a key\n")
    rows = ([job, *(column[job] for column in columns)] for job in columns[0])
    print_table(["Job", *(f"{size:,} files" for size in sizes)], rows)


if __name__ == "__main__":
    main()
