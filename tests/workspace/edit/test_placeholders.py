import pytest

from pycoded.errors import ToolError
from pycoded.workspace.edit.placeholders import check_nothing_elided

BODY = "".join(f"step({number})\n" for number in range(10))
BEFORE = f"start()\n{BODY}end()\n"
PLACEHOLDER = "# ... rest unchanged ..."


def check(before, after):
    check_nothing_elided("a", before.encode(), after.encode(), after.encode())


@pytest.mark.parametrize(
    "line",
    [
        PLACEHOLDER,
        "    # ...",
        "// ... existing code ...",
        "// Rest of the file remains the same",
        "/* … other methods unchanged … */",
        " * (remaining functions stay the same)",
        "{/* keep existing code */}",
        "<!-- ... rest of the page ... -->",
        "-- rest of the query unchanged",
        ";; ... same as before",
        "% Remaining sections omitted for brevity",
        "(* ... previous definitions ... *)",
        "REM rest of file",
        "' ... existing code ...",
        "function f() { /* unchanged */ }",
        "pass  # rest of the implementation",
        "... rest of the file ...",
        "[Rest of the document unchanged]",
        "# f1 to f99 unchanged ...",
    ],
)
def test_a_placeholder_in_any_language_is_refused_where_lines_have_gone(line):
    with pytest.raises(ToolError, match="10 lines of a"):
        check(BEFORE, f"start()\n{line}\nend()\n")


def test_a_placeholder_is_refused_even_though_the_file_grows_or_held_one_already():
    with pytest.raises(ToolError):
        check(BEFORE, "start()\n" + "new()\n" * 50 + PLACEHOLDER)
    with pytest.raises(ToolError):
        check(f"{PLACEHOLDER}\n{BEFORE}", f"{PLACEHOLDER}\nstart()\n{PLACEHOLDER}\n")


@pytest.mark.parametrize(
    "text",
    [
        "...",
        "...rest,",
        "[...rest]",
        "(first, ...rest) => {",
        "'unchanged',",
        "# The rest of the file is read lazily, to save memory.",
        "# Wait for the remaining workers...",
        "# Existing users keep their names",
        f'marker = "{PLACEHOLDER}"',
        f'marker = "x {PLACEHOLDER}"',
        f"```python\n{PLACEHOLDER}\n```",
        f'EXAMPLE = """\n{PLACEHOLDER}\n"""',
    ],
)
def test_ordinary_code_comments_and_quoted_examples_may_replace_lines(text):
    check(BEFORE, f"start()\n{text}\nend()\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{PLACEHOLDER}\n{BEFORE}", f"{PLACEHOLDER}\nother()\n"),
        (BEFORE, f"{BEFORE}{PLACEHOLDER}\n"),
        (BEFORE, f"{PLACEHOLDER}\nstart()\nend()\n"),
        (BEFORE, BEFORE.replace("step(3)", f"step(33)\n{PLACEHOLDER}")),
        (f"// ...\n{BEFORE}", f"{PLACEHOLDER}\n{BEFORE}"),
    ],
    ids=["held before", "nothing gone", "lines gone elsewhere", "beside a changed line", "reworded"],
)
def test_such_a_comment_is_written_where_it_hides_no_loss(before, after):
    check(before, after)
