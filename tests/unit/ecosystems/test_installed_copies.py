"""A check imports the candidate, and not an image's installed copy of the project."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.python import installs

HOOK = Path(installs.__file__).with_name("inside") / "purrallel_unittest.py"


def create_tree(source_path):
    files = {"pyproject.toml": '[project]\nname = "My.Shop"', source_path: ""}
    return Tree(set(files), files.get)


@pytest.mark.parametrize(
    ("source_path", "metadata_name"),
    [("src/shop/__init__.py", "my_shop-1.0.dist-info"), ("shop.py", "My.Shop.egg-link")],
)
def test_candidate_shadows_the_installed_copy(tmp_path, source_path, metadata_name):
    source = tmp_path / "checkout" / source_path
    for path in (source, tmp_path / "site/shop/__init__.py", tmp_path / "site" / metadata_name):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    shutil.copy(HOOK, tmp_path / "sitecustomize.py")
    roots = installs.map_source_roots(create_tree(source_path), ["pytest"])
    variables = {
        "PYTHONPATH": f"{tmp_path}:{tmp_path}/site",
        "PURRALLEL_CHECKOUT": f"{tmp_path}/checkout",
        "PURRALLEL_SOURCE_ROOTS": json.dumps(roots),
    }

    command = [sys.executable, "-c", "import shop; print(shop.__file__)"]
    assert subprocess.check_output(command, env=variables, text=True) == f"{source}\n"


def test_a_command_that_installs_the_candidate_needs_no_shadowing():
    assert installs.map_source_roots(create_tree("shop.py"), ["pip install . && pytest"]) == {}
