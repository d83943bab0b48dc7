"""`pycoded completion`: a script that teaches a shell the command line."""

from argparse import ArgumentParser, Namespace

import shtab

from pycoded.cli.arguments import SUBCOMMANDS, assistant_parser
from pycoded.cli.output import print_line

_PATHS = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE}  # by an argument's metavar


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help="the shell that will read the script")


def main(options: Namespace) -> int:
    return print_line(shtab.complete(whole_parser(), options.shell))


def whole_parser() -> ArgumentParser:
    """Every command in one tree. Running one builds only its own parser, so as not to import the others."""
    parser = assistant_parser()
    commands = parser.add_subparsers()
    for name, each in SUBCOMMANDS.items():
        each.load().add_arguments(commands.add_parser(name, help=each.summary))
    _mark_paths(parser)
    return parser


def _mark_paths(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if action.metavar in _PATHS:
            vars(action)["complete"] = _PATHS[action.metavar]
        if isinstance(action.choices, dict):
            for subparser in action.choices.values():
                _mark_paths(subparser)
