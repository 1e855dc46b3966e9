"""Writing a file whole, or not at all, and who may read it."""

import pytest

from flwr_fsm.storage import atomic_write


def write(path, **options):
    with atomic_write(path, **options) as file:
        file.write(b"new")
    return path.stat().st_mode & 0o777


def test_only_a_shared_file_gets_ordinary_permissions(tmp_path):
    (ordinary := tmp_path / "ordinary").touch()
    assert write(tmp_path / "report", shared=True) == ordinary.stat().st_mode & 0o777
    assert write(ordinary) == write(tmp_path / "cache") == 0o600


def test_a_file_that_its_owner_has_closed_stays_closed(tmp_path):
    (tmp_path / "report").touch(0o600)
    assert write(tmp_path / "report", shared=True) == 0o600


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "report").write_bytes(b"old")
    with pytest.raises(ZeroDivisionError), atomic_write(path) as file:
        file.write(b"new" * (1 // 0))
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
