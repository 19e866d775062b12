"""Short and unusual goal files, on which a detector of encodings is likeliest to go wrong."""

import pytest

from purrallel import read_goal

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize(
    ("objective", "encodings"),
    [
        ("é", [*UNICODE, "cp1252"]),
        ("£5 ± 2°C ½", [*UNICODE, "cp1252"]),
        ("fix <meta charset=windows-1252> in the café", [*UNICODE, "cp1252"]),
        ("修复舍入错误 🐛", UNICODE),
        ("a\u200b\u202e b", UNICODE),
    ],
)
def test_a_goal_file_opens_with_a_notice_only_if_it_is_not_unicode(tmp_path, objective, encodings):
    for encoding in encodings:
        (path := tmp_path / "goal.toml").write_bytes(f'objective = "{objective}"'.encode(encoding))
        notices = []

        assert read_goal(path, notify=notices.append).objective == objective
        assert bool(notices) == (encoding == "cp1252")
