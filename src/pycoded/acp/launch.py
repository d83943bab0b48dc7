"""Serves an editor until it closes the pipe or sends a signal."""

import asyncio
import sys
from argparse import Namespace

from pycoded.acp.pipes import Pipes, take_standard_streams
from pycoded.acp.server import Server
from pycoded.agent.session import EXIT_SIGNALS

_SWITCH_SECONDS = 0.001  # a request and its answer cross three threads, which wait this long behind a busy one


async def serve(flags: Namespace) -> int:
    """Return the exit status."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    pipes, status = Pipes(*take_standard_streams()), 0

    def exit_on(signal_number: int) -> None:
        nonlocal status
        status = 128 + signal_number
        pipes.end()

    for number in EXIT_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, exit_on, number)
    await Server(pipes, flags).serve()
    return status
