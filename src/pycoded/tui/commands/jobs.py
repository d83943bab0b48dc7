"""Listing and stopping background commands."""

import asyncio

from pycoded.extensions.commands import UsageError
from pycoded.tui.commands.context import CommandContext, command
from pycoded.tui.text import one_line, two_columns
from pycoded.workspace.background import Job

COMMAND_WIDTH = 200


@command("/jobs [stop N|all]", "List or stop background commands", during_turn=True)
def jobs(context: CommandContext, arguments: str) -> None:
    background = context.session.agent.workspace.background
    match arguments.lower().split():
        case [] if background.jobs:
            rows = [(f"{job.number}  {_state(job)}", one_line(job.command, COMMAND_WIDTH)) for job in background.jobs]
            advice = "\nStop one with /jobs stop N." * bool(background.running)
            context.state.notify(context.auth.clean(f"Background commands\n{two_columns(rows)}{advice}"))
        case ["stop", "all"] if background.running:
            for job in background.jobs:
                if job.is_running:
                    context.session.spawn(_stop(context, job))
        case [] | ["stop", "all"]:
            context.state.notify("No background command is running.")
        case ["stop", number] if number.isdecimal() and len(number) < 10:
            context.session.spawn(_stop(context, background.find(int(number))))
        case _:
            raise UsageError


async def _stop(context: CommandContext, job: Job) -> None:
    report = f"Stopped job {job.number}." if job.is_running else f"Job {job.number} has already ended."
    await asyncio.to_thread(job.stop)
    context.state.notify(report)


def _state(job: Job) -> str:
    return "running" if job.is_running else "stopped" if job.was_stopped else f"exited ({job.exit_code})"
