"""The `execute_code` tool, and the text in which a program's outcome reaches the model."""

import json
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pycoded.codemode.interpreter import Interpreter, ProgramResult
from pycoded.codemode.prompt import signature
from pycoded.errors import ProgramError
from pycoded.patterns import regex
from pycoded.tools.tool import PROGRAM_PREFIX, Risk, Tool, ToolContext
from pycoded.wording import first_few
from pycoded.workspace.process.output import KEPT_BYTES, KeptOutput
from pycoded.workspace.process.output_store import OutputStore

EXECUTE_CODE = "execute_code"
_BUDGET_BYTES = KEPT_BYTES + 512  # a full page from a tool fits, with the keys around it
_ERROR_LOG_BYTES = 16 * 1024
MAX_NAMED_FAILURES = 3
MAX_FAILURE_CHARACTERS = 1000
_QUOTING = regex(r"\\[nrt]|[\W_]")

_BRIEF_RULES = """\
Run a Python program that searches, reads or edits many files in one step. It calls the tools below, as in \
workspace.grep(pattern="x"). A failed call returns {"error":text}. You get its prints and its last expression.
No variable is kept. json and re can be imported; open, yield and del are missing.
Read a file before you rewrite or delete it. content is "N: text" lines. next_* is None on the last page. \
write_file only creates; rewrite_file replaces. print(codemode.interfaces) tells more."""
# Parameters and result keys that are left to `codemode.interfaces`.
_SELDOM_NEEDED = {
    *("expected_sha256", "include_ignored", "max_lines", "start_byte", "context_lines", "output_mode"),
    *("background", "needs", "reason"),
    *("sha256", "bytes_written", "destination_path", "deleted", "edits_applied", "signal", "timed_out"),
    *("total_lines", "returned_lines", "truncated", "scan_truncated", "scanned_entries", "skipped_files"),
    *("parse_errors", "unsupported_files"),
}


def execute_code_tool(interpreter: Interpreter, description: str) -> Tool:
    """It is safe and staged because each call that a program makes is judged on its own."""

    async def execute_code(context: ToolContext, code: str) -> str:
        assert context.toolbox is not None
        store = context.workspace.project.outputs
        try:
            text = outcome_text(await interpreter.run(code, context.toolbox), store)
        except ProgramError as error:
            error.details["logs"] = _fit(error.details["logs"], _ERROR_LOG_BYTES, "Print less.", store)
            if unseen := _unseen_failures(context.toolbox.failures, f"{error}{error.details['logs']}"):
                error.details["failed_calls"] = "\n".join(unseen)
            raise
        finally:
            context.workspace.ledger.end_program()
        unseen = _unseen_failures(context.toolbox.failures, text)
        return "\n".join([text, "failed calls:", *unseen]) if unseen else text

    return Tool(EXECUTE_CODE, description, Risk.SAFE, True, execute_code, row="Run/Ran {code}", runs_program=True)


def brief_description(tools: Iterable[Tool]) -> str:
    """The short form of the rules and signatures, for the assistant, whose requests carry its own tools too."""
    return "\n".join([_BRIEF_RULES, *(signature(tool, _SELDOM_NEEDED).removeprefix(PROGRAM_PREFIX) for tool in tools)])


def described(tools: Sequence[Tool]) -> list[Tool]:
    """The tool that runs programs names only what they can call here."""
    about = brief_description(tool for tool in tools if tool.name.startswith(PROGRAM_PREFIX) and not tool.source)
    return [replace(tool, description=about) if tool.runs_program else tool for tool in tools]


def outcome_text(outcome: ProgramResult, store: OutputStore) -> str:
    """Text stays unescaped, so that the model can copy it into an edit. Neither part can crowd out the other."""
    result, logs = outcome
    if not isinstance(result, str):
        result = "" if result is None and logs else json.dumps(result, ensure_ascii=False, separators=(",", ":"))
    log_bytes = min(len(logs.encode()), max(_BUDGET_BYTES // 2, _BUDGET_BYTES - len(result.encode())))
    logs = _fit(logs, log_bytes, "Print less.", store)
    result = _fit(result, _BUDGET_BYTES - log_bytes, "Return a smaller part.", store)
    parts = [f"logs:\n{logs.removesuffix(chr(10))}"] if logs else []
    if result or not logs:
        parts.append(f"result:\n{result}")
    return "\n".join(parts)


def _unseen_failures(failures: Sequence[tuple[str, str]], output: str) -> list[str]:
    """A failure is a value, so a program that drops it would leave the model believing that the call worked."""
    shown = _QUOTING.sub("", output) if failures else ""
    cut = dict.fromkeys((name, error[:MAX_FAILURE_CHARACTERS]) for name, error in failures)
    unseen = [f"{name}: {error}" for name, error in cut if _QUOTING.sub("", error) not in shown]
    return first_few(unseen, MAX_NAMED_FAILURES)


def _fit(text: str, max_bytes: int, advice: str, store: OutputStore) -> str:
    output = KeptOutput(store)
    output.add(text.encode())
    return output.text(max_bytes, advice)
