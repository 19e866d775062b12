"""Set-up commands, services and the environment's digest."""

import venv

import pytest

from purrallel.models.errors import BadInput
from purrallel.sandbox.toolchain.identity import compute_environment_digest
from tests.support.repos import BILLS, CHECK, FIXED
from tests.support.validator import Validator, is_proved, is_rejected

UNRELATED_EDIT = ("NOTES", "Hello")


def test_setup_output_is_not_shared_between_commits(tmp_path):
    files = {"src/bills.py": BILLS["bills.py"], "tests/test_bills.py": BILLS["tests/test_bills.py"]}
    setup = "mkdir ~/.kept && echo 1 > ~/.kept/a && cp src/bills.py ."
    validator = Validator(tmp_path, files, f"test -s ~/.kept/a && {CHECK}", setup=setup)

    assert is_proved(validator.judge(("src/bills.py", FIXED)))
    assert is_rejected(validator.judge(UNRELATED_EDIT), "test_remainder")


def test_a_setup_reaches_no_host_but_the_registries(tmp_path, registries):
    fetch = f"import urllib.request as u; u.urlopen('{registries.url}/npm/rates')"
    setup = f'NO_PROXY= no_proxy= python -c "{fetch}"'
    registries.requests.clear()
    with pytest.raises(BadInput, match=r"could not be installed.*refused 127\.0\.0\.1"):
        Validator(tmp_path / "a", BILLS, CHECK, setup=setup)
    assert registries.requests == []

    Validator(tmp_path / "b", BILLS, "true", setup=setup, allow_hosts=registries.url[7:])
    assert registries.requests == [("/npm/rates", None)]


def test_a_service_may_be_any_command_and_its_failure_is_reported(tmp_path):
    service = "sleep 0.2; exec python -m http.server 8123 -b 127.0.0.1"
    fetch = "python -c \"import urllib.request as u; u.urlopen('http://localhost:8123/bills.py')\""
    assert Validator(tmp_path / "a", BILLS, fetch, services=service).baseline.run.exit_code == 0

    with pytest.raises(BadInput, match=r"no licence\n.*did not start: it exited 3"):
        Validator(tmp_path / "b", BILLS, CHECK, services="echo no licence; exit 3")


def test_the_environments_digest_has_names_and_no_values(tmp_path):
    def compute_digest(name, **settings):
        return compute_environment_digest(
            Validator(tmp_path / name, BILLS, "python -V", **settings).env
        )

    assert (
        compute_digest("a", env="KEY=1")
        == compute_digest("b", env="KEY=2")
        != compute_digest("c", env="OTHER=1")
    )
    assert compute_digest("d") != compute_digest(
        "e", shell={"PATH": f"{_create_other_python(tmp_path)}:/usr/bin:/bin"}
    )


def _create_other_python(directory):
    venv.create(directory / "other", symlinks=True)
    return directory / "other/bin"


def test_a_generated_version_file_is_stubbed(repo, tmp_path):
    repo.commit({".gitignore": "_version.py"})
    scm = '[project]\nname = "pytest"\n[tool.setuptools_scm]\nwrite_to = "_version.py"\n'
    source = f"from _version import version_tuple\nassert version_tuple > (7,)\n{FIXED}"

    assert is_proved(
        Validator(tmp_path, repo, CHECK).judge(("pyproject.toml", scm), ("bills.py", source))
    )
