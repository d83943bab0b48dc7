"""Help, clearing, copying, drafting instructions, jobs and leaving."""

import asyncio

from pycoded.agent.requests.instructions.finding import borrowed_files, main_file
from pycoded.app.cells import one_line, two_columns
from pycoded.app.commands.context import CommandContext, command, until
from pycoded.app.commands.extensions import row_of
from pycoded.app.state import NoticeEntry, ReplyEntry
from pycoded.errors import PycodedError
from pycoded.extensions.commands import CommandSource, UsageError
from pycoded.text.masking import encodable
from pycoded.workspace.process.jobs import Job

UNSAVED_PLAN = "The plan is not saved. /plan save keeps it; quit again to leave without it."
KEYS = (
    ("Enter", "Send; Ctrl+J or Shift+Enter adds a line"),
    ("Esc", "Reject, else stop, else clear the draft"),
    ("Ctrl+C", "Copy a selection, else as Esc, else quit"),
    ("Up, Down", "Move the cursor, then recall history"),
    ("Ctrl+S", "Search earlier messages"),
    ("PgUp, PgDn", "Scroll"),
    ("Ctrl+Z, Ctrl+R", "Undo or redo in the prompt"),
    ("@path", "Attach a file; names complete as you type"),
    ("Ctrl+V", "Attach the clipboard's image"),
    ("!command", "Run a command and share its output"),
    ("Ctrl+G", "Write the draft in $EDITOR"),
    ("Shift+Tab", "Cycle the agent, plan, chat and auto modes"),
    ("Ctrl+T", "Review the last turn's changes"),
    ("Ctrl+O", "Expand or collapse tool calls"),
    ("Ctrl+L", "Redraw the screen"),
    ("y, n, a", "Approve (or Enter), reject, approve all"),
    ("m", "In a review: approve, and go to auto mode"),
    ("r, +", "Reject with a reason, always allow"),
    ("Arrows", "In a review: move over hunks and files"),
    ("Space, f", "Reject or accept the hunk, the file"),
    ("Tab", "Reach an approval when you have a draft"),
    ("Up, Down, Tab", "In a question: choose, or type an answer"),
)
_CREATE = "Write an AGENTS.md at the project root, for coding agents that are new to this project."
_IMPROVE = "Read {name} and improve it with edits: keep its rules, correct what is outdated and add what is missing."
_CARRY_OVER = " It takes the place of {}, so carry over the rules there that still hold."
_CONTENT = (
    "First read the README, the manifests, the CI setup and a few key sources. Cover the commands to build, test and "
    "lint, the layout, and the conventions and traps that the code does not make obvious. State only what you "
    "verified, in about 60 lines at most. Change no other file."
)
COMMAND_WIDTH = 200
MAX_FILES_IN_HELP = 20


@command("/help", "List commands and keys", during_turn=True)
def show_help(context: CommandContext, arguments: str) -> None:
    context.extensions.load()
    listed, from_files = context.catalog.by_name(), context.catalog.by_name(CommandSource.MARKDOWN)
    left_out = {each.key for each in from_files} if len(from_files) > MAX_FILES_IN_HELP else set()
    commands = [
        row_of(each) if each in from_files else (each.synopsis, each.description)
        for each in listed
        if each.key not in left_out
    ]
    if left_out:
        commands.append((f"and {len(left_out):,} more", "Your commands and skills: type / or /commands list"))
    keys = f"\n\nKeys\n{two_columns(list(KEYS))}" if context.catalog.has_screen else ""
    context.state.notify(f"Commands\n{two_columns(commands)}{keys}")


@command("/clear", "Forget the conversation and its counters", needs_screen=True)
async def clear(context: CommandContext, arguments: str) -> None:
    await until(context.session.reset_chat())


def _leave(context: CommandContext, arguments: str) -> None:
    with context.state.lock:
        last = context.state.entries[-1:]
    is_warned = any(isinstance(entry, NoticeEntry) and entry.text == UNSAVED_PLAN for entry in last)
    if context.session.has_unsaved_plan and not is_warned:
        context.state.notify(UNSAVED_PLAN, "warning")
    else:
        context.state.quit()


exit_ = command("/exit", "Quit", during_turn=True, needs_screen=True)(_leave)
quit_ = command("/quit", "Quit", during_turn=True, needs_screen=True)(_leave)


@command("/copy", "Copy the last reply", during_turn=True, needs_screen=True)
def copy(context: CommandContext, arguments: str) -> None:
    state = context.state
    with state.edit():
        replies = ("".join(entry.parts) for entry in reversed(state.entries) if isinstance(entry, ReplyEntry))
        if not (reply := next(filter(str.strip, replies), None)):
            raise PycodedError("There is no reply to copy.")
        state.to_copy = encodable(reply)
        state.notify("Sent the last reply to the terminal's clipboard.")


@command("/init [FOCUS]", "Have the model draft or improve AGENTS.md")
async def init(context: CommandContext, arguments: str) -> None:
    if not context.session.mode.may_change_files:
        raise PycodedError("/init writes a file, so it needs agent mode. Use /agent on.")
    root = context.workspace.root
    task = _IMPROVE.format(name=existing.relative_to(root)) if (existing := main_file(root)) else _CREATE
    if not existing and (borrowed := borrowed_files(root)):
        task += _CARRY_OVER.format(", ".join(str(each.relative_to(root)) for each in borrowed))
    if turn := context.session.send_async(f"{task} {_CONTENT}\n\n{arguments}".rstrip()):
        await until(turn)


@command("/jobs [stop N|all]", "List or stop background commands", during_turn=True)
async def jobs(context: CommandContext, arguments: str) -> None:
    background = context.workspace.project.jobs
    match arguments.lower().split():
        case [] if background.jobs:
            rows = [(f"{job.number}  {_status(job)}", one_line(job.command, COMMAND_WIDTH)) for job in background.jobs]
            advice = "\nStop one with /jobs stop N." if background.running else ""
            context.state.notify(context.auth.gate.mask(f"Background commands\n{two_columns(rows)}{advice}"))
        case ["stop", "all"] if background.running:
            for stopping in [context.session.spawn(_stop(context, job)) for job in background.jobs if job.is_running]:
                await until(stopping)
        case [] | ["stop", "all"]:
            context.state.notify("No background command is running.")
        case ["stop", number] if number.isdecimal() and len(number) < 10:
            await until(context.session.spawn(_stop(context, background.find(int(number)))))
        case _:
            raise UsageError


async def _stop(context: CommandContext, job: Job) -> None:
    report = f"Stopped job {job.number}." if job.is_running else f"Job {job.number} has already ended."
    await asyncio.to_thread(job.stop)
    context.state.notify(report)


def _status(job: Job) -> str:
    return "running" if job.is_running else "stopped" if job.was_stopped else f"exited ({job.exit_code})"
