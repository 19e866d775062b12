"""The wheel is whole, and works away from this checkout.

It borrows this environment's dependencies. tests/slow installs those too, as an ordinary user.
"""

import sysconfig

from tests.support.cli import Cli
from tests.support.installation import copy_source, install
from tests.support.repos import CHECK, site_packages

LINKED_DIRECTORIES = ("workers", "workflows", "activities", "transport", "domain")


def test_an_installed_copy_has_every_file_and_runs_a_check_in_the_sandbox(repo, tmp_path):
    install(source := copy_source(tmp_path / "purrallel"), app := tmp_path / "app", "--no-deps")
    installed = site_packages(app)
    (installed / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    names = source.git("ls-files", "purrallel", *LINKED_DIRECTORIES).splitlines()
    expected = [installed / "purrallel" / name.removeprefix("purrallel/") for name in names]
    assert [path for path in expected if not path.exists()] == []
    assert [path.parent.name for path in installed.glob("*/__init__.py")] == ["purrallel"]

    cli = Cli(repo.path, (app / "bin/purrallel",), PURRALLEL_HOME=str(tmp_path / "stack"))
    assert f"{CHECK}: 1 passed" in cli("init").expect(0).out
