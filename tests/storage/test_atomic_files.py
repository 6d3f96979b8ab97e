import errno
import io

import pytest

from dcm.errors import InputError
from dcm.storage.atomic_files import stage_directory, write_all, write_atomically


def test_a_staged_directory_appears_only_on_success(tmp_path):
    with pytest.raises(ZeroDivisionError), stage_directory(tmp_path / "failed"):
        _ = 1 / 0
    with stage_directory(tmp_path / "run") as staging_directory:
        (staging_directory / "file").write_text("content")
        assert not (tmp_path / "run").exists()
    assert [path.name for path in tmp_path.rglob("*")] == ["run", "file"]


def test_a_name_that_is_too_long_fails_before_the_work_starts(tmp_path):
    with pytest.raises(InputError, match="too long"), stage_directory(tmp_path / ("x" * 300)):
        pytest.fail("the body must not run")
    assert list(tmp_path.iterdir()) == []


def test_an_atomic_write_does_not_follow_a_link(tmp_path):
    (tmp_path / "target").write_text("original")
    for name in ("file", ".file.tmp"):
        (tmp_path / name).symlink_to(tmp_path / "target")
    write_atomically(tmp_path / "file", b"new")
    assert [(tmp_path / name).read_text() for name in ("file", "target")] == ["new", "original"]


def test_a_write_that_fails_midway_leaves_no_partial_data(tmp_path):
    class FullDisk(io.FileIO):
        def write(self, data):
            if self.tell() >= 8:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[:2])

    with FullDisk(tmp_path / "rows", "w") as file:
        write_all(file, b"1.0\n")
        with pytest.raises(OSError, match="No space"):
            write_all(file, b"1.5e-07\n")
    assert (tmp_path / "rows").read_bytes() == b"1.0\n"
