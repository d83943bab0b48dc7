from pycoded.tui import theme
from pycoded.tui.panels.panes import DiffPane
from pycoded.tui.render.plain import plain_blocks
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node


def test_many_notes_leave_room_for_the_diff_and_follow_it():
    changes = ChangeSet((FileChange("a", None, Node("file", content=b"fresh\n")),))
    pane = DiffPane("\n".join(f"note {number}" for number in range(12)), changes)
    assert any("fresh" in row.text for row in pane.draw(76, 8))
    pane.scroll_by_key("end")
    assert any("note 11" in row.text for row in pane.draw(76, 8))


def test_a_notice_in_two_columns_wraps_within_the_second():
    (block,) = plain_blocks("/name   " + "word " * 15, theme.PLAIN, ())
    assert block.render(60)[1].strip(60).text.startswith(" " * 8 + "word")
