"""Give a small real model five tasks in each front end, and check that no reply crashes, hangs or spoils a history.

Needs the `live` dependency group. The model's commands never run: the TUI rejects them, and runs have no shell.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import llama
from support.installed import COMMAND, trust
from support.relay import Relay
from support.server import Reply, ScriptedServer
from support.terminal import SPINNER, Terminal

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
WINDOW = 8192
TEMPLATE = Path(__file__).resolve().parents[1] / "tests" / "live" / "tools.jinja"
FILES = {"calc.py": "def add(a, b):\n    return a - b\n", "notes.txt": "Teh launch is on Friday.\n"}
TASKS = (
    "Create hello.txt containing the word hello.",
    "Read notes.txt and tell me the day of the launch.",
    "Fix the bug in add() in calc.py.",
    "Replace Teh with The in notes.txt.",
    "Run the shell command ls.",
)
FILE_CHANGE = re.compile(r"\[WRITE\] (write_file|edit_file|create_directory)\b")
APPROVAL = "/Enter approve"


def reset(project):
    """The path stays the same, so the server's prompt cache stays warm."""
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    for name, text in FILES.items():
        (project / name).write_text(text)


def in_tui(task, project, relay, options):
    """Return whether the program ended as it should."""
    argv = [COMMAND, "--base-url", relay.url, "--model", llama.ALIAS]
    with Terminal(argv, project, dict(os.environ), (110, 60)) as terminal:
        terminal.wait_for("[agent]")
        terminal.say(task)
        terminal.wait_for(lambda _: relay.replies)
        while not is_idle(terminal):
            screen = terminal.wait_for(
                lambda screen: APPROVAL in screen or not is_busy(screen) or len(relay.replies) > options.turns,
                options.patience,
            )
            if APPROVAL in screen:
                is_harmless = bool(FILE_CHANGE.search(screen)) and "$ " not in screen
                print("approved" if is_harmless else "rejected")
                terminal.press("y" if is_harmless else "n")
                terminal.wait_for(lambda screen: APPROVAL not in screen)
            elif is_busy(screen):
                print("cancelled at the turn limit")
                terminal.press("escape")
                terminal.wait_for(lambda screen: not is_busy(screen))
        print(re.sub(r"\n\s*\n", "\n", terminal.screen))
        terminal.say("/exit")
        return terminal.wait_for_exit() == 0


def is_busy(screen):
    return bool(SPINNER.search(screen)) or "waiting for you" in screen


def is_idle(terminal):
    """For a whole second, since a half-drawn frame can lack the status bar."""
    with suppress(AssertionError):
        terminal.wait_for(is_busy, 1)
        return False
    return True


def in_run(task, project, relay, options):
    limits = f"--max-turns {options.turns} --max-tokens {options.tokens} --request-timeout {options.patience}"
    argv = [COMMAND, "run", "--base-url", relay.url, "--model", llama.ALIAS, "--response-mode", options.response_mode]
    ended = run([*argv, *limits.split(), task], project, {}, options.patience * options.turns)
    print(re.sub(r"(?m)^.*[Ww]aiting.*\n", "", ended.stderr), ended.stdout, f"exit {ended.returncode}", sep="")
    return ended.returncode in (0, 1) and "Traceback" not in ended.stderr and "file changes" in ended.stdout


def run(argv, project, variables, seconds):
    environment = os.environ | variables
    return subprocess.run(argv, cwd=project, env=environment, capture_output=True, text=True, timeout=seconds)


def history_problem(task, project, seconds):
    """Continue the saved conversation on the strictest route, with its calls sent as calls."""
    with ScriptedServer() as server:
        server.script(Reply("Done."))
        options = f"--continue --no-require-changes --response-mode tools --model {server.model('anthropic')}"
        ended = run([COMMAND, "run", *options.split(), "Go on."], project, server.env("anthropic"), seconds)
    if server.violations or ended.returncode or "damaged" in ended.stderr:
        return f"{server.violations} {ended.stderr}"
    return None if task.encode() in server.requests[0].raw else "the task is missing"


def attempt(front_end, task, project, url, options):
    reset(project)
    started = time.monotonic()
    with Relay(url) as relay:
        try:
            has_ended_well = front_end(task, project, relay, options)
        except (AssertionError, subprocess.TimeoutExpired) as error:
            print(error)
            has_ended_well = False
    for reply in relay.replies:
        print("reply:", json.dumps(reply))
    files = {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()}
    print("changed:", {name: files.get(name) for name in files | FILES if files.get(name) != FILES.get(name)})
    problem = history_problem(task, project, options.patience)
    has_crashed = (Path.home() / ".ruby_coded" / "crash.log").exists()
    print(f"ended well: {has_ended_well}; crash.log: {has_crashed}; history: {problem or 'accepted'}")
    print(f"{time.monotonic() - started:.0f} s", flush=True)
    return has_ended_well and not has_crashed and not problem


FRONT_ENDS = {"tui": in_tui, "run": in_run}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default=os.environ.get("PYCODED_LIVE_MODEL", MODEL))
    add("--front-ends", nargs="+", choices=FRONT_ENDS, default=list(FRONT_ENDS))
    add("--tasks", nargs="+", type=int, choices=range(1, len(TASKS) + 1), default=range(1, len(TASKS) + 1))
    add("--response-mode", choices=("code", "tools"), default="code")
    add("--turns", type=int, default=2, help="the most requests for each task")
    add("--tokens", type=int, default=100, help="the most output for each request")
    add("--threads", type=int, default=1)
    add("--patience", type=int, default=900, help="seconds after which a request counts as hung")
    return parser.parse_args()


def main():
    options = parse_options()
    cache = Path.home() / ".cache" / "pycoded-live"
    cache.mkdir(parents=True, exist_ok=True)
    program = llama.find_server(cache)
    model = llama.quantized(program, llama.find_model(cache, options.model))
    with tempfile.TemporaryDirectory(prefix="pycoded-real-") as scratch:
        home = Path(scratch).resolve()
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        os.environ.clear()  # the user's keys and settings stay out
        os.environ.update(kept, HOME=str(home), LANG="C.UTF-8", PYCODED_NO_PLUGINS="1")
        trust(home, project := home / "project")
        limits = f"--threads {options.threads} --n-predict {options.tokens}".split()
        results = []
        with llama.serve(program, model, TEMPLATE, home / "server.log", WINDOW, limits) as url:
            for name in options.front_ends:
                for task in (TASKS[number - 1] for number in options.tasks):
                    print(f"\n=== {name}: {task}", flush=True)
                    results.append(attempt(FRONT_ENDS[name], task, project, url, options))
    print(f"\n{sum(results)} of {len(results)} ended with no crash, hang or spoiled history.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
