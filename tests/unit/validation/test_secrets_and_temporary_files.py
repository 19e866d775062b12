"""Detection of secrets and temporary files."""

import pytest

from purrallel.sandbox.workspace.ignores import find_temporary_files
from purrallel.validation.analyses.secrets import iter_secrets

HEADER = "-----BEGIN OPENSSH PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("path", "text", "is_secret"),
    [
        ("id_rsa", f"{HEADER}\nb3BlbnNzaC1rZXktdjEAAAAA\n", True),
        ("a.py", f"KEY = 'AKIA{'Q7' * 8}'", True),
        ("a.js", f"const token = 'ghp_{'a1' * 18}'", True),
        ("a.yml", f"key: sk-ant-api03-{'x' * 30}", True),
        ("app/.env.local", "# Mine.\nPASSWORD=hunter2\n", True),
        (".env.example", "PASSWORD=changeme\n", False),
        ("a.py", f"if pem.startswith('{HEADER}'):\n    return load_private_key(pem)", False),
        ("a.py", "url = 'https://user:pass@example.com'; password = 'hunter2'", False),
        ("package-lock.json", f'"integrity": "sha512-{"aB3+" * 21}ab=="', False),
        ("a.css", ".sk-fading-circle-with-a-long-name {}", False),
    ],
    ids=range(10),
)
def test_a_key_is_known_by_its_form_and_not_by_its_entropy(path, text, is_secret):
    assert any(iter_secrets(path, text)) is is_secret


def test_temporary_files_are_detected_unless_the_project_tracks_that_kind():
    tracked = {"src/calc.py", "cases/a.rej"}
    expected = {"src/calc.py.orig", "src/.calc.py.swp", "src/calc.py~", "nohup.out", "a/.DS_Store"}
    new = expected | {"src/calc.py.rej", "data.orig", "src/new.py"}

    assert find_temporary_files(new, tracked, tracked | new) == expected
