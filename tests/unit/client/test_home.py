"""The home holds code and agents' output, which other local users must not read."""

import stat

import pytest

from purrallel.host.home import Home


@pytest.mark.parametrize(("mode", "expected"), [(0o755, 0o700), (0o1777, 0o1777)])
def test_an_existing_directory_becomes_private_unless_it_is_shared(tmp_path, mode, expected):
    tmp_path.chmod(mode)

    Home(tmp_path).create()

    assert stat.S_IMODE(tmp_path.stat().st_mode) == expected
