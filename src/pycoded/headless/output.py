"""Sends each record where the options want it, and makes sure that the change report is seen."""

import json

import msgspec

from pycoded.headless.records import Record, Result
from pycoded.headless.streams import Stream
from pycoded.headless.trace import Trace
from pycoded.terminal_text import printable, visible


class Printer:
    def __init__(self, stdout: Stream, stderr: Stream, *, as_json: bool, is_quiet: bool) -> None:
        self.streams = self._stdout, self._stderr = stdout, stderr
        self._as_json = as_json
        self._trace = None if is_quiet else Trace(stderr)

    def show(self, record: Record) -> None:
        if self._trace:
            self._trace(record)
        if self._as_json:
            # ASCII, so that no character can act on a terminal or split a line.
            self._stdout.write(json.dumps(msgspec.to_builtins(record), separators=(",", ":")) + "\n")

    def warn(self, text: str) -> None:
        """Even with no trace."""
        self._stderr.write(f"pycoded: {printable(text)}\n")

    def finish(self, result: Result) -> None:
        self.show(result)
        if result.error:
            self.warn(result.error)
        if not self._as_json:
            report = f"{_keeping_tabs(result.report)}\n\n" if result.report and not result.error else ""
            self._stdout.write(report + _change_report(result))
        if self._stdout.is_broken:
            self._stderr.write(_change_report(result))


def _keeping_tabs(text: str) -> str:
    return "\t".join(map(printable, text.split("\t")))


def _change_report(result: Result) -> str:
    changes = [f"{change.status:<8}  {change.path}" for change in result.changes]
    text = _section("Workspace file changes", changes or ["none"])
    return text + _section("Change tracking limits", result.tracking_limits) if result.tracking_limits else text


def _section(title: str, lines: list[str]) -> str:
    return f"{title}:\n" + "".join("  " + visible(line).replace("\n", r"\n") + "\n" for line in lines)
