"""Operations on single paths. Changes are staged, never written, and only once nothing can fail."""

from threading import Event

from pycoded.errors import ToolError
from pycoded.workspace import text
from pycoded.workspace.changes import FileChange, Node
from pycoded.workspace.disk import Kind, check_size, parents
from pycoded.workspace.ledger import Ledger
from pycoded.workspace.paging import Page, read_page
from pycoded.workspace.pipeline import ExecutionPipeline
from pycoded.workspace.staging import Staging


class Files:
    def __init__(self, pipeline: ExecutionPipeline, staging: Staging, ledger: Ledger) -> None:
        self._pipeline = pipeline
        self._staging = staging
        self._ledger = ledger

    def read(self, path: str, first_line: int, max_lines: int, max_bytes: int, cancelled: Event) -> Page:
        path = self._pipeline.for_reading(path)
        self._expect(path, "file")
        with self._staging.open(path) as file:
            page = read_page(path, file, max(first_line, 1), max(max_lines, 1), max_bytes, cancelled)
        self._ledger.record_page(path, page.sha256, page.lines, page.total_lines, on_disk=path not in self._staging)
        return page

    def list_directory(self, path: str) -> list[tuple[str, Kind]]:
        path = self._pipeline.resolve(path)
        self._expect(path, "directory")
        return sorted(self._staging.entries(path).items())

    def write(self, path: str, content: str) -> FileChange:
        """Create a file, or replace one that was read in full."""
        if path.endswith("/"):
            raise ToolError(f"{path} names a directory, not a file.")
        path = self._pipeline.for_writing(path)
        if self._staging.kind(path) is None:
            return self._stage_file(path, None, text.encode(content), is_known=True)
        before = self._text_file(path)
        self._ledger.require_whole(path, before.content)
        return self._stage_file(path, before, text.rewrite(before.content, content), is_known=True)

    def edit(self, path: str, old_text: str, new_text: str, *, replace_all: bool = False) -> text.Edited:
        path = self._pipeline.for_writing(path)
        before = self._text_file(path)
        is_known = self._ledger.require_any(path, before.content)
        edited = text.replace(before.content, old_text, new_text, replace_all=replace_all)
        self._stage_file(path, before, edited.content, is_known=is_known)
        return edited

    def create_directory(self, path: str) -> bool:
        """Return whether it is new."""
        kind = self._staging.kind(self._pipeline.resolve(path))
        if kind == "directory":
            return False
        if kind is not None:
            raise ToolError(f"{path} already exists, and is not a directory.")
        path = self._pipeline.for_writing(path)
        self._staging.stage(*self._new_parents(path), FileChange(path, None, Node("directory")))
        return True

    def delete(self, path: str) -> Node:
        """Delete a file, an empty directory or a link (never its target). Return what it was."""
        path = self._pipeline.for_writing(path, follow=False)
        before = self._staging.node(path)
        if before is None:
            raise ToolError(f"{path} does not exist.")
        if before.kind == "directory" and (count := len(self._staging.entries(path))):
            raise ToolError(f"{path} is not empty (entries: {count}).")
        self._staging.stage(FileChange(path, before, None))
        return before

    def _expect(self, path: str, wanted: Kind) -> None:
        kind = self._staging.kind(path)
        if kind != wanted:
            raise ToolError(f"{path} does not exist." if kind is None else f"{path or '.'} is not a {wanted}.")

    def _text_file(self, path: str) -> Node:
        self._expect(path, "file")
        node = self._staging.node(path)
        if node is None:
            raise ToolError(f"{path} does not exist.")
        text.check_text(path, node.content)
        return node

    def _new_parents(self, path: str) -> list[FileChange]:
        missing = [parent for parent in parents(path) if self._staging.kind(parent) != "directory"]
        if missing and self._staging.kind(missing[0]) is not None:
            raise ToolError(f"{missing[0]} is not a directory, so {path} cannot be created.")
        return [FileChange(parent, None, Node("directory")) for parent in missing]

    def _stage_file(self, path: str, before: Node | None, content: bytes, *, is_known: bool) -> FileChange:
        check_size(path, len(content))
        original = before or self._staging.original(path)  # a file deleted and written again keeps its mode
        change = FileChange(path, before, Node("file", content, original.mode if original else None))
        self._staging.stage(*self._new_parents(path), change)
        self._ledger.record_write(path, content, is_whole=is_known)
        return change
