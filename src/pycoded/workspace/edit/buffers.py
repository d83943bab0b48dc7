"""An editor's unsaved text, which file tools see in the place of what is on disk.

The disk stays the one thing that is written, recorded and undone. So unsaved text is saved just before its file is
changed, as if by the user, and only then is the editor given the result.
"""

from codecs import BOM_UTF8
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Protocol, TypeVar

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.text.masking import encodable
from pycoded.wording import name_some
from pycoded.workspace.disk import MAX_EDIT_BYTES, first_missing_parent, node_at
from pycoded.workspace.edit import text
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.edit.decoding import decode, is_binary, is_utf8
from pycoded.workspace.edit.writing.writer import StaleError, check_changes, write_changes
from pycoded.workspace.history.steps import PathState, RecordedStep, RecordedTurn
from pycoded.workspace.secrets import holds_secret

if TYPE_CHECKING:
    from pycoded.workspace.project import Project

T = TypeVar("T")
ANSWER_SECONDS = 5
COMPARED_VERSIONS = 8  # of one file, besides the oldest
REMEMBERED_FILES = 100
FOLLOWING_PAUSES = (0, 0.2, 0.4, 0.8, 1.6)  # seconds, while an editor may be about to reload a file


class Editor(Protocol):
    """Paths are relative to the root. Either method may be called from any worker."""

    def read(self, path: str) -> Future[str]: ...

    def write(self, path: str, content: str) -> Future[None] | None:
        """None if the editor offers only reading."""


class Buffers:
    def __init__(self, project: "Project", editor: Editor, tell: Callable[[str], None]) -> None:
        self._project = project
        self._root = project.root
        self._editor = editor
        self._secrets = project.secrets
        self._tell = tell
        self._is_overdue: Callable[[], bool] = lambda: False
        # What a buffer may still rest on, by path: the file when the two were last alike, or else when first seen.
        self._bases: OrderedDict[str, bytes] = OrderedDict()
        self._replaced: dict[str, list[PathState | None]] = {}  # and the versions that pycoded has replaced since

    def unsaved(self, path: str) -> Node | None:
        """The file with what the user has typed and not saved, if there is any."""
        change, _ = self._ask(path)
        return change.after if change else None

    def note(self, step: RecordedStep) -> None:
        """The disk has changed, and the editor may be slow to follow, or never do so."""
        for change in step.changes:
            if (old := change.before) is None or (old.kind == "file" and old.sha256 and old.size <= MAX_EDIT_BYTES):
                versions = self._replaced.setdefault(change.path, [])
                versions.append(old)
                del versions[1:-COMPARED_VERSIONS]

    def look_again(self, cancelled: Event) -> None:
        """Find which buffers have followed our changes. What later differs in those is the user's, even a take-back."""
        for path in self._replaced.keys() & self._bases.keys():
            if not cancelled.is_set():
                self._ask(path)

    def follow(self, cancelled: Event) -> None:
        """Look again a few times, so as to see a reload before the user can have typed over it."""
        for pause in FOLLOWING_PAUSES:
            if self._replaced.keys().isdisjoint(self._bases) or cancelled.wait(pause):
                return
            self.look_again(cancelled)

    @contextmanager
    def saved_for(self, changes: ChangeSet) -> Iterator[None]:
        """Write `changes` within. If the user has typed in one of their files since it was staged, nothing is saved."""
        saves: dict[str, FileChange] = {}
        shown: dict[str, str] = {}
        for change in (each for each in changes if each.before and each.before.kind == "file"):
            save, buffer = self._ask(path := change.path)
            if save and save.after != change.before:
                raise StaleError(
                    f"{path} changed in the editor in the meantime, so no file was written. Read it again."
                )
            if save:
                saves[path], shown[path] = save, buffer
        if saves:
            check_changes(self._root, ChangeSet.net([*saves.values(), *changes]))
            self._save(ChangeSet(tuple(saves.values())))
        yield
        # An editor reloads a buffer with nothing unsaved by itself, and a write could cross that.
        for change in changes:
            if change.path in shown and change.after and change.after.kind == "file":
                self._show(change.path, shown[change.path], change.after.content)

    def _save(self, saves: ChangeSet) -> None:
        """Apart from the agent's turn, so that an undo returns to the user's text. What it replaces is kept too."""
        turn = RecordedTurn.restoring("Save the editor's unsaved text")
        self._project.recorder.write(turn, saves, partial(write_changes, self._root, saves), lambda step: None)
        names = name_some([each.path for each in saves])
        self._tell(f"Saved your unsaved text in {names}. `pycoded recover` lists what was on disk before.")

    def _show(self, path: str, shown: str, content: bytes) -> None:
        """In the form that the editor gave, and never over keys that were pressed during the write."""
        if self._read(path) == shown:
            new = decode(text.rewrite(_bytes_of(shown), content.removeprefix(BOM_UTF8)))
            if written := self._editor.write(path, new):
                self._answer(written)
        if self._ask(path)[1] == shown:
            self._tell(f"The editor does not show the change to {path} yet. Reload the file there.")

    def _ask(self, path: str) -> tuple[FileChange | None, str]:
        """What saving the buffer would change, and the buffer as the editor gave it."""
        saved = self._askable(path)
        if saved is None or (buffer := self._read(path)) is None:
            return None, ""
        given, on_disk = _bytes_of(buffer), _plain(saved.content)
        typed = on_disk if _is_as_loaded(given, saved.content) else _plain(given)
        base = self._bases.pop(path, on_disk)
        self._bases[path] = on_disk if typed == on_disk else base
        if len(self._bases) > REMEMBERED_FILES:
            self._bases.popitem(last=False)
        if typed == on_disk:
            self._replaced.pop(path, None)
            return None, buffer
        if len(typed) > MAX_EDIT_BYTES or is_binary(typed) or holds_secret(typed):
            return None, buffer
        if (typed := _caught_up(typed, on_disk, [*self._contents(self._replaced.get(path, ())), base])) == on_disk:
            return None, buffer
        if not buffer.endswith(("\n", "\r")) and not saved.content.endswith((b"\n", b"\r")):
            typed = typed.removesuffix(b"\n")
        form = saved.content if b"\n" in saved.content or b"\r" in saved.content else saved.content + given
        return FileChange(path, saved, replace(saved, content=text.rewrite(form, typed))), buffer

    def _askable(self, path: str) -> Node | None:
        """The file on disk, unless the editor must not hear of it, or could not give its bytes back."""
        if path.startswith("/") or self._secrets.is_secret(path) or self._secrets.denying()(path):
            return None
        with suppress(ToolError, OSError):  # the tool meets it again, and says what is wrong
            node = None if first_missing_parent(self._root, path) else node_at(self._root, path)
            if node and node.kind == "file" and not is_binary(node.content) and is_utf8(node.content):
                return node
        return None

    def _contents(self, versions: Sequence[PathState | None]) -> list[bytes]:
        """Newest first."""
        contents = []
        for version in versions[::-1]:
            with suppress(ToolError):  # it may have been pruned
                node = self._project.recorder.node_of(version)
                if not (node and is_binary(node.content)):
                    contents.append(_plain(node.content) if node else b"")
        return contents

    def _read(self, path: str) -> str | None:
        return None if self._is_overdue() else self._answer(self._editor.read(path))

    def _answer(self, request: Future[T]) -> T | None:
        """An error is usual: an editor may know only the files that are open, or those of its own project."""
        if wait([request], ANSWER_SECONDS).not_done and not request.cancelled():
            self._is_overdue = lambda: not request.done()
            self._tell(f"The editor has not answered in {ANSWER_SECONDS} s. Until it does, files are read as saved.")
            return None
        return None if request.cancelled() or request.exception() else request.result()


def _caught_up(typed: bytes, on_disk: bytes, earlier: Sequence[bytes]) -> bytes:
    """A buffer that is nearer to an earlier version has missed what came after. In a clash, the user's text wins."""
    from pycoded.workspace.history.undoing.plan import edits_between, merge

    def distance(version: bytes) -> int:
        return sum(it.stop - it.start + it.content.count(b"\n") for it in edits_between(version, typed))

    versions = dict.fromkeys([on_disk, *earlier])
    merged = merge(min(versions, key=distance), typed, on_disk) if len(versions) > 1 else None
    return typed if merged is None else merged


def _bytes_of(buffer: str) -> bytes:
    return encodable(buffer).encode()


def _is_as_loaded(buffer: bytes, saved: bytes) -> bool:
    """Some editors end a line at a stray CR too. Some join their lines, so a last blank one looks like an ending."""
    given, lines = (each.removeprefix(BOM_UTF8).splitlines() for each in (buffer, saved))
    return lines in (given, [*given, b""])


def _plain(content: bytes) -> bytes:
    """Without what editors change as they load a file: its mark, its line endings, and whether the last line ends."""
    content = content.removeprefix(BOM_UTF8)
    content = content.replace(b"\r\n" if b"\n" in content else b"\r", b"\n")
    return content.removesuffix(b"\n") + b"\n" if content else content
