"""A shell command that the user runs from the prompt, and whose output the model is told."""

import math
import threading
import time
from functools import partial

from pycoded.agent.agent import Agent
from pycoded.agent.events import CallFinished, CallOutcome, CallOutput, Listener, UserCommandStarted
from pycoded.agent.workers import in_worker, stop_if_cancelled
from pycoded.errors import ToolError
from pycoded.messages import Recap, UserCommand, UserMessage
from pycoded.text.live_output import LiveOutput
from pycoded.tools.assistant.results import output_of
from pycoded.wording import bad_status
from pycoded.workspace.process.output import drawn_output
from pycoded.workspace.process.shell import MAX_TIMEOUT_SECONDS

CALL_ID = "user-command"


async def run_user_command(agent: Agent, emit: Listener, command: str) -> None:
    """It has no time limit and no checkpoint: the user can stop it, and what it changes is their own work."""
    shell, gate, cancelled = agent.workspace.project.shell, agent.auth.gate, threading.Event()
    arguments = shell.arguments_for(command, MAX_TIMEOUT_SECONDS)
    look = partial(agent.workspace.project.credentials.in_reach_of, command)
    live = LiveOutput(gate.known, lambda *piece: emit(CallOutput(CALL_ID, *piece)))
    kept = drawn_output(agent.workspace.project.outputs)
    emit(UserCommandStarted(CALL_ID, command))
    outcome: CallOutcome
    started, recap = time.monotonic(), Recap()
    try:
        gate.learn(await in_worker(look, cancelled))
        run = partial(shell.run, arguments, math.inf, cancelled, live.write, merged=True, into=kept)
        result = await in_worker(run, cancelled)
    except ToolError as error:
        outcome, report = "failed", str(error)
    else:
        if result.ending == "cancelled":
            outcome, ending = "cancelled", "Stopped by the user."
        else:
            outcome, ending = ("failed", f"Exit code: {result.exit_code}") if result.exit_code else ("done", "")
        failure = bad_status(result.exit_code) if outcome == "failed" else ""
        recap = Recap(failure=failure, seconds=round(time.monotonic() - started, 1))
        gate.learn(await in_worker(look, cancelled))  # the command may have written a secret file
        output = gate.known().mask_output(await in_worker(partial(output_of, kept), cancelled))
        report = "\n".join(filter(None, (ending, output))) or "(no output)"
    ran = UserCommand(gate.mask(command), outcome, gate.mask(report), recap)
    emit(CallFinished(CALL_ID, outcome, ran.output, recap=recap))
    agent.conversation.add_user(UserMessage(f"[The user ran: {command}]\n{report}", is_note=True, ran=ran))
    stop_if_cancelled(cancelled)
