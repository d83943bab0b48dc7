import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycoded.tui import theme
from pycoded.tui.render import file_colours
from pycoded.tui.render.diff import DiffLayout, DiffLines
from pycoded.workspace.edit.changes import ChangeSet, FileChange, Node


def lines_of(changes, width):
    return DiffLines(DiffLayout(changes), width)


def file(content, mode=None):
    return Node("file", content, mode)


def diff(before, after, width=40):
    return lines_of(ChangeSet((FileChange("a.py", before, after),)), width)


def texts(lines):
    return [line.text.rstrip() for line in lines]


def marked_words(lines):
    """The first span of a row is its margin."""
    return [span.text for line in lines for span in list(line)[1:] if span.style.reverse]


def style_of(lines, text):
    return [span.style for line in lines for span in line if text in span.text][-1]


def test_a_change_shows_counts_line_numbers_and_the_words_that_differ():
    lines = diff(file(b"keep\nx = old + 1\n"), file(b"keep\nx = new + 1\n"))

    assert texts(lines) == ["modified a.py +1 −1", " 1   keep", " 2 - x = old + 1", " 2 + x = new + 1"]
    assert marked_words(lines) == ["old", "new"]


def test_a_moved_file_shows_only_what_changed_in_it():
    text = b"".join(b"line %d\n" % n for n in range(1, 189))
    moved = FileChange("a", file(text, 0o644), None), FileChange("b", None, file(text.replace(b" 188", b"!"), 0o755))

    assert texts(lines_of(ChangeSet(moved), 40)) == [
        "renamed a → b +1 −1",
        "  mode 644 → 755",
        *(f" {n}   line {n}" for n in (185, 186, 187)),
        " 188 - line 188",
        " 188 + line!",
    ]


def test_long_lines_wrap_without_loss():
    lines = diff(None, file("漢".encode() * 60 + b"\n"), width=20)

    assert "".join(texts(lines)).count("漢") == 60
    assert {line.cell_length for line in lines} == {20}


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        (file(b"a\r\n"), file(b"a\n"), "line endings CRLF → LF"),
        (file(b"a\n"), file(b"a"), "no newline at end of file"),
        (None, file(b"a\rb\n"), "ends in CR"),
        (file(b"a\n", 0o644), file(b"a\n", 0o755), "mode 644 → 755"),
        (file(b"\0"), file(b"\0\1"), "binary file, 1 → 2 bytes"),
        (None, Node("directory"), "directory"),
        (Node("link", b"b.py"), None, "symbolic link"),
        (None, file(b""), "empty file"),
        (None, file(b"\x1b[2Ka\xe9\n"), r"1 + \x1b[2Ka\xe9"),
    ],
)
def test_what_would_be_invisible_is_spelled_out(before, after, note):
    assert note in [text.strip() for text in texts(diff(before, after))]


def test_any_line_of_a_large_set_can_be_asked_for():
    changes = tuple(FileChange(f"{n}.py", None, file(b"x\n" * 50)) for n in range(200))
    lines = lines_of(ChangeSet(changes), 40)

    assert len(lines) == 200 * 52 - 1
    assert lines[199 * 52].text.rstrip() == "created 199.py +50"


@pytest.mark.parametrize(
    ("before", "after", "marked"),
    [
        (b"return total - old\n", b"tax = rate(zone)\nreturn total - new\n", ["old", "new"]),
        (b"price = base + a b\n", b"price = base + c d\n", ["a b", "c d"]),
        (b"        x = one(y)\n", b"        name = other(value)\n", []),
    ],
)
def test_words_are_marked_against_the_most_similar_line_in_whole_stretches(before, after, marked):
    assert marked_words(diff(file(before), file(after))) == marked


def test_the_end_of_one_huge_line_can_be_asked_for():
    lines = diff(None, file(b"x" * 5_000_000 + b"!\n"))

    assert lines[len(lines) - 1].text.rstrip().endswith("x!")


FILES = st.lists(st.sampled_from(["Q", "QQQQQ", "\t", " ", "漢", "\n", "\r\n", "\r"]), max_size=25).map("".join)


@given(FILES, FILES, st.integers(10, 30))
def test_every_changed_character_is_shown_whatever_the_tabs_and_endings(before, after, width):
    change = FileChange("a.py", file(before.encode()), file(after.encode()))
    in_hunks = sum(line.content.count(b"Q") for hunk in change.hunks for line in hunk.lines)

    assert "".join(texts(lines_of(ChangeSet((change,)), width))).count("Q") == in_hunks


def test_syntax_colours_lie_under_the_marked_words_and_signs_need_no_colour():
    lines = diff(file(b"import os\nif x: del one\n"), file(b"import os\nif x: del two\n"))
    _, kept, removed, added = lines

    assert style_of([added], "del").color == style_of([kept], "import").color == theme.KEYWORD.color
    assert style_of([removed], "del").color == theme.REMOVED.color
    assert marked_words(lines) == ["one", "two"]
    assert [bool(next(iter(row)).style.reverse) for row in (kept, removed, added)] == [False, True, True]
    assert style_of([kept], "import").dim and not style_of([added], "del").dim


@pytest.mark.parametrize("lines_above", [0, 9, 70, 5000])
def test_a_hunk_that_starts_inside_a_string_is_coloured_as_the_file_is(lines_above):
    before = b"x = 1\n" * lines_above + b'def f():\n    """\n' + b"    text\n" * 30 + b'    if so\n    """\n    del x\n'
    lines = diff(file(before), file(before.replace(b"del x", b"del y")))

    assert style_of(lines, "if so").color == theme.STRING.color
    assert style_of(lines, "del").color == theme.KEYWORD.color


def test_only_the_lines_near_those_drawn_are_coloured(monkeypatch):
    read, lazy_spans = [], file_colours.lazy_spans
    monkeypatch.setattr(file_colours, "lazy_spans", lambda code, name: read.append(code) or lazy_spans(code, name))
    lines = lines_of(ChangeSet(tuple(FileChange(f"{n}.py", None, file(b"del x\n" * 1000)) for n in range(200))), 40)
    assert not read

    assert style_of([lines[len(lines) - 500]], "del").color == theme.KEYWORD.color
    assert len(read) == 1 and read[0].count("\n") < 200


MINIFIED = b"".join(b"function f%d(a){return a*%d};" % (n, n) for n in range(15_000))


def test_small_edits_of_a_minified_file_are_in_view():
    after = MINIFIED.replace(b"return a*77}", b"throw a*77}").replace(b"a*14000}", b"a*14000+12345}")
    lines = diff(file(MINIFIED + b"\n" + MINIFIED + b"\n"), file(MINIFIED + b"\n" + after + b"\n"), width=300)

    assert len(lines) == 4
    assert marked_words(lines) == ["return", "throw", "+12345"]
    assert f"[… {len(MINIFIED) - 24:,} unchanged characters …]" in texts(lines)[1]


def test_a_long_line_that_was_rewritten_is_shown_whole():
    shown = "".join(texts(diff(file(b"Q" * 900 + b"\n"), file(b"Z" * 900 + b"\n"))))

    assert (shown.count("Q"), shown.count("Z")) == (900, 900)
