"""What a user of the full-screen assistant waits for, at a usual size and at ten times that.

Name jobs to run only those: `python benchmarks/screen.py replies long_diff`.
"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import samples
from terminal import END, KEYS, Bench, Call, Measure, Reply, Terminal, bench
from timing import Timing, print_table

from pycoded.tui.app import HEAD_START

Results = Iterator[tuple[str, object]]

CHUNK = 40  # characters
WINDOW = 100_000_000  # tokens; nothing is compacted
WHEEL_UP = "\x1b[<64;20;10M"


def in_steps(terminal: Terminal, steps: Iterable[Callable[[], Measure]]) -> Measure:
    terminal.settle()
    measures = [step() for step in steps]
    job = Timing(sum(each.job.wall for each in measures), sum(each.job.cpu for each in measures))
    return Measure(job, max(each.worst_key for each in measures))


def pressing(terminal: Terminal, keys: Iterable[str]) -> Measure:
    """Each is followed at once by a letter, which has to wait for it. Frames can merge, so trust the key's wait."""
    return in_steps(terminal, (partial(terminal.measure, key, lambda: True) for key in keys))


def resizing(terminal: Terminal) -> Measure:
    def to(columns: int) -> Measure:
        is_drawn = terminal.expect("─" * (columns - 5))  # only the new border is this long
        terminal.resize(columns, 40)
        return terminal.measure("", is_drawn)

    return in_steps(terminal, (partial(to, columns) for columns in (130, 140, 150)))


def opening(terminal: Terminal, command: str, text: str) -> Measure:
    """A dialog takes the keys, so the key that is timed is PgDn, once it is open."""
    terminal.settle()
    start, cpu = time.perf_counter(), terminal.cpu_seconds()
    terminal.send_until(f"{command}\r", text)
    job = Timing(time.perf_counter() - start, terminal.cpu_seconds() - cpu)
    terminal.settle()
    start = time.perf_counter()
    terminal.send_until(KEYS["pagedown"], "\x1b")
    return Measure(job, time.perf_counter() - start)


def start_up(terminal: Terminal) -> Timing:
    return Timing(time.perf_counter() - terminal.started, terminal.cpu_seconds())


def warm_up(place: Bench, terminal: Terminal) -> None:
    """One turn, so that no job is charged for loading the bridge."""
    place.server.script(Reply("Hello."))
    terminal.send_until("hello\r", "Hello.")
    time.sleep(HEAD_START)  # the highlighter loads then, which is before a real model could answer
    terminal.settle()


def conversation(place: Bench, scale: int) -> Results:
    samples.save_conversation(place.home, place.project, 500 * scale, END)
    with place.launch("--continue", ready=END) as terminal:
        yield "Start with `--continue`, 500 messages", start_up(terminal)
        yield "30 pages up", pressing(terminal, [KEYS["pageup"]] * 30)
        yield "30 turns of the wheel", pressing(terminal, [WHEEL_UP] * 30)
        yield "3 resizes", resizing(terminal)
        drag = ["\x1b[<0;5;8M", *(f"\x1b[<32;60;{row}M" for row in range(9, 34)), "\x1b[<0;60;33m"]
        yield "Select 25 rows", pressing(terminal, drag)
        yield "Copy them", terminal.measure(KEYS["ctrl+c"], "\x1b]52;")
        yield "Ctrl+O, 6 times", pressing(terminal, [KEYS["ctrl+o"]] * 6)
        yield "`/export`", terminal.measure("/export\r", "Exported to")
        terminal.send("/new\r")
        terminal.settle()
        saved = next(place.home.rglob("*.jsonl"))
        yield "`/resume`", terminal.measure(f"/resume {saved.stem}\r", END)
        text = "\n\n".join(map(samples.mixed, range(6)))
        place.server.script(Reply([*chunks(text), f"\n\n{END}!"], delay=0.005))
        yield "A paced reply after them", terminal.measure("go on\r", f"{END}!")


def chunks(text: str) -> list[str]:
    return [text[start : start + CHUNK] for start in range(0, len(text), CHUNK)]


def replies(place: Bench, scale: int) -> Results:
    shapes = {"code block": samples.code_block, "table": samples.table, "paragraph": samples.paragraph}
    with place.launch() as terminal:
        warm_up(place, terminal)
        for number, (name, shape) in enumerate(shapes.items()):
            place.server.script(Reply([*chunks(shape(500 * scale)), f"\n\n{END}{number}"]))
            yield f"A reply that is one {name} of 500 lines", terminal.measure("write\r", f"{END}{number}")
            yield f"10 pages up in that {name}", pressing(terminal, [KEYS["pageup"]] * 10)


def languages(place: Bench, scale: int) -> Results:
    """Their lexers are among the slowest to load."""
    with place.launch() as terminal:
        warm_up(place, terminal)
        for name in ("css", "scala", "kotlin"):
            place.server.script(Reply(f"```{name}\n{samples.code(20 * scale)}```\n\n{END}{name}"))
            yield f"The first 20 lines of {name}", terminal.measure("write\r", f"{END}{name}")


def reviewing(place: Bench, name: str, calls: list[Call]) -> Results:
    with place.launch() as terminal:
        warm_up(place, terminal)
        place.server.script(Reply(calls=calls), Reply(END))
        yield f"Open the review of {name}", terminal.measure("change it\r", "PgUp/PgDn scroll")
        yield "10 pages down in it", pressing(terminal, [KEYS["pagedown"]] * 10)
        yield "3 resizes of it", resizing(terminal)
        terminal.send_until(KEYS["tab"], " approve all")
        yield "Apply it", terminal.measure("\r", END)
        yield "Ctrl+O on it, twice", pressing(terminal, [KEYS["ctrl+o"]] * 2)
        yield "`/diff` of it", opening(terminal, "/diff", "of this conversation")


def many_files(place: Bench, scale: int) -> Results:
    files = ({"path": f"part{n % 7}/module{n}.py", "content": samples.code(50, n)} for n in range(20 * scale))
    return reviewing(place, "20 files", [Call("write_file", file) for file in files])


def wide_review(place: Bench, scale: int) -> Results:
    """A command renames a word in three places of each file."""
    for number in range(200 * scale):
        (path := place.project / f"part{number % 7}/module{number}.py").parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{samples.code(60, number * 3 + n)}limit = OLD_LIMIT\n" for n in range(3)))
    with place.launch() as terminal:
        warm_up(place, terminal)
        place.server.script(Reply(calls=[Call("run_command", {"command": "sed -i s/OLD_/NEW_/ */*.py"})]), Reply(END))
        yield "Run it and open its review: 200 files, 600 hunks", terminal.measure("rename it\r", "PgUp/PgDn scroll")
        yield "3 resizes of it", resizing(terminal)
        terminal.send_until(KEYS["tab"], " keep")
        terminal.send_until("\r", "files changed")
        terminal.send(KEYS["ctrl+u"])
        yield "Open `/diff` on them", opening(terminal, "/diff", "PgUp/PgDn scroll")
        yield "10 pages down in it", pressing(terminal, [KEYS["pagedown"]] * 10)


def long_diff(place: Bench, scale: int) -> Results:
    lines = samples.code(2000 * scale).split("\n")[:-1]
    marked = (line + "  # before" * (number % 20 < 5) for number, line in enumerate(lines))
    (place.project / "long.py").write_text("\n".join(marked) + "\n")
    edit = {"path": "long.py", "old_text": "  # before", "new_text": "  # after", "replace_all": True}
    return reviewing(place, "1,000 changed lines", [Call("read_file", {"path": "long.py"}), Call("edit_file", edit)])


def bulk(place: Bench, scale: int) -> Results:
    (place.project / "log").write_text(samples.code(20_000))
    command = f"while cat log; do :; done | head -c {10_000_000 * scale}"
    with place.launch() as terminal:
        warm_up(place, terminal)
        yield "A command that prints 10 MB", terminal.measure(f"!{command}; echo; echo {END}$((1+1))\r", f"{END}2")
        terminal.settle()
        text = samples.code(200_000)[: 500_000 * scale]
        yield "Paste 0.5 MB", terminal.measure(f"\x1b[200~{text}\x1b[201~", "[pasted")
        place.server.script(Reply(f"{END}!"))
        yield "Send it", terminal.measure("\r", f"{END}!")


def catalogs(place: Bench, scale: int) -> Results:
    for number in range(20 * scale):
        text = f"---\nname: task{number}\ndescription: {' '.join(samples.WORDS[number : number + 20])}\n---\n"
        for name in (f".agents/skills/task{number}/SKILL.md", f".ruby_coded/commands/task{number}.md"):
            (path := place.project / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + samples.mixed(number))
    place.server.more_models = [f"vendor{n % 40}/{samples.WORDS[n].lower()}-{n}" for n in range(400 * scale)]
    with place.launch() as terminal:
        yield "Start with 20 skills and 20 commands", start_up(terminal)
        place.server.script(Reply(END))
        yield "The first turn, at once", terminal.measure("hello\r", END)
        yield "`/model --all`, 400 models", opening(terminal, "/model --all", "All Models")
        yield "Filter them by 4 letters", pressing(terminal, "vend")


JOBS = {
    job.__name__: job for job in (conversation, replies, languages, many_files, wide_review, long_diff, bulk, catalogs)
}


def run(job: Callable[[Bench, int], Results], scale: int) -> list[tuple[str, object]]:
    with bench() as place:
        place.lift_window(WINDOW)
        return list(job(place, scale))


def main() -> None:
    print("Each cell is the job's time, its CPU time in brackets, and the longest that a key waited for its echo.\n")
    for name in sys.argv[1:] or JOBS:
        pairs = zip(run(JOBS[name], 1), run(JOBS[name], 10), strict=True)
        header = [name.replace("_", " ").capitalize(), "Usual size", "Ten times that"]
        print_table(header, [(label, usual, large) for (label, usual), (_, large) in pairs])


if __name__ == "__main__":
    main()
