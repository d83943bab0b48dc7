"""Completes the `@path` at the cursor."""

import asyncio
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pycoded.plugins.completion import Completion
from pycoded.workspace.pipeline import ExecutionPipeline
from pycoded.workspace.scan import Scan, Scanner
from pycoded.workspace.staging import Staging

if TYPE_CHECKING:
    from pycoded.plugins.file_index import FileIndex

MAX_QUERY = 200
_OPEN_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]*)|([^\s"]*))\Z')


class FileCompletion(Completion):
    name = "file-completion"
    during_turn = True

    def init_state(self) -> None:
        super().init_state()
        self._index: FileIndex | None = None
        self._indexed_at: int | None = None  # the session's count of finished turns
        self._last: tuple[FileIndex, str, list[tuple[str, str]]] | None = None
        self._building = threading.Lock()
        self._closed = threading.Event()

    def matches(self, text: str) -> Sequence[tuple[str, str]]:
        if not (mention := self._mention()):
            return ()
        if self._indexed_at != (turns := self.ui.session.finished_turns):
            self._indexed_at = turns
            self.ui.session.spawn(asyncio.to_thread(self._build_index))
        if not (index := self._index):
            return ()
        query = (mention[1] or mention[2] or "").removeprefix("./")
        if not self._last or self._last[:2] != (index, query):
            self._last = index, query, [(path, "") for path in index.search(query)]
        return self._last[2]

    def accept(self, completion: str) -> None:
        """A folder stays open, so that what is in it can be completed next."""
        if mention := self._mention():
            quote = '"' if " " in completion else ""
            draft, is_complete = self.ui.draft(), not completion.endswith("/")
            is_complete |= mention[0] == f"@{quote}{completion}"
            draft.replace(mention.start(), mention.end(), f"@{quote}{completion}" + f"{quote} " * is_complete)

    async def close(self) -> None:
        self._closed.set()

    def _mention(self) -> re.Match[str] | None:
        draft = self.ui.draft()
        return _OPEN_MENTION.search(draft.text, max(draft.cursor - MAX_QUERY, 0), draft.cursor)

    def _build_index(self) -> None:
        from pycoded.plugins.file_index import FileIndex

        workspace = self.ui.session.agent.workspace
        staging = Staging(workspace.root)  # not the workspace's own, which a running turn changes
        pipeline = ExecutionPipeline(workspace.root, staging, workspace.secrets)
        scanner = Scanner(pipeline, staging, workspace.secrets, workspace.inventory)
        with self._building:
            self._index = FileIndex(scanner.files(Scan(cancelled=self._closed)))
        self.ui.redraw()
