"""`pycoded doctor`: what pycoded finds on this machine, and whether a model really works, as a report to paste."""

import argparse
import gc
import re
import sys
from typing import TYPE_CHECKING

from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import server_from_option
from pycoded.cli.doctor.report import Report
from pycoded.errors import ConfigError, LoginError, PycodedError
from pycoded.models.model import LOCAL, Model
from pycoded.settings.config import UserConfig
from pycoded.text.masking import MASK

if TYPE_CHECKING:
    from pycoded.cli.doctor.checks import Trial

_QUOTED = re.compile(r"'[^'\s<]{4,}'")  # a YAML error may quote a key, and a broken file's keys are unknown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", metavar="ID", help="also try this model with a few small requests, which cost money")
    add("--base-url", metavar="URL", help="the local or OpenAI-compatible server that has the model")
    add("--yes", action="store_true", help="send the requests without asking")


def main(options: argparse.Namespace) -> int:
    from pycoded.app.build import project_root
    from pycoded.cli.doctor.survey import survey

    gc.enable()
    name = (options.model or "").strip()
    if not name and (options.model is not None or options.yes):
        raise PycodedError("name the model to try, with --model ID.")
    try:
        config, damage = UserConfig(creates_file=False), ""
    except ConfigError as error:
        config, damage = UserConfig(creates_file=False, reads_file=False), _QUOTED.sub(MASK, str(error))
    auth = AuthManager(config, server_from_option(options.base_url))
    report = Report(auth)
    survey(report, auth, project_root("."), damage)
    report.line(f"\nProblems: {report.problems or 'none'}")
    if not name:
        return 1 if report.problems else 0
    return 0 if _try(report, auth, Model(LOCAL, name) if options.base_url else Model.parse(name), options.yes) else 1


def _try(report: Report, auth: AuthManager, model: Model, is_agreed: bool) -> bool:
    """Return whether the checks ran and none failed."""
    import asyncio

    from pycoded.cli.doctor.checks import Trial

    report.heading(f"Model {model}")
    with asyncio.Runner() as runner:  # the question is asked between runs, where Ctrl+C can end it
        try:
            trial = runner.run(Trial.open(auth, model, report))
        except LoginError as error:
            report.problem(error.advising(auth.how_to_log_in))
            return False
        try:
            return _is_wanted(report, trial, is_agreed) and runner.run(trial.run())
        finally:
            runner.run(trial.close())


def _is_wanted(report: Report, trial: "Trial", is_agreed: bool) -> bool:
    report.line(f"\n{trial.offer()}")
    if is_agreed:
        return True
    if not (sys.stdin and sys.stdin.isatty()):
        report.line("Nothing was sent, as there is no terminal to ask on. Pass --yes to agree.")
        return False
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the price is no answer to it
    print("Send them? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    report.line("Nothing was sent.")
    return False
