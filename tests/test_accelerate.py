import os
import tempfile

import pytest

from eosdask.accelerate import cache_root


@pytest.fixture
def spare(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))  # not even root can make it
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"eosdask-kernels-{os.getuid()}"


def test_without_a_home_kernels_are_cached_in_a_private_folder(spare):
    assert cache_root.__wrapped__() == spare
    assert spare.stat().st_mode & 0o777 == 0o700


def test_a_folder_that_others_can_write_or_a_link_is_not_used(spare, tmp_path):
    spare.mkdir()
    spare.chmod(0o777)
    assert cache_root.__wrapped__() is None
    spare.rename(tmp_path / "elsewhere").chmod(0o700)
    spare.symlink_to(tmp_path / "elsewhere")
    assert cache_root.__wrapped__() is None
