"""The options of `pycoded run`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from pycoded.errors import PycodedError
from pycoded.headless.pipe import read_pipe
from pycoded.models.providers import OPENROUTER, PROVIDERS, SERVER_KEY_VARIABLE
from pycoded.patterns import compiling_late
from pycoded.unattended_options import DEFAULT_TURNS, JSON_HELP, add_cost_argument, add_sandbox_arguments, positive


def add_arguments(parser: ArgumentParser) -> None:
    def add_number(name: str, default: int, summary: str) -> None:
        parser.add_argument(name, type=positive(int), default=default, metavar="N", help=f"{summary} ({default})")

    add = parser.add_argument
    add("task", help="what to do, or - to read it from standard input")
    add("--workspace", metavar="DIR", default=".", help="the root for all tools (the current directory)")
    add("--add-dir", metavar="DIR", action="append", default=[], help="let tools and commands work in this folder too")
    add("--continue", dest="continues", action="store_true", help="go on with the latest conversation there")
    add("--provider", metavar="NAME", help="openrouter, openai, anthropic, local, … (OpenRouter if its key is set)")
    add("--model", metavar="ID", help=f"on OpenRouter, $OPENROUTER_MODEL or else {PROVIDERS[OPENROUTER].default_model}")
    add("--base-url", metavar="URL", help=f"use a local or OpenAI-compatible server; key: ${SERVER_KEY_VARIABLE}")
    add("--response-mode", choices=("code", "tools"), default="code", help="fenced programs or function calls (code)")
    add("--context", choices=("tools", "repository"), default="tools", help="repository sends all files first (tools)")
    add_number("--max-context-bytes", 2**20, "the largest snapshot to send")
    add("--exclude-context", metavar="GLOB", action="append", default=[], help="leave files out of the snapshot")
    add("--allow-shell", action="store_true", help="let programs run commands, in the sandbox")
    add_sandbox_arguments(parser)
    add("--tools", metavar="FILE", action="append", default=[], help="add the external tools in this file")
    add("--pass-env", metavar="NAME", action="append", default=[], help="let commands see this variable")
    add("--require-changes", action=BooleanOptionalAction, default=True, help="fail unless a file was changed")
    add_number("--max-turns", DEFAULT_TURNS, "the most requests to the model")
    add_cost_argument(add)
    add("--max-tokens", type=positive(int), metavar="N", help="output for each request (the model's, up to 32,000)")
    add(
        "--request-timeout",
        type=positive(float),
        metavar="SECONDS",
        help="a deadline for each request and its retries",
    )
    add("--verbose", action="store_true", help="shorten nothing in the trace")
    add("--quiet", action="store_true", help="print no trace")
    add("--json", action="store_true", help=JSON_HELP)


def main(options: Namespace) -> int:
    with compiling_late("logging", "platform", "string", "textwrap"):  # asyncio and msgspec import these
        from pycoded.app.build import project_root
        from pycoded.headless.run import run_task

    root = project_root(options.workspace)
    return run_task(_task(options.task), root, options)


def _task(given: str) -> str:
    if given == "-":
        given = read_pipe() if sys.stdin else ""
    if not given.strip():
        raise PycodedError("the task is blank.")
    return given.strip()
