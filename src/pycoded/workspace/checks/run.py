"""What is known of one check in a command line that has run."""

from typing import Literal

from msgspec import Struct

Kind = Literal["test", "lint", "type", "build", "check"]  # "check" is one whose name says no more


class CheckRun(Struct, frozen=True):
    name: str  # such as "pytest" or "npm test"
    command: str  # its part of the line, with any `cd` and variables that bear on it
    kind: Kind
    status: int | None  # its own exit status, whatever the line's was; None if that cannot be sure
    why_unknown: str = ""
    follows_writes: bool = False  # a part of the line before it, or beside it, may have written files
    precedes_writes: bool = False  # a part after it, or beside it, may have
    is_beside_work: bool = False  # a part that neither checks nor keeps a check's output may have, such as a migration
