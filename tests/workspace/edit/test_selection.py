import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node
from pycoded.workspace.edit.selection import ChangePart, Selection, without

FOLDER = Node("directory")


def file(content, mode=None):
    return Node("file", content, mode)


def changes(*triples):
    return ChangeSet(tuple(FileChange(*triple) for triple in triples))


def left_after_toggling(proposed, *paths):
    selection = Selection(proposed)
    for path in paths:
        selection.toggle(selection.items[path].parts)
    return [change.path for change in without(proposed, selection.rejected)]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans()).filter(lambda e: e[0] + e[1]), min_size=1),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"", b"no final newline"]),
)
def test_for_any_choice_of_hunks_the_file_holds_exactly_the_accepted_ones(edits, ending, tail):
    def text(is_made):
        lines = []
        for index, (removed, added, is_accepted) in enumerate(edits):
            word, count = (b"new", added) if is_made(is_accepted) else (b"old", removed)
            lines += [b"same %d %d" % (index, n) for n in range(7)] + [b"%s %d" % (word, index)] * count
        return b"".join(line + ending for line in lines) + tail

    before, expected = text(lambda _: False), text(bool)
    proposed = changes(("a", file(before), file(text(lambda _: True))))
    rejected = {ChangePart("a", index) for index, edit in enumerate(edits) if not edit[2]}

    assert len(Selection(proposed).parts) == len(edits)
    assert [each.after.content for each in without(proposed, rejected)] == [expected] * (expected != before)


def test_a_new_folder_is_made_only_for_what_is_accepted_in_it():
    proposed = changes(
        ("d", None, FOLDER), ("d/e", None, FOLDER), ("d/e/a", None, file(b"a")), ("d/b", None, file(b""))
    )
    assert left_after_toggling(proposed, "d/e/a") == ["d", "d/b"]
    assert left_after_toggling(proposed, "d/e/a", "d/b") == []


def test_a_folder_stays_while_a_file_in_it_does():
    proposed = changes(("d/a", file(b"a"), None), ("d/b", file(b"b"), None), ("d", FOLDER, None))
    assert left_after_toggling(proposed, "d/a") == left_after_toggling(proposed, "d/a", "d") == ["d/b"]


def test_rejecting_the_end_of_a_chain_of_moves_keeps_every_source():
    proposed = changes(("old", None, file(b"1")), ("now", file(b"1"), file(b"2")), ("next", file(b"2"), file(b"3")))
    assert left_after_toggling(proposed, "old") == []
    assert left_after_toggling(proposed, "next") == ["old", "now"]


def test_a_rename_is_one_part():
    assert Selection(changes(("b", None, file(b"x")), ("a", file(b"x"), None))).parts == [ChangePart("a")]


@pytest.mark.parametrize("target", [("b", None, file(b"x, edited")), ("b", file(b"replaced"), file(b"x"))])
def test_rejecting_where_a_file_went_keeps_its_source_unless_that_is_accepted_again(target):
    proposed = changes(target, ("a", file(b"x"), None))
    assert left_after_toggling(proposed, "b") == []
    assert left_after_toggling(proposed, "b", "a") == ["a"]


@pytest.mark.parametrize(
    "triples",
    [
        [("a", file(b"x"), FOLDER), ("a/b", None, file(b"y"))],
        [("a/b", file(b"y"), None), ("a", FOLDER, file(b"x"))],
        [("a", file(b"\0"), file(b"\0\1"))],
        [("a", file(b"x", 0o644), file(b"x", 0o755))],
    ],
)
def test_what_cannot_be_divided_is_taken_or_left_whole(triples):
    proposed = changes(*triples)
    assert Selection(proposed).parts == [ChangePart("a")]
    assert (without(proposed, set()), without(proposed, {ChangePart("a")})) == (proposed, ChangeSet())
