"""The running account on standard error: coloured on a terminal, plain in a pipe."""

from collections.abc import Callable
from functools import cache

from pycoded.headless import records
from pycoded.headless.streams import Stream
from pycoded.terminal_text import printable, visible

_PLAIN, _BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "0", "1", "2", "31", "32", "33", "36"


class Trace:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._is_mid_line = False

    def __call__(self, record: records.Record) -> None:
        if isinstance(record, records.Output):
            text = printable(record.text)
        else:
            text = "\n" * self._is_mid_line + self._draw(record) + "\n"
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
                return f"{title} {paint(arguments, _PLAIN)}\n{paint(_indent(result), colour)}"
            case records.Finish(program, outcome, result):
                title = paint(f"Program {program} {outcome}", _GREEN if outcome == "done" else _RED)
                return f"{title}\n{paint(_indent(result), _PLAIN)}"
            case records.Notice(level, text):
                return paint(text, _DIM if level == "info" else _YELLOW)
        return ""  # a gap before the result, which standard output carries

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
