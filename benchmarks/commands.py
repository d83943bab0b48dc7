"""What the sandbox adds to a command: for each kind that this machine has, and with none.

Give tree sizes as arguments to try others.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

import psutil
from terminal import COMMAND, END, Bench, Call, Reply, Terminal, bench
from timing import print_table
from tracking import fill

from pycoded.settings.config import UserConfig

SIZES = (30, 100_000)
RUNS = 15
SUITE_RUNS = 5
# Files, processes and sockets, which is where a sandbox could cost time.
SUITE = "python3 -m unittest -q test.test_json test.test_tempfile test.test_shutil test.test_glob test.test_wsgiref"
READ = "cat zone/needle_found.py"
WORK = "sh nothing.sh"


def kinds() -> list[str]:
    def works(kind: str) -> bool:
        with bench() as place:
            env = {"PATH": os.environ["PATH"], "HOME": str(place.home), "PYCODED_SANDBOX": kind}
            return not subprocess.run([COMMAND, "sandbox"], cwd=place.project, env=env, capture_output=True).returncode

    return [*filter(works, ("namespaces", "bubblewrap")), "off"]


def waits(place: Bench, terminal: Terminal, command: str, runs: int) -> list[float]:
    """The seconds from each reply that runs the command to the request that carries its result."""
    moments, end = [], f"{END}{len(place.server.requests)}"

    def step(reply: Reply):
        return lambda request: (moments.append(time.perf_counter()), reply)[1]

    calls = (Call("run_command", {"command": command, "timeout": 600 - n}) for n in range(runs))  # else it is a loop
    place.server.script(*(step(Reply(calls=[call])) for call in calls), step(Reply(end)))
    terminal.send_until("go\r", end)
    if "Exit code: 0" not in (result := place.server.requests[-1].results[-1]):
        raise SystemExit(f"{command} gave {result[-1000:]}")
    terminal.settle()
    return [after - before for before, after in pairwise(moments)]


def memory(terminal: Terminal) -> str:
    top = psutil.Process(terminal.process.pid)
    infos = [each.memory_full_info() for each in (top, *top.children(recursive=True))]
    return f"{sum(each.rss for each in infos) / 2**20:.0f} ({sum(each.pss for each in infos) / 2**20:.0f})"


def measured(place: Bench, kind: str, size: int, is_first: bool) -> Iterator[tuple[str, str]]:
    with place.launch(PYCODED_SANDBOX=kind) as terminal:
        first, *reads = waits(place, terminal, READ, RUNS + 1)
        yield f"`cat` in {size:,} files, ms", f"{median(reads) * 1000:.1f}"
        if is_first:
            yield "The first command of a run, ms", f"{first * 1000:.0f}"
            yield "Memory of all processes, MB: RSS (PSS)", memory(terminal)
            yield "A script that changes nothing, ms", f"{median(waits(place, terminal, WORK, RUNS)) * 1000:.1f}"
            suite = (waits(place, terminal, SUITE, 1)[0] for _ in range(SUITE_RUNS))
            yield "Some of Python's own tests, s", f"{median(suite):.2f}"


def main() -> None:
    os.environ["PATH"] = f"{sys.base_prefix}/bin:{os.environ['PATH']}"
    columns: dict[str, dict[str, str]] = {kind: {} for kind in kinds()}
    for number, size in enumerate([*map(int, sys.argv[1:])] or SIZES):
        with bench() as place:
            fill(place.project, size)
            (place.project / "nothing.sh").touch()
            os.environ["HOME"] = str(place.home)
            for command in (READ, WORK, SUITE):  # with no sandbox, they would be asked about
                UserConfig().add_permission(place.project, "allow", f"exactly {command}")
            for kind, column in columns.items():
                column.update(measured(place, kind, size, is_first=not number))
    print("## Commands: from a reply to the next request, medians\n")
    print_table(["", *columns], ([job, *(column[job] for column in columns.values())] for job in columns["off"]))


if __name__ == "__main__":
    main()
