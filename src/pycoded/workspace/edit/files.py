"""Operations on single paths. Changes are staged, never written, and only once nothing can fail."""

from collections.abc import Callable, Iterator, Sequence
from posixpath import basename
from threading import Event
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.errors import ToolError
from pycoded.messages import Media
from pycoded.parsing.media import read_media
from pycoded.text.masking import Mask
from pycoded.workspace.disk import Kind, check_size, digest, exact_node_at, is_within, parents
from pycoded.workspace.edit import text
from pycoded.workspace.edit.changes import Edit, FileChange, Node, is_directory
from pycoded.workspace.edit.decoding import check_text, is_binary
from pycoded.workspace.edit.doubts import Doubts
from pycoded.workspace.edit.notebook import forms
from pycoded.workspace.edit.paging import Page, read_numbered_page, read_shown_page
from pycoded.workspace.edit.placeholders import check_nothing_elided
from pycoded.workspace.edit.read_ledger import ReadLedger, Seen
from pycoded.workspace.edit.staging import Staging, UnsavedText
from pycoded.workspace.edit.writing.writer import check_not_one_name
from pycoded.workspace.paths.near_names import missing
from pycoded.workspace.paths.pipeline import ExecutionPipeline

MAX_MOVED_PATHS = 2000
MAX_MOVED_BYTES = 64 * 1024 * 1024  # all that moves is held in memory until it is written
_USE_MV = "Nothing was moved: run `mv` as a command."
_UNSAVED = "This has the user's unsaved text. Commands and searches see the saved file until you edit it."


class Edited(NamedTuple):
    change: FileChange
    replacements: int
    note: str  # on the slips that were mended, if any


class Files:
    """A non-empty `expected` is the hash that the file must have."""

    def __init__(self, pipeline: ExecutionPipeline, staging: Staging, ledger: ReadLedger, mask: Mask) -> None:
        self._mask = mask
        self._pipeline = pipeline
        self._staging = staging
        self._ledger = ledger
        self._doubts = Doubts(staging, ledger)

    def try_out(self, work: Callable[[], object]) -> list[FileChange]:
        """What the work would change. Done again, it goes as if this had not been."""
        with self._doubts.unspent():
            return self._staging.try_out(work)

    def read(self, path: str, first_line: int, max_lines: int, max_bytes: int, cancelled: Event) -> Page | Media:
        path = self._readable(path)
        with self._staging.open(path) as file:
            try:
                if media := read_media(file):
                    return media
            except ToolError as error:
                raise ToolError(f"{path} cannot be shown: {error}") from None
            page = forms.page_of(
                path,
                file,
                lambda it: read_shown_page(path, it, first_line, max_lines, max_bytes, cancelled, self._mask),
            )
        self._ledger.record_shown(page, on_disk=path not in self._staging)
        return replace(page, note=f"{_UNSAVED} {page.note}".rstrip()) if isinstance(file, UnsavedText) else page

    def read_numbered(
        self, path: str, first_line: int, max_lines: int, max_bytes: int, cancelled: Event, start_byte: int = 0
    ) -> Page:
        """For a program. Past the end, the page is empty and does not count as a read."""
        path = self._readable(path)
        with self._staging.open(path) as file:
            page = read_numbered_page(path, file, first_line, max_lines, max_bytes, cancelled, self._mask, start_byte)
        if not page.is_past_end:
            self._ledger.record_fetched(page, on_disk=path not in self._staging)
        return page

    def list_directory(self, path: str) -> list[tuple[str, Kind]]:
        path = self._pipeline.for_reading(path, only_lists=True)
        self._expect(path, "directory")
        return sorted(self._staging.entries(path).items())

    def write(self, path: str, content: str) -> FileChange:
        """Create a file, or replace one that was read in full."""
        if self._staging.kind(self._file_path(path)) is None:
            return self.create(path, content)
        return self.rewrite(path, content)

    def create(self, path: str, content: str) -> FileChange:
        path, new = self._unused_path(path), self._encode(content)
        if deleted := self._staging.original(path):
            check_nothing_elided(path, deleted.content, new, new)
        self._doubts.check_numbers(path, None, new, new)
        new = forms.written(path, deleted.content if deleted else b"", new)
        return self._stage_file(path, None, new, like=Seen(is_whole=True))

    def rewrite(self, path: str, content: str, expected: str = "") -> FileChange:
        path, before = self._text_file(path, expected)
        seen = self._ledger.require_whole(path, before.content)
        return self._stage_file(path, before, self._rewritten(path, before, self._encode(content)), like=seen)

    def append(self, path: str, content: str, expected_bytes: int) -> FileChange:
        path, before = self._text_file(path)
        seen = self._ledger.require_any(path, before.content)
        if len(before.content) != expected_bytes:
            raise ToolError(f"{path} has {len(before.content)} bytes, not {expected_bytes}. See what it already holds.")
        grown = text.append(before.content, new := self._encode(content))
        self._doubts.check_numbers(path, before.content, grown, new)
        return self._stage_file(path, before, grown, like=seen)

    def commit(self, path: str, draft_path: str, expected: str = "") -> FileChange:
        """Put a draft in the place of a file that was read in full."""
        (path, before), (draft_path, draft) = self._text_file(path, expected), self._text_file(draft_path)
        if path == draft_path:
            raise ToolError(f"The draft must be another file than {path}.")
        self._ledger.require_whole(path, before.content)
        seen = self._ledger.require_any(draft_path, draft.content)
        change = self._stage_file(path, before, self._rewritten(path, before, draft.content), like=seen)
        self._staging.stage(FileChange(draft_path, draft, None))
        return change

    def edit_all(self, path: str, edits: Sequence[Edit], expected: str = "", *, as_shown: bool = False) -> Edited:
        """Each edit sees the result of the one before. If one fails, none is made."""
        path, before = self._text_file(path)
        if expected and not self._ledger.is_reformatted(path, expected, before.content):
            self._file(path, expected)
        seen = self._seen_for_edit(path, before, is_unique=not any(edit.replace_all for edit in edits))
        written = b"\n".join(self._encode(edit.new_text) for edit in edits)
        form = forms.Editable(path, before.content, [edit.old_text for edit in edits], as_shown=as_shown)
        content, total, notes = form.text, 0, []
        for index, edit in enumerate(edits):
            try:
                with form.explained():
                    content, count, note = text.replace(
                        content, edit.old_text, edit.new_text, replace_all=edit.replace_all, was_read=seen is not None
                    )
                check_size(path, len(content))
            except ToolError as error:
                if len(edits) == 1:
                    raise
                raise ToolError(f"edits[{index}] failed, so none was made: {error}") from None
            total += count
            if note:
                notes.append(note if len(edits) == 1 else f"edits[{index}]: {note}")
        return Edited(self._stage_edit(path, before, form, content, written, seen), total, " ".join(notes))

    def transform(
        self, path: str, change: Callable[[bytes, bool], bytes], quoted: Sequence[str], written: str
    ) -> FileChange:
        """`change` gets the content, and whether it was read. It looks for `quoted`, and adds `written`."""
        path, before = self._text_file(path)
        seen, new = self._seen_for_edit(path, before), self._encode(written)
        form = forms.Editable(path, before.content, quoted, as_shown=True)
        with form.explained():
            return self._stage_edit(path, before, form, change(form.text, seen is not None), new, seen)

    def content_of(self, path: str) -> bytes | None:
        """Of a file that is about to be written, if it exists. This does not count as a read."""
        node = self._staging.node(self._file_path(path))
        return node.content if node else None

    def move(self, path: str, destination: str, expected: str = "") -> tuple[FileChange, FileChange]:
        """Move a file, a link or a whole folder. Return its own removal and creation.

        Nothing is lost by a move, so it needs no read.
        """
        path = self._pipeline.for_writing(path, follow=False)
        if expected:
            self._file(path, expected)
        is_folder = self._staging.kind(path) == "directory"
        target = self._pipeline.for_writing(destination, follow=False)
        check_not_one_name(self._pipeline.root, (path, target))
        if is_folder and is_within(target, path) and target != path:
            raise ToolError(f"{path} cannot be moved into itself.")
        if target != path and (
            self._staging.kind(target) == "directory" or (destination.endswith("/") and not is_folder)
        ):
            raise ToolError(
                f"{destination} names a directory. Give the whole new path, such as {target}/{basename(path)}."
            )
        if self._staging.kind(target) is not None:
            raise ToolError(f"{target} already exists, and this tool never overwrites.")
        removals = list(self._removals(path))
        self._doubts.check_name(target, moved_from=path)
        creations = [FileChange(target + each.path.removeprefix(path), None, each.before) for each in removals]
        self._pipeline.check_carried(each.path for each in (*removals[1:], *creations[1:]))
        self._staging.stage(*self._new_parents(target), *creations, *reversed(removals))
        for removal, creation in zip(removals, creations, strict=True):
            if creation.after and creation.after.kind == "file":
                self._ledger.record_move(removal.path, creation.path, creation.after.content)
        return removals[0], creations[0]

    def delete_file(self, path: str, expected: str = "") -> str:
        """Delete a link, or a file that was read. Return its path."""
        resolved = self._pipeline.for_writing(path, follow=False)
        if self._staging.kind(resolved) != "link":
            self._require_read_if_text(resolved, self._file(resolved, expected))
        self.delete(path)
        return resolved

    def create_directory(self, path: str) -> bool:
        """Return whether it is new."""
        kind = self._staging.kind(self._pipeline.resolve(path))
        if kind == "directory":
            return False
        if kind is not None:
            raise ToolError(f"{path} already exists, and is not a directory.")
        path = self._pipeline.for_writing(path)
        self._doubts.check_name(path)
        self._staging.stage(*self._new_parents(path), FileChange(path, None, Node("directory")))
        return True

    def delete(self, path: str) -> Node:
        """Delete a file, an empty directory or a link (never its target). Return what it was."""
        path = self._pipeline.for_writing(path, follow=False)
        before = self._staging.node(path)
        if before is None:
            raise missing(self._staging, path)
        if before.kind == "directory" and (count := len(self._staging.entries(path))):
            raise ToolError(f"{path} is not empty (entries: {count}).")
        self._staging.stage(FileChange(path, before, None))
        return before

    def _removals(self, top: str) -> Iterator[FileChange]:
        """Of a path and all below it, each folder before what it holds."""
        pending, count, size = [top], 0, 0
        while pending:
            path = pending.pop()
            if self._staging.kind(path) == "directory":
                pending += sorted((f"{path}/{name}" for name in self._staging.entries(path)), reverse=True)
            try:
                node = self._staging.node(path)
            except ToolError as error:
                raise ToolError(f"{error} {_USE_MV}") from None
            if node is None:
                raise missing(self._staging, path)
            if is_directory(node) and path not in self._staging:
                node = exact_node_at(self._pipeline.root, path) or node  # a private folder stays private
            count, size = count + 1, size + node.size
            if count > MAX_MOVED_PATHS or size > MAX_MOVED_BYTES:
                raise ToolError(f"{top} holds over {MAX_MOVED_PATHS:,} paths or {MAX_MOVED_BYTES >> 20} MiB. {_USE_MV}")
            yield FileChange(path, node, None)

    def _expect(self, path: str, wanted: Kind) -> None:
        kind = self._staging.kind(path)
        if kind != wanted:
            raise missing(self._staging, path) if kind is None else ToolError(f"{path or '.'} is not a {wanted}.")

    def _readable(self, path: str) -> str:
        path = self._pipeline.for_reading(path)
        self._expect(path, "file")
        return path

    def _encode(self, content: str) -> bytes:
        self._ledger.check_not_garbled(content)
        return text.encode(content)

    def _file_path(self, path: str) -> str:
        if path.endswith("/"):
            raise ToolError(f"{path} names a directory, not a file.")
        return self._pipeline.for_writing(path)

    def _unused_path(self, path: str) -> str:
        path = self._file_path(path)
        if self._staging.kind(path) is not None:
            raise ToolError(f"{path} already exists, and this tool never overwrites.")
        self._doubts.check_name(path)
        return path

    def _file(self, path: str, expected: str) -> Node:
        self._expect(path, "file")
        node = self._staging.node(path)
        if node is None:
            raise missing(self._staging, path)
        if expected and expected.lower() != digest(node.content):
            raise ToolError(f"expected_sha256 is not the current hash of {path}. Read it again.")
        return node

    def _text_file(self, path: str, expected: str = "") -> tuple[str, Node]:
        path = self._pipeline.for_writing(path)
        node = self._file(path, expected)
        check_text(path, node.content)
        return path, node

    def _require_read_if_text(self, path: str, node: Node) -> Seen:
        """A binary file cannot be read, so no read is asked of it."""
        return Seen() if is_binary(node.content) else self._ledger.require_any(path, node.content)

    def _seen_for_edit(self, path: str, node: Node, *, is_unique: bool = True) -> Seen | None:
        """None if the file was not read, and so only an exact match will do. Guesses must not probe a secret file."""
        if is_unique and not self._pipeline.is_approved_secret(path):
            return self._ledger.require_for_edit(path, node.content)
        return self._ledger.require_any(path, node.content)

    def _stage_edit(
        self, path: str, before: Node, form: forms.Editable, content: bytes, written: bytes, seen: Seen | None
    ) -> FileChange:
        check_nothing_elided(path, form.text, content, written)
        self._doubts.check_numbers(path, form.text, content, written)
        return self._stage_file(path, before, form.stored(content), like=seen)

    def _rewritten(self, path: str, before: Node, new: bytes) -> bytes:
        check_nothing_elided(path, before.content, new, new)
        self._doubts.check_numbers(path, before.content, new, new)
        return text.rewrite(before.content, forms.written(path, before.content, new))

    def _new_parents(self, path: str) -> list[FileChange]:
        absent = [parent for parent in parents(path) if self._staging.kind(parent) != "directory"]
        if absent and self._staging.kind(absent[0]) is not None:
            raise ToolError(f"{absent[0]} is not a directory, so {path} cannot be created.")
        return [FileChange(parent, None, Node("directory")) for parent in absent]

    def _stage_file(self, path: str, before: Node | None, content: bytes, *, like: Seen | None) -> FileChange:
        """With no `like`, the file is as unread as it was."""
        check_size(path, len(content))
        original = before or self._staging.original(path)  # a file deleted and written again keeps its mode
        change = FileChange(path, before, Node("file", content, original.mode if original else None))
        self._staging.stage(*self._new_parents(path), change)
        source = (path, before.content) if before else None
        if like is not None:
            self._ledger.record_write(path, content, like=like, source=source)
        elif before:
            self._ledger.record_unread_change(path, digest(before.content), digest(content))
        return change
