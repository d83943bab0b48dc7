import pytest

from pycoded.file_io import write_atomically


def test_a_failed_replacement_leaves_no_copy_behind(project):
    (project / "taken").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(project / "taken", b"key")
    assert [path.name for path in project.iterdir()] == ["taken"]
