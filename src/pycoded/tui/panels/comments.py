"""The user's comments on the hunks of a review: writing one, and which lines it is about."""

from collections.abc import Callable, Iterator

from pycoded.agent.input.mentions import Typed
from pycoded.agent.permissions.approval import Remark
from pycoded.app.cells import truncate_start
from pycoded.text.terminal_text import visible_line
from pycoded.tui.prompt.box import PromptBox
from pycoded.workspace.edit.diffs import Hunk
from pycoded.workspace.edit.selection import ChangePart, Selection


class Comments:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.texts: dict[ChangePart, str] = {}

    def remarks(self) -> tuple[Remark, ...]:
        return tuple(self.remark_on(part) for part in self._selection.parts if part in self.texts)

    def remark_on(self, part: ChangePart) -> Remark:
        item = self._selection.items[part.path]
        change = item.diffs[0]
        hunks = change.hunks[part.hunk : part.hunk + 1] if len(item.parts) > 1 else change.hunks
        numbers = [number for hunk in hunks for number in _changed_lines(hunk)] or [0]
        return Remark(change.path, numbers[0], numbers[-1], self.texts.get(part, ""))


def _changed_lines(hunk: Hunk) -> Iterator[int]:
    """In the new file. A removed line counts as the one that took its place, or else as the last."""
    number = hunk.new.start + 1
    for line in hunk.lines:
        if line.sign != " ":
            yield min(number, hunk.new.stop)
        number += line.sign != "-"


class CommentWriter:
    """A comment is written in the prompt, which already knows how to edit and paste. The draft waits meanwhile."""

    def __init__(self, prompt: PromptBox, comments: Comments, part: ChangePart) -> None:
        self._prompt, self._comments, self._part = prompt, comments, part
        remark, editor = comments.remark_on(part), prompt.editor
        self._bring_draft_back: Callable[[], None] = editor.draft.set_aside()
        editor.draft.set(editor.as_draft(remark.text, ()))
        place = visible_line(remark.place)
        prompt.purpose = f"Comment on {truncate_start(place, prompt.app.size.width * 2 // 3)}"

    def finish(self) -> None:
        """An empty comment is none."""
        self._comments.texts.pop(self._part, None)
        if text := self._prompt.editor.message.strip():
            self._comments.texts[self._part] = text
        self._bring_draft_back()
        self._prompt.purpose = ""


def return_unsent(comments: Comments, prompt: PromptBox) -> None:
    """A review has ended without sending its comments, so they become a draft."""
    if remarks := comments.remarks():
        prompt.editor.take_back(Typed("\n".join(map(str, remarks)), []))
        prompt.show_hint("Not sent: your comments are here")
