"""Where reads, edits, writes and reviews meet notebooks. Any other file passes through as it is."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.patterns import regex
from pycoded.workspace.disk import digest
from pycoded.workspace.edit.decoding import decode
from pycoded.workspace.edit.notebook.cells import HEADING, OUTPUT, as_text, from_text
from pycoded.workspace.edit.notebook.stored import EMPTY, BrokenNotebookError, Notebook, is_notebook
from pycoded.workspace.edit.paging import Page
from pycoded.workspace.edit.placeholders import check_nothing_elided

MAX_NOTEBOOK_BYTES = 64 * 1024 * 1024
AS_CELLS = (
    f"A notebook, shown as its cells. Edit this text as any file's: a new line `{HEADING}code]` or "
    f"`{HEADING}markdown]` starts a new cell, and removing a heading with its source deletes one. "
    f"`{OUTPUT}` lines are from the last run, and cannot be edited."
)
_OUR_LINE = regex(rf"^(?:{re.escape(HEADING)}|{OUTPUT}).*", re.MULTILINE)
_AS_YI = str.maketrans("0123456789", "".join(map(chr, range(0xA001, 0xA00B))))
_STAND_IN = regex("\ua000[\ua001-\ua00a]+\ua000")


def page_of(path: str, file: BinaryIO, read: Callable[[BinaryIO], Page]) -> Page:
    if not is_notebook(path):
        return read(file)
    try:
        if file.seek(0, io.SEEK_END) > MAX_NOTEBOOK_BYTES:
            raise BrokenNotebookError(f"it is over {MAX_NOTEBOOK_BYTES >> 20} MiB")
        file.seek(0)
        if not (text := as_text(Notebook(content := file.read()))):
            raise BrokenNotebookError("it has none")
    except BrokenNotebookError as cause:
        file.seek(0)
        return replace(read(file), note=f"This notebook is shown as text, not as cells: {cause}.")
    return replace(read(io.BytesIO(text.encode())), sha256=digest(content), note=AS_CELLS)


class Editable:
    """The `text` in which to look for what a model has `quoted` from a file, and the file that an edit of it makes."""

    def __init__(self, path: str, content: bytes, quoted: Sequence[str], *, as_shown: bool) -> None:
        """`as_shown` is false for a program, which reads a notebook's JSON."""
        self.text = self._content = content
        self._notebook = _parsed(path, content)
        self._hidden: dict[str, str] = {}
        self._is_cells = False
        if self._notebook and self._notebook.cells and as_shown:
            cells = as_text(self._notebook)
            # grep shows the JSON, and a model may quote that.
            stored = content.decode().replace("\r\n", "\n")
            self._is_cells = not any('"' in each and each not in cells and each in stored for each in quoted)
            if self._is_cells:
                is_about_source = not any(HEADING in each or OUTPUT in each for each in quoted)
                self.text = (_OUR_LINE.sub(self._hide, cells) if is_about_source else cells).encode()

    def stored(self, edited: bytes) -> bytes:
        if not self._notebook:
            return edited
        if not self._is_cells:
            return _unbroken(edited)
        content = from_text(self._notebook, self._revealed(edited.decode()))
        if content == self._content and edited != self.text:
            raise ToolError(f"That changes no cell. Ids and `{OUTPUT}` lines cannot be edited; a run renews outputs.")
        return content

    @contextmanager
    def explained(self) -> Iterator[None]:
        """For a search in `text`, whose failure may quote some of it."""
        try:
            yield
        except ToolError as error:
            error.args = (self._revealed(str(error)),) if self._hidden else error.args
            raise

    def _hide(self, line: re.Match[str]) -> str:
        """Renaming `df` must not touch an id or an output, so those lines become letters that nobody looks for."""
        stand_in = f"\ua000{len(self._hidden)}\ua000".translate(_AS_YI)
        self._hidden[stand_in] = line[0]
        return stand_in

    def _revealed(self, text: str) -> str:
        return _STAND_IN.sub(lambda found: self._hidden.get(found[0], found[0]), text)


def written(path: str, before: bytes, new: bytes) -> bytes:
    """What to store when a whole file is written, perhaps as cells."""
    if not is_notebook(path) or not new.lstrip().startswith(HEADING.encode()):
        return (
            _unbroken(new, f" Write its JSON, or cells from a first line `{HEADING}code]`.")
            if _parsed(path, before)
            else new
        )
    notebook, new = _parsed(path, before) or Notebook(EMPTY), new.replace(b"\r\n", b"\n")
    check_nothing_elided(path, as_text(notebook).encode(), new, new)
    return from_text(notebook, decode(new))


def compared(path: str, before: bytes, after: bytes) -> tuple[bytes, bytes] | None:
    """Both versions as cells, if that hides nothing of the change from its reviewer."""
    if not ((old := _parsed(path, before)) and (new := _parsed(path, after))) or old.settings != new.settings:
        return None
    was, now = (Counter(json.dumps(cell.extras) for cell in each.cells if cell.extras) for each in (old, new))
    kept = Counter((cell.kind, cell.source) for cell in new.cells)
    gone = Counter((cell.kind, cell.source) for cell in old.cells) - kept
    if now - was or (was - now).total() > gone.total():
        return None
    # Where labels are places, one new cell would change all the headings below it.
    first, second = (as_text(each, is_labelled=old.has_ids and new.has_ids).encode() for each in (old, new))
    return None if first == second else (first, second)


def _unbroken(content: bytes, advice: str = "") -> bytes:
    try:
        Notebook(content)
    except BrokenNotebookError as cause:
        raise ToolError(f"Not edited, as that would break the notebook: {cause}.{advice}") from None
    return content


def _parsed(path: str, content: bytes) -> Notebook | None:
    with suppress(BrokenNotebookError):
        return Notebook(content) if is_notebook(path) else None
    return None
