"""The command line. It imports nothing heavy, so `--help` and errors are instant."""

import argparse
import gc
import sys
from typing import NoReturn

from pycoded import __version__
from pycoded.errors import PycodedError

INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(1, f"{self.prog}: {message}\nTry {self.prog} --help.\n")


def _parser() -> _Parser:
    parser = _Parser(prog="pycoded", description="A coding assistant for the project in the current directory.")
    parser.add_argument("--version", action="version", version=f"pycoded {__version__}")
    parser.add_argument(
        "--model", metavar="ID", help="for this run only: gpt-6.2-sol, claude-sonnet-5-5, openrouter/VENDOR/MODEL, …"
    )
    parser.add_argument("--base-url", metavar="URL", help="use a local or OpenAI-compatible server")
    parser.add_argument(
        "--pass-env", metavar="NAME", action="append", default=[], help="let commands see a variable that is withheld"
    )
    return parser


def main() -> int:
    options = _parser().parse_args()
    gc.disable()  # start-up only allocates; `startup` freezes what it made and collects again
    try:
        from pycoded.startup import start_assistant

        return start_assistant(options)
    except PycodedError as error:
        print(f"pycoded: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
