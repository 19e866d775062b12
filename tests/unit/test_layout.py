"""The package's structure: directory sizes and the import graph."""

import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import purrallel


def test_no_directory_has_over_twenty_modules():
    module_counts = {
        directory: sum(name.endswith(".py") and name != "__init__.py" for name in names)
        for directory, _, names in Path(purrallel.__file__).parent.walk(follow_symlinks=True)
    }

    assert {path: count for path, count in module_counts.items() if count > 20} == {}


def test_imports_have_no_cycle():
    """The graph includes imports inside functions and under `TYPE_CHECKING`."""
    graph = grimp.build_graph("purrallel", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_importing_a_submodule_does_not_load_the_client():
    code = "import sys, purrallel.models.errors; print('purrallel.client' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
