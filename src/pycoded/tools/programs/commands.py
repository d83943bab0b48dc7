"""The tool that runs a shell command, on the real disk."""

from typing import TypedDict

from pycoded.messages import Json, Recap
from pycoded.tools.programs.common import BODY_BYTES, workspace_tool
from pycoded.tools.tool import Effect, Risk, ToolContext
from pycoded.wording import bad_status
from pycoded.workspace.process.jobs import MAX_WAIT_SECONDS, Job
from pycoded.workspace.process.output import REDIRECT_ADVICE, BoundedOutput, drawn_output
from pycoded.workspace.process.shell import CommandResult

FIRST_MOMENT_SECONDS = 1.0  # long enough for most jobs that cannot start to say so


class Ran(TypedDict):
    exit_code: int | None
    signal: int | None
    timed_out: bool
    truncated: bool
    output: str


def beyond_undo(context: ToolContext, arguments: Json) -> Json:
    """What a command's approval also shows: the files that undo could not bring back."""
    if not context.access.is_outside:
        return {}  # the sandbox locks them
    unsaved = context.workspace.project.recorder.unsaved(context.cancelled, context.show_output)
    return {"undo cannot bring back": unsaved} if unsaved else {}


def run_for_model(context: ToolContext, command: str, timeout: float) -> CommandResult:
    """Both streams are in its `stdout`, in their order."""
    workspace, output = context.workspace, drawn_output(context.workspace.project.outputs)
    return workspace.run_command(command, timeout, context.cancelled, context.show_output, True, context.access, output)


def start_for_model(context: ToolContext, command: str) -> Job:
    started = context.workspace.start_job(command, context.cancelled, context.show_output, context.access)
    started.wait(FIRST_MOMENT_SECONDS, context.cancelled, for_output=False)
    if context.cancelled.is_set():
        started.stop()
    return started


def followed_job(context: ToolContext, number: int, wait: int, stop: bool) -> Job:
    found = context.workspace.project.jobs.find(number)
    if stop:
        found.stop()
    found.wait(min(wait, MAX_WAIT_SECONDS), context.cancelled, for_output=True)
    return found


def failure_of(result: CommandResult) -> str:
    """In a few words, or none if it went well. A check that failed counts, even if a pipe hid its status."""
    if result.ending != "exited":
        return "timed out" if result.ending == "timeout" else ""
    hidden = (f"{check.name} {bad_status(check.status)}" for check in result.checks if check.status)
    return bad_status(result.exit_code) or next(hidden, "")


@workspace_tool(
    Risk.DANGEROUS,
    Effect.SHELL,
    command="command",
    tags="execute bash test build",
    preview=beyond_undo,
    confined=True,
    row="$ {command}",
)
def run_command(
    context: ToolContext, command: str, timeout: int = 60, background: bool = False, needs: str = "", reason: str = ""
) -> Ran:
    """Shell at the root, no stdin; timeout up to 600 s; 32 KiB of merged output. background leaves it running;
    needs and reason ask the user for access."""
    if background:
        return _news_of(context, start_for_model(context, command))
    result = run_for_model(context, command, timeout)
    context.recap(Recap(failure=failure_of(result)))
    return _ran(result.exit_code, result.stdout, result.note, timed_out=result.ending == "timeout")


@workspace_tool(Risk.SAFE, Effect.READ, does_work_of="job", shows_command_output=True, row="Follow/Followed job {id}")
def job(context: ToolContext, id: int, wait: int = 0, stop: bool = False) -> Ran:
    """A background job's new output."""
    return _news_of(context, followed_job(context, id, wait, stop))


def _news_of(context: ToolContext, job: Job) -> Ran:
    code, output = job.exit_code, job.take_output()
    context.workspace.project.credentials.look_on_disk(job.command)  # it may have written a secret file
    context.recap(Recap(failure=bad_status(code or 0)))
    running = f"\n[It runs on as job {job.number}.]" if code is None else ""
    return _ran(code, output, running + job.note(output))


def _ran(code: int | None, output: BoundedOutput, note: str, *, timed_out: bool = False) -> Ran:
    return Ran(
        exit_code=None if code is None or code < 0 else code,
        signal=-code if code and code < 0 else None,
        timed_out=timed_out,
        truncated=output.total_bytes > BODY_BYTES,
        output=output.text(BODY_BYTES, REDIRECT_ADVICE) + note,
    )
