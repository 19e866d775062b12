"""CMake, which installs nothing: a project's libraries are the system's, or in its own tree."""

import os
import re
import shlex

from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.package_manager import PackageContext, PackageManager
from purrallel.models.packages import Package

_HAS_TESTS = re.compile(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\b)")
_TEST_OPTION = re.compile(
    r"(?im)^\s*option\s*\(\s*(\w*(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?TEST(?:S|ING)?|\w+_TESTS?)\s"
)
_OTHER_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "Cargo.toml")


class CMake(PackageManager):
    name = "cmake"
    tools = frozenset({"cmake", "ctest"})
    markers = manifests = ("CMakeLists.txt",)
    workspace_key = "cmake_minimum_required"

    def get_install_inputs(self, tree: Tree) -> object:
        return None

    def inspect(self, context: PackageContext) -> Package:
        prefixes = filter(os.path.isabs, os.environ.get("CMAKE_PREFIX_PATH", "").split(os.pathsep))
        return Package(ecosystem=self.name, folder=context.directory, shown=tuple(prefixes))

    def detect_test_command(self, context: PackageContext) -> str | None:
        tree = context.tree
        # If CMake only builds another language's extension, use that language's tests.
        if any(
            re.search("(?i)cmake|scikit.build", tree.text(manifest))
            for manifest in _OTHER_MANIFESTS
        ):
            return None
        if not _HAS_TESTS.search(_read_scripts(tree)):
            return None
        directory = (
            "_build" if "build" in tree.paths or tree.get_subtree("build").paths else "build"
        )
        # Without a top-level `enable_testing`, CTest must run in the tests' directory.
        scripts = sorted(tree.match_paths("CMakeLists.txt"), key=len)
        first = next((path for path in scripts if _HAS_TESTS.search(tree.text(path))), "")
        tests = shlex.quote(os.path.join(directory, first.rpartition("/")[0]).rstrip("/"))  # noqa: PTH118
        return (
            f"{_render_build_command(tree, directory)} && ctest --test-dir {tests} "
            f"--output-on-failure"
        )

    def detect_build_command(self, context: PackageContext) -> str | None:
        """Return a build command if the check runs CTest without running CMake."""
        if context.find_calls({"cmake"}):
            return None
        for call in context.find_calls({"ctest"}):
            options = dict(zip(call.arguments, call.arguments[1:], strict=False))
            if "--preset" in options:
                preset = shlex.join(["--preset", options["--preset"]])
                return f"cmake {preset} && cmake --build {preset}"
            if "--build-and-test" not in call.arguments:
                directory = context.root / call.directory / options.get("--test-dir", "")
                return _render_build_command(context.tree, os.path.relpath(directory, context.path))
        return None


def _read_scripts(tree: Tree) -> str:
    paths = tree.match_paths("CMakeLists.txt", "*.cmake")
    return "\n".join(tree.text(path) for path in paths if path.count("/") <= 1)


def _render_build_command(tree: Tree, directory: str) -> str:
    """Turn on the project's option for its tests, which is often off by default."""
    options = dict.fromkeys(_TEST_OPTION.findall(tree.text("CMakeLists.txt")))
    configure = shlex.join(
        ["cmake", "-B", directory, *(f"-D{option}=ON" for option in [*options][:1])]
    )
    return f"{configure} && cmake --build {shlex.quote(directory)} -j 4"
