"""Tools that run git or a shell, on the real disk."""

from collections.abc import Sequence

from pycoded.errors import ToolError
from pycoded.messages import Recap
from pycoded.tools.assistant.results import output_of, unjudged_notes, withheld_note
from pycoded.tools.programs.commands import beyond_undo, failure_of, followed_job, run_for_model, start_for_model
from pycoded.tools.tool import Effect, Risk, ToolContext, tool
from pycoded.wording import bad_status
from pycoded.workspace.git.commands import GitResult
from pycoded.workspace.process.jobs import Job
from pycoded.workspace.process.output import REDIRECT_ADVICE

_CLEAN = "Nothing has changed: there are no staged, unstaged or untracked files."


@tool(Risk.SAFE, Effect.READ, row="Check/Checked git status")
def git_status(context: ToolContext) -> str:
    """Show the branch and changed files."""
    status = _describe(context.workspace.project.git.status(context.cancelled))
    if "\n" in status:  # the first line has the branch
        return status
    context.recap(Recap(detail="no changes"))
    return f"{status}\n{_CLEAN}"


@tool(Risk.SAFE, Effect.READ, paths="path", row="Check/Checked git diff[ of {path}]")
def git_diff(context: ToolContext, staged: bool = False, path: str = ".") -> str:
    """Show unstaged changes to tracked files, or staged ones."""
    return _describe(
        context.workspace.diff_in_git(path, context.cancelled, staged=staged), "Ask for one path at a time."
    )


@tool(Risk.CONFIRM, Effect.GIT, paths="paths", confined=True, row="Stage/Staged changes[ to {paths}]")
def git_add(context: ToolContext, paths: Sequence[str] = (), all: bool = False) -> str:
    """Stage the given paths (literal, no globs), or all changes."""
    if not (all or paths):
        raise ToolError("Give paths, or set all to true.")
    return _describe(context.workspace.stage_in_git(["."] if all else paths, context.cancelled, context.access))


@tool(Risk.CONFIRM, Effect.GIT, confined=True, row="Commit/Committed {message}")
def git_commit(context: ToolContext, message: str, add_all: bool = False) -> str:
    """Commit what is staged; add_all stages all changes first. Hooks run."""
    return _describe(
        context.workspace.commit(message, context.cancelled, context.show_output, context.access, add_all=add_all)
    )


@tool(
    Risk.DANGEROUS,
    Effect.SHELL,
    command="command",
    does_work_of="run_command",
    preview=beyond_undo,
    confined=True,
    row="$ {command}",
)
def run_command(
    context: ToolContext, command: str, timeout: int = 120, background: bool = False, needs: str = "", reason: str = ""
) -> str:
    """Run a command in a fresh shell at the project root, with no stdin or terminal. Its children end with it.
    timeout is in seconds, at most 600. Long output is saved to a file. For a server or watcher, set background
    (no &): it runs on as a job, with no timeout. Only if the sandbox stops it, set needs (read PATH, write PATH,
    port N of a local service, or outside) and a reason."""
    if background:
        started = start_for_model(context, command)
        return _news_of(context, started, f"job {started.number}")
    result = run_for_model(context, command, timeout)
    ending = {
        "exited": _exit(result.exit_code),
        "timeout": f"Timed out after {timeout} s and was stopped.",
        "cancelled": "Cancelled by the user before it finished.",
    }[result.ending]
    context.recap(Recap(failure=failure_of(result), footer=1 + result.note.count("\n")))
    return f"{output_of(result.stdout)}\n{ending}{result.note}".lstrip("\n")


@tool(Risk.SAFE, Effect.READ, shows_command_output=True, row="Follow/Followed job {id}")
def job(context: ToolContext, id: int, wait: int = 0, stop: bool = False) -> str:
    """Read a background job's new output, waiting up to `wait` seconds (at most 60) for some, or stop it."""
    return _news_of(context, followed_job(context, id, wait, stop))


def _news_of(context: ToolContext, job: Job, name: str = "") -> str:
    code = job.exit_code  # read before the output, so that a job reported as ended has none left
    state = "is running." if code is None else "was stopped." if job.was_stopped else f"ended. {_exit(code)}"
    unread = job.take_output()
    context.workspace.project.credentials.look_on_disk(job.command)  # it may have written a secret file
    output = output_of(unread)
    note, fate = job.note(unread), "running" if code is None else "stopped" if job.was_stopped else ""
    failure = "" if fate else bad_status(code or 0)
    detail = f"{name} {fate}".strip() or ("" if failure else "ended")
    context.recap(Recap(detail=detail, failure=failure, footer=note.count("\n") + (1 if output else 2)))
    return f"{output or '(no new output)'}\nJob {job.number} {state}{note}"


def _exit(code: int) -> str:
    return f"Exit code: {code}" if code >= 0 else f"Exit code: {128 - code} (signal {-code})"


def _describe(result: GitResult, advice: str = REDIRECT_ADVICE) -> str:
    output = output_of(result.command.stdout, advice) or "(no output)"
    return output + result.command.note + withheld_note(result.withheld) + unjudged_notes(result.unjudged)
