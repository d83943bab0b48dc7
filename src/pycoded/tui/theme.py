"""The palette. It uses only the terminal's own colours, so it suits dark and light terminals alike."""

from typing import Any

from rich.style import Style
from textual.app import App

PLAIN = Style()
STRONG = Style(bold=True)
EMPHASIS = Style(italic=True)
STRUCK = Style(strike=True)
MUTED = Style(dim=True)
SELECTED = Style(reverse=True)

ACCENT = Style(color="cyan")
SUCCESS = Style(color="green")
WARNING = Style(color="yellow")
ERROR = Style(color="red")
LEVELS = {"info": MUTED, "warning": WARNING, "error": ERROR}

HEADING = Style(color="magenta", bold=True)
LINK = Style(underline=True)
CODE = ACCENT
KEYWORD = Style(color="magenta")
STRING = SUCCESS
NUMBER = WARNING
DEFINITION = Style(color="blue", bold=True)
COMMENT = MUTED + EMPHASIS

ADDED = SUCCESS
REMOVED = ERROR
CHANGED_WORD = Style(reverse=True)


def apply_theme(app: App[Any]) -> None:
    """Leave the foreground, the background and the sixteen colours to the terminal."""
    app.theme = "ansi-dark"
