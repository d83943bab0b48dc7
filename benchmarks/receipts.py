"""What a receipt adds to a turn: the time from its last request until the receipt is drawn.

Give tree sizes as arguments to try others.
"""

import sys
import time
from statistics import median

from terminal import END, Bench, Call, Reply, Terminal, bench
from timing import RUNS, Timing, print_table
from tracking import CHANGE, TREE_SIZES, fill

CHECK = "#!/bin/sh\n"


def ending(place: Bench, terminal: Terminal, command: str, receipt: str = "") -> Timing:
    """A turn with one command, from its last request until `receipt` is drawn, or else the reply."""
    began: list[Timing] = []
    end = f"{END}{len(place.server.requests)}"

    def last_reply(request: object) -> Reply:
        began.append(Timing(time.perf_counter(), terminal.cpu_seconds()))
        return Reply(end)

    place.server.script(Reply(calls=[Call("run_command", {"command": command})]), last_reply)
    terminal.send_until("go\r", receipt or end)
    timing = Timing(time.perf_counter() - began[0].wall, terminal.cpu_seconds() - began[0].cpu)
    terminal.settle()
    terminal.send("/clear\r")  # so that no earlier receipt is drawn again
    terminal.settle()
    return timing


def measured(size: int) -> dict[str, Timing]:
    turns = {
        "No receipt": ("./other", ""),
        "One file changed": ("echo >> zone/needle_found.py", "no checks were run"),
        "1% of the files changed": (CHANGE.replace("-s 20", "-s +1"), "no checks were run"),
        "A check passed": ("./pytest", "passed on these files"),
    }
    with bench() as place:
        fill(place.project, size)
        for name in ("pytest", "other"):
            (place.project / name).write_text(CHECK)
            (place.project / name).chmod(0o755)
        with place.launch("--mode", "auto") as terminal:
            rounds = [[ending(place, terminal, *turn) for turn in turns.values()] for _ in range(RUNS)]
    medians = (Timing(*map(median, zip(*timings, strict=True))) for timings in zip(*rounds, strict=True))
    return dict(zip(turns, medians, strict=True))


def main() -> None:
    sizes = [*map(int, sys.argv[1:])] or TREE_SIZES
    columns = [measured(size) for size in sizes]
    print("## Receipts: wall time (CPU time) from a turn's last request to its end\n")
    rows = ([turn, *(column[turn] for column in columns)] for turn in columns[0])
    print_table(["Turn", *(f"{size:,} files" for size in sizes)], rows)


if __name__ == "__main__":
    main()
