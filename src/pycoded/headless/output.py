"""Sends each record where the options want it: as JSON, or as a running account and a report."""

import asyncio
import json
import threading
from collections.abc import Callable
from functools import cache

import msgspec

from pycoded.bridges.bridge import from_json
from pycoded.headless import records
from pycoded.headless.brevity import TracedOutput, shorten, without_outputs
from pycoded.headless.records import Record, Result
from pycoded.streams import Stream
from pycoded.text.terminal_text import printable, visible, with_tabs

_PLAIN, _BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "0", "1", "2", "31", "32", "33", "36"
_COMMAND_TOOLS = ("workspace.run_command", "workspace.job")
FRAME_SECONDS = 0.05  # as on the screen
_OF_EACH_TURN = (records.Turn, records.Response, records.Program, records.Step, records.Finish)  # made on the loop


class Trace:
    """A log gets each record at once. A terminal gets a frame at a time, so that no request waits for the drawing."""

    def __init__(self, stream: Stream, is_verbose: bool) -> None:
        self._stream = stream
        self._is_verbose = is_verbose
        self._live = TracedOutput(is_verbose)
        self._outputs: list[str] = []  # of the running program's commands
        self._is_mid_line = False
        self._undrawn: list[Record] = []
        self._lock = threading.Lock()

    def __call__(self, record: Record) -> None:
        with self._lock:
            self._undrawn.append(record)
            opens_frame = len(self._undrawn) == 1
        if not (self._stream.is_terminal and isinstance(record, _OF_EACH_TURN)):
            self.flush()
        elif opens_frame:
            asyncio.get_running_loop().call_later(FRAME_SECONDS, self.flush)

    def flush(self) -> None:
        with self._lock:
            undrawn, self._undrawn = self._undrawn, []
            for record in undrawn:
                self._show(record)

    def _show(self, record: Record) -> None:
        if isinstance(record, records.Output):
            self._write(self._live.add(record.text))
            return
        if ends_command := isinstance(record, records.Step | records.Finish | Result):
            self._write(self._live.rest())
        self._write("\n" * self._is_mid_line + self._draw(record) + "\n")
        if ends_command:
            self._live = TracedOutput(self._is_verbose)

    def _write(self, text: str) -> None:
        if text:
            self._is_mid_line = not text.endswith("\n")
            self._stream.write(text)

    def _draw(self, record: records.Record) -> str:
        paint = self._paint
        match record:
            case records.Start(provider, model, workspace):
                return paint(f"Provider: {provider}  Model: {model}  Workspace: {workspace}", _DIM)
            case records.Turn(turn, max_turns):
                return f"\n{paint(f'Turn {turn}/{max_turns}', _BOLD)}\n{paint('Waiting for the model...', _DIM)}"
            case records.Waiting(seconds):
                return paint(f"Still waiting after {seconds} s", _DIM)
            case records.Retry(attempt, attempts, delay, reason):
                return paint(f"Retry {attempt}/{attempts} in {delay:g} s: {reason}", _YELLOW)
            case records.Response(seconds):
                return paint(f"Response in {seconds:.1f} s", _DIM)
            case records.Remark(text):
                return paint(text, _PLAIN)
            case records.Program(program, code):
                code = _indent(visible(code.replace("\r\n", "\n")))
                shown = _highlighter()(code).removesuffix("\n") if self._stream.takes_colour else code
                return f"{paint(f'Program {program}', _BOLD)}\n{shown}"
            case records.Step(program, step, tool, arguments, result):
                colour = _RED if result.startswith('{"error":') else _DIM
                title = paint(f"Step {program}.{step} {tool}", _CYAN)
                result = self._fit(self._command_result(result) if tool in _COMMAND_TOOLS else result)
                return f"{title} {paint(self._fit(arguments), _PLAIN)}\n{paint(_indent(result), colour)}"
            case records.Finish(program, outcome, result):
                title = paint(f"Program {program} {outcome}", _GREEN if outcome == "done" else _RED)
                result, self._outputs = self._fit(without_outputs(result, self._outputs)), []
                return f"{title}\n{paint(_indent(result), _PLAIN)}"
            case records.Search(text=text) | records.Sources(text=text):
                return paint(text, _CYAN)
            case records.Notice(level, text):
                return paint(text, _DIM if level == "info" else _YELLOW)
        return ""  # a gap before the result, which standard output carries

    def _command_result(self, result: str) -> str:
        """How it ended, and whatever of its output was not shown as it ran."""
        ran = from_json(result)
        if not (isinstance(ran, dict) and "output" in ran):
            return result
        if ran["output"].strip():
            self._outputs.append(ran["output"])
        ending = f"signal {ran['signal']}" if ran["signal"] else f"exit {ran['exit_code']}"
        ending = "running" if ran["exit_code"] is None and not ran["signal"] else ending
        return f"{'timed out' if ran['timed_out'] else ending}\n{self._live.unseen(ran['output'])}".rstrip()

    def _fit(self, text: str) -> str:
        return text if self._is_verbose else shorten(text)

    def _paint(self, text: str, style: str) -> str:
        text = visible(text)
        return f"\x1b[{style}m{text}\x1b[0m" if self._stream.takes_colour and style != _PLAIN else text


def _indent(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


@cache
def _highlighter() -> Callable[[str], str]:
    from pygments import highlight
    from pygments.formatters.terminal import TerminalFormatter
    from pygments.lexers.python import PythonLexer

    lexer, formatter = PythonLexer(), TerminalFormatter()
    return lambda code: highlight(code, lexer, formatter)


class Printer:
    def __init__(
        self, stdout: Stream, stderr: Stream, *, as_json: bool, is_quiet: bool, is_verbose: bool = False
    ) -> None:
        self.streams = self._stdout, self._stderr = stdout, stderr
        self._as_json = as_json
        self._trace = None if is_quiet else Trace(stderr, is_verbose)

    def show(self, record: Record) -> None:
        if self._trace:
            self._trace(record)
        if self._as_json:
            # ASCII, so that no character can act on a terminal or split a line.
            self._stdout.write(json.dumps(msgspec.to_builtins(record), separators=(",", ":")) + "\n")

    def warn(self, text: str) -> None:
        """Even with no trace."""
        if self._trace:
            self._trace.flush()
        self._stderr.write(f"pycoded: {printable(text)}\n")

    def finish(self, result: Result) -> None:
        self.show(result)
        if not self._as_json:
            report = f"{with_tabs(result.report)}\n\n" if result.report else ""
            self._stdout.write(report + _change_report(result))
        self._explain(result)
        if self._stdout.is_broken:
            self._stderr.write(_change_report(result))

    def _explain(self, result: Result) -> None:
        """After the report, so that a long one does not scroll this away."""
        if result.error:
            self.warn(result.error)
        if self._stdout.problem:
            self.warn(f"Cannot write to standard output: {self._stdout.problem}.")


class AnswerPrinter(Printer):
    """Standard output gets the answer alone. Standard error gets the warnings, and what changed."""

    def __init__(self, stdout: Stream, stderr: Stream, *, as_json: bool) -> None:
        super().__init__(stdout, stderr, as_json=as_json, is_quiet=True)

    def show(self, record: Record) -> None:
        super().show(record)
        if isinstance(record, records.Notice) and record.level != "info":
            self.warn(record.text)
        elif isinstance(record, records.Search | records.Sources) and not self._as_json:
            self._stderr.write(f"{printable(record.text)}\n")

    def finish(self, result: Result) -> None:
        self.show(result)
        if result.report and not self._as_json:
            self._stdout.write(f"{with_tabs(result.report)}\n")
        if result.receipt or result.changes or result.tracking_limits:
            self._stderr.write(_change_report(result))
        self._explain(result)


def _change_report(result: Result) -> str:
    changes = [f"{change.status:<8}  {change.path}" for change in result.changes]
    text = f"Receipt: {visible(result.receipt.text)}\n" if result.receipt else ""
    text += _section("Workspace file changes", changes or ["none"])
    return text + _section("Change tracking limits", result.tracking_limits) if result.tracking_limits else text


def _section(title: str, lines: list[str]) -> str:
    return f"{title}:\n" + "".join("  " + visible(line).replace("\n", r"\n") + "\n" for line in lines)
