"""What a shell command would run. Odd text can crash or stall a grammar, so it is parsed in a child process."""

import atexit
import os
import re
from contextlib import suppress
from functools import cache
from itertools import dropwhile
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import msgspec

from pycoded.patterns import regex

if TYPE_CHECKING:
    from pycoded.workspace.process.parser_process import ParserProcess

MAX_COMMAND_LENGTH = 64 * 1024
PARSE_SECONDS = 4.0
PLAIN_WORD = regex(r"[\w./:@+-]+", re.ASCII)
_SETTING = regex(r"[A-Za-z_]\w*=", re.ASCII)
_ESCAPED = regex(r"\[([*?\[{~])\]")
# Short, and with neither of the things that crash the grammar's scanner: wide characters and heredocs.
# Quotes can part a `<<`, so with only one `<`, a script that is quoted inside the line is simple too.
_SIMPLE_LINE = regex(r"(?![^<]*<[^<]*<)[\t\n -~]{0,400}")
_parsing = Lock()

Words = list[str | None]  # None stands for a word that only running the command would reveal
Span = tuple[int, int]  # from one byte of the line to another
Folders = list[Path | None]  # where a command may run; None stands for a folder that is not known


class ScriptStep(msgspec.Struct):
    """A command, with its words also as the globs that the shell expands. In those, `~` stands for `$HOME` too."""

    words: Words
    globs: Words

    @property
    def program(self) -> str:
        return program_of(self.words[0])


class Script(msgspec.Struct):
    written: list[Words] = []  # each simple command, wherever it stands
    forms: list[Words] = []  # the same as allow rules see them: after the variables that each sets, as in `CI=1 pytest`
    wrapped: list[Words] = []  # what those may start in turn, as `env` and `sh -c` do
    steps: list[ScriptStep] = []  # both kinds, in the order of the text
    files: list[str] = []  # globs that are no command's words: in redirections, assignments and the lists of loops
    is_chain: bool = True  # no command runs unless each `cd` before it has taken effect
    fits_rules: bool = True  # it does nothing but run its `forms`: no other assignment, written file or function
    # A redirection, here or in `sh -c`, writes to something but /dev/null, 1 or 2; or the script is not understood.
    writes_files: bool = False
    is_understood: bool = True  # no command is missing from the lists

    @property
    def commands(self) -> list[Words]:
        return self.written + self.wrapped

    @property
    def is_plain(self) -> bool:
        """Whether it does nothing but run its commands, with no variable set for them."""
        return self.fits_rules and self.forms == self.written

    def doubt(self) -> None:
        """Mark the script as one that may do more than was read."""
        self.fits_rules = self.is_understood = self.is_chain = False
        self.writes_files = True


class Part(msgspec.Struct):
    """A simple command, an assignment, or the redirections of a compound command."""

    span: Span  # with its redirections
    pipeline: Span | None  # the one that it is in, without any `!`, if that has only simple commands
    place: int  # in its pipeline
    overlap: Span  # the commands in here may run before, during or after it: a pipeline, a loop, all that follows a job
    scope: Span  # the subshell in which what it sets holds
    words: Words = []
    spelled: list[str] = []  # its variables and words as they are written
    settings: list[str] = []  # the variables among those
    written: Words = []  # the files that its redirections write
    is_redirected: bool = False
    opens_files: bool = False  # so a redirection can fail, and keep it from starting
    pipes_errors: bool = False  # a `|&` follows
    is_background: bool = False
    is_beside_heredoc: bool = False  # in a substitution that holds one
    ends_line_after: str = ""  # if it is the line's last command, neither piped nor negated: the operator before it


class Outline(msgspec.Struct):
    parts: list[Part] = []  # in the order of the text
    functions: list[str] = []  # that the line defines
    is_sure: bool = False  # bash reads the line the same way


_Reading = TypeVar("_Reading", Script, Outline)


def read_script(command: str) -> Script:
    if not (script := _read(command, Script)):
        (script := Script()).doubt()
    return script


def read_outline(command: str) -> Outline:
    return _read(command, Outline) or Outline()


def _read(command: str, kind: type[_Reading]) -> _Reading | None:
    if _SIMPLE_LINE.fullmatch(command):  # as most are, and the child is a whole Python
        from pycoded.workspace.syntax.outline import reading_of

        with _parsing, suppress(RecursionError):
            return msgspec.json.decode(reading_of((kind.__name__, command.encode())), type=kind)
    from pycoded.workspace.process.parser_process import Died

    if len(command) <= MAX_COMMAND_LENGTH:
        with _parsing, suppress(Died, OSError, UnicodeError):
            return msgspec.json.decode(_parser().ask((kind.__name__, command.encode()), PARSE_SECONDS), type=kind)
    return None


@cache
def _parser() -> "ParserProcess":
    """Kept for a while between commands, as starting it costs far more than parsing."""
    from pycoded.workspace.process.parser_process import ParserProcess

    child = ParserProcess(f"{__package__}.outline")
    atexit.register(child.close)
    return child


def program_of(word: str | None) -> str:
    return (word or "").rpartition("/")[2].lower()


def as_glob(text: str) -> str:
    """The glob that stands for just this text."""
    return re.sub(r"[*?\[{~]", r"[\g<0>]", text)


def as_text(glob: str) -> str | None:
    """The one text that a glob stands for; None if it has wildcards or braces."""
    return None if re.search(r"[*?\[{]", _ESCAPED.sub("", glob)) else _ESCAPED.sub(r"\1", glob)


def enter(folder: Path | None, glob: str | None) -> Path | None:
    """Where `cd` leads."""
    if glob is None or glob == "-" or (target := as_text(glob)) is None:
        return None
    if glob.startswith("~"):
        target = os.path.expanduser(target)
    return Path(target) if target.startswith("/") else folder and folder / target


def is_setting(word: str | None) -> bool:
    return _SETTING.match(word or "") is not None


def past_settings(words: Words) -> Words:
    return list(dropwhile(is_setting, words))


def is_option(word: str | None) -> bool:
    return word is not None and word.startswith("-")


def has_option(words: Words, *options: str) -> bool:
    """Short options may be run together, and long ones cut short."""
    given = [word.partition("=")[0] for word in words if word and is_option(word) and word != "--"]
    letters = "".join(word[1:] for word in given if not word.startswith("--"))
    return any(
        any(word.startswith("--") and option.startswith(word) for word in given)
        if option.startswith("--")
        else set(option[1:]) <= set(letters)
        for option in options
    )


def first_operands(words: Words, start: int) -> list[int]:
    """Where the first operand from `start` on may be: a word after an option may be just that option's value."""
    places = []
    for index in range(start, len(words)):
        if not is_option(word := words[index]):
            places.append(index)
            if not (is_option(words[index - 1]) or re.match(r"[\d+]|\w+=", word or "")):
                break
    return places
