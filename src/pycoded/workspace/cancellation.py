"""How slow operations stop early."""

from threading import Event

from pycoded.errors import ToolError

TICK_SECONDS = 0.01  # how often a running operation looks, as an Event cannot be selected on


def stop_if(cancelled: Event) -> None:
    if cancelled.is_set():
        raise ToolError("Cancelled by the user.")
