"""How slow operations stop early."""

from threading import Event

from pycoded.errors import ToolError


def stop_if(cancelled: Event) -> None:
    if cancelled.is_set():
        raise ToolError("Cancelled by the user.")
