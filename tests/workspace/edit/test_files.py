"""What an edit must leave alone, in both front ends."""

import os

import pytest
from support import warm
from support.installed import COMMAND

# The file, the text to find, its replacement, and the file afterwards.
EDITS = [
    (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
    (b"a\nb\n", "a\r\nb", "a\r\nx\r\nb", b"a\nx\nb\n"),
    (b"a\r\nb\nc\r\nd", "b", "x", b"a\r\nx\nc\r\nd"),
    (b"x=1\n# caf\xe9\n", "x=1", "x=2", b"x=2\n# caf\xe9\n"),
    (b"x=1\n# \x93\xfa\x96\x7b\n", "x=1", "x=2", b"x=2\n# \x93\xfa\x96\x7b\n"),
    (b"\xef\xbb\xbfa\r\nb", "a\nb", "x\nb", b"\xef\xbb\xbfx\r\nb"),
    ("a\x0cb\u2028c\x85\n".encode(), "a", "x", "x\x0cb\u2028c\x85\n".encode()),
]
NAMES = ["-rf", "a b", " lead", "q'\"$(x)`y`", "[a]*?", "漢é", "e\u0301", "new\nline", "back\\slash", ":(top)x", "~"]


def read(path):
    return "read_file", {"path": path}


def edit(path, old, new):
    return "edit_file", {"path": path, "old_text": old, "new_text": new}


def test_an_edit_keeps_line_endings_encodings_and_marks(front_end, project):
    for index, (before, *_) in enumerate(EDITS):
        (project / str(index)).write_bytes(before)

    front_end.work(
        [read(str(index)) for index in range(len(EDITS))],
        [edit(str(index), old, new) for index, (_, old, new, _) in enumerate(EDITS)],
    )

    assert [(project / str(index)).read_bytes() for index in range(len(EDITS))] == [each[-1] for each in EDITS]


def test_edits_and_rewrites_keep_modes_marks_and_links(front_end, project):
    modes = {"edited": 0o755, "replaced": 0o750, "behind-link": 0o600, "hard": 0o644}
    for name, mode in modes.items():
        (project / name).write_bytes(b"\xef\xbb\xbfold\r\n")
        (project / name).chmod(mode)
    (project / "link").symlink_to("behind-link")
    os.link(project / "hard", project / "twin")
    replace = [(front_end.replace_tool, {"path": path, "content": "new\n"}) for path in ("replaced", "link")]

    front_end.work(
        list(map(read, ["edited", "replaced", "link", "hard"])),
        [edit("edited", "old", "new"), edit("hard", "old", "new"), *replace],
    )

    assert {name: (project / name).stat().st_mode & 0o777 for name in modes} == modes
    assert {(project / name).read_bytes() for name in modes} == {b"\xef\xbb\xbfnew\r\n"}
    assert (project / "link").is_symlink()
    assert (project / "hard").samefile(project / "twin")


@pytest.mark.parametrize("replaces", [False, True])
def test_a_file_saved_after_the_read_is_kept_even_with_its_size_and_time_unchanged(front_end, project, replaces):
    (path := project / "a.py").write_text("x = 1\ny = 1\n")
    before = path.stat()

    def save():
        path.write_text("x = 1\ny = 2\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    replace = front_end.replace_tool, {"path": "a.py", "content": ""}
    _, result = front_end.work(
        [read("a.py")], [replace if replaces else edit("a.py", "x = 1", "x = 3")], meanwhile=save
    )

    assert path.read_text() == "x = 1\ny = 2\n"
    assert ("error" in result, "read" in result.lower()) == (True, True)


def test_edits_of_one_file_in_one_reply_all_land_under_any_of_its_names(front_end, project):
    (project / "a").write_text("1 2 3 4\n")
    (project / "link").symlink_to("a")
    names = ["a", "./a", "link", str(project / "a")]

    front_end.work([read("a")], [edit(name, str(number), "x") for number, name in enumerate(names, 1)])

    assert (project / "a").read_text() == "x x x x\n"


def test_unusual_names_are_made_found_edited_and_undone_but_the_users_file_stays(front_end, project):
    results = front_end.work(
        [("write_file", {"path": name, "content": "old\n"}) for name in NAMES],
        [*(edit(name, "old", "needle") for name in NAMES), ("grep", {"pattern": "needle"})],
    )
    assert {path.name: path.read_text() for path in project.iterdir()} == dict.fromkeys(NAMES, "needle\n")
    assert results[-1].count("needle") == len(NAMES)

    (project / "mine").touch()
    warm.run([COMMAND, "undo", "--yes"], cwd=project, check=True)

    assert os.listdir(project) == ["mine"]


def test_editing_a_package_that_is_linked_to_a_cache_leaves_the_cache_alone(front_end, project):
    cached, path = project.parent / "cached.py", ".venv/lib/six.py"
    cached.write_text("old\n")
    (project / path).parent.mkdir(parents=True)
    os.link(cached, project / path)
    front_end.work([("read_file", {"path": path}), ("edit_file", {"path": path, "old_text": "old", "new_text": "new"})])
    assert (project / path).read_text() == "new\n" and cached.read_text() == "old\n"
