"""What all the `workspace.*` tools share. A result's bulky key comes last, so that cutting loses no other."""

from functools import partial

from pycoded.errors import ToolError
from pycoded.tools.tool import PROGRAM_PREFIX, tool

BODY_BYTES = 32 * 1024

workspace_tool = partial(tool, prefix=PROGRAM_PREFIX)


def check_range(what: str, number: int, most: int) -> None:
    if not 1 <= number <= most:
        raise ToolError(f"{what} must be from 1 to {most:,}, not {number}.")
