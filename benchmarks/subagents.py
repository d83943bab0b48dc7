"""How long subagents take side by side, what memory each adds, and whether keys wait for their rows."""

import re
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import samples
from terminal import END, KEYS, Bench, Call, Reply, Terminal, bench
from timing import RUNS, print_table

REPLY_SECONDS = 2
SUBAGENTS = 3
READS_PER_REPLY = 4
# The files that each reads before its slow reply, and whether their transcripts are open.
CASES = ((0, False), (20, False), (180, False), (180, True))


class Run(NamedTuple):
    seconds: float
    megabytes_each: float
    worst_key: float


def megabytes(terminal: Terminal, measure: str) -> float:
    """Linux only."""
    status = Path(f"/proc/{terminal.process.pid}/status").read_text()
    return int(re.search(rf"{measure}:\s+(\d+)", status)[1]) / 1000


def script(place: Bench, reads: int) -> None:
    def answer(request):
        if "task" in request.tool_names:
            assert sum("Found it" in result for result in request.results) == SUBAGENTS, request.results
            return Reply(END)
        if (done := len(request.results)) < reads:
            return Reply(calls=[Call("read_file", {"path": f"module{done + n}.py"}) for n in range(READS_PER_REPLY)])
        return Reply("Found it.", delay=REPLY_SECONDS)

    tasks = [Call("task", {"prompt": f"Study part {number}"}) for number in range(SUBAGENTS)]
    place.server.script(Reply(calls=tasks), *[answer] * (SUBAGENTS * (reads // READS_PER_REPLY + 1) + 1))


def run(reads: int, are_open: bool) -> Run:
    """An ordinary turn comes first, so that what any turn loads is not counted. What only subagents load is."""
    with bench() as place:
        for number in range(max(reads, 1)):
            (place.project / f"module{number}.py").write_text(samples.code(50))
        with place.launch() as terminal:
            place.server.script(Reply(calls=[Call("read_file", {"path": "module0.py"})]), Reply("Warmed-up."))
            terminal.send_until("Hello\r", "Warmed-up.")
            terminal.settle()
            before = megabytes(terminal, "VmRSS")
            script(place, reads)
            terminal.send_until(KEYS["ctrl+o"] * are_open + "Study", "Study")
            time.sleep(0.3)  # or Enter would count as part of a paste
            job, worst_key = terminal.measure("\r", END)
            assert not place.server.violations, place.server.violations
            return Run(job.wall, (megabytes(terminal, "VmHWM") - before) / SUBAGENTS, worst_key)


def main() -> None:
    rows = []
    for reads, are_open in CASES:
        seconds, each, worst_key = map(median, zip(*(run(reads, are_open) for _ in range(RUNS)), strict=True))
        case = f"{reads}{', with details shown' * are_open}"
        rows.append((case, f"{seconds:.2f} s", f"{each:.1f} MB", f"{worst_key * 1000:.0f} ms"))
    print_table(["Files that each of three subagents reads", "Enter to the answer", "Memory each", "Worst key"], rows)


if __name__ == "__main__":
    main()
