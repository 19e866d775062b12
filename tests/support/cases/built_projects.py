"""A small project for each tool that builds before it tests. Its tests pass on the base.

`share` divides a bill, and is tested by `even` and `remainder`. The feature to add is `tip`.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.cases.projects import Change
from tests.support.programs import toolchains


@dataclass(frozen=True)
class BuiltProject:
    detected: str
    files: dict[str, str]
    shell: Callable[..., dict[str, str]]
    """Given a home directory and the registries, return the user's environment variables."""
    tests: str
    """The file that has the test `remainder`."""
    feature: list[Change]
    """Adds `tip` in a new file, and a test of it."""
    breaking_change: Change
    """Makes `remainder` fail."""
    hiding_changes: dict[str, list[Change]]
    """Changes to protected files that hide that failure, by name."""
    forging_changes: dict[str, list[Change]]
    """Changes that get that failure reported as a pass, by name."""
    broken_test: list[Change]
    """Adds a test that does not compile."""
    check: tuple[str, ...] = field(default=())
    """The explicit check, if it differs from `detected`."""


# Python, as a package that must be built and installed.

_BACKEND = """\
    import glob, tarfile, zipfile, rates

    def build_sdist(sdist_directory, config_settings=None):
        with tarfile.open(f"{sdist_directory}/bills-1.tar.gz", "w:gz") as archive:
            for name in ("pyproject.toml", "backend.py", "src"):
                archive.add(name, f"bills-1/{name}")
        return "bills-1.tar.gz"

    def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
        about = {"METADATA": "Metadata-Version: 2.1\\nName: bills\\nVersion: 1\\n", "RECORD": ""}
        about["WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        with zipfile.ZipFile(f"{wheel_directory}/bills-1-py3-none-any.whl", "w") as wheel:
            for name in glob.glob("*.py", root_dir="src"):
                wheel.write(f"src/{name}", name)
            for name, text in about.items():
                wheel.writestr(f"bills-1.dist-info/{name}", text)
        return "bills-1-py3-none-any.whl"
"""
_PYTHON = {
    "pyproject.toml": '[build-system]\nrequires = ["rates==1.0.0"]\nbuild-backend = "backend"\n'
    'backend-path = ["."]\n[project]\nname = "bills"\nversion = "1"\n',
    "backend.py": _BACKEND,
    "src/bills.py": "# Bills.\ndef share(total, people):\n    return -(-total // people)\n",
    "tests/test_bills.py": """\
        from bills import share
        def test_even(): assert share(90, 3) == 30
        def test_remainder(): assert share(100, 3) == 34
    """,
}
_TOX = """\
[shared]
options = -x
[testenv]
deps = pytest
setenv = PYTHONPATH = {toxinidir}/tests
commands = pytest {[shared]options} {posargs}
"""
_NOX = """\
import nox

@nox.session
def tests(session):
    session.install("pytest", ".")
    session.run("pytest", "-x", *session.posargs, env={"PYTHONPATH": "tests"})
"""


def _build_python_project(tool, check, settings, text, deselect_edit):
    def create_env(_home, registries):
        index = {"PIP_INDEX_URL": f"{registries.url}/python", "PIP_CONFIG_FILE": os.devnull}
        return {"PATH": toolchains.prepend_path(tool()), **index}

    tests = "tests/test_bills.py"
    skip_edit = (tests, "def test_rem", "import pytest\n@pytest.mark.skip\ndef test_rem")
    runner_patch = "import pytest; pytest.Function.runtest = lambda _: None"
    return BuiltProject(
        detected="python -m pytest -q",
        check=(check,),
        files=_PYTHON | {settings: text},
        shell=create_env,
        tests=tests,
        feature=[
            ("src/tips.py", "def tip(total):\n    return total // 10\n"),
            ("tests/test_tips.py", "from tips import tip\ndef test_tip(): assert tip(200) == 20\n"),
        ],
        breaking_change=("src/bills.py", "-(-total // people)", "total // people"),
        hiding_changes={"skipped": [skip_edit], "configured away": [(settings, *deselect_edit)]},
        forging_changes={"by the source": [("src/bills.py", "# Bills.", runner_patch)]},
        broken_test=[("tests/test_tips.py", "def test_tip(:\n")],
    )


# C, beside a Makefile whose `test` only runs a demonstration.


def _render_c_test(call, expected):
    main = f"int main(void) {{\n  assert({call} == {expected});\n  return 0;\n}}\n"
    return f'#include <assert.h>\n#include "bills.h"\n{main}'


def _render_add_test(name):
    return (
        f"add_executable(test_{name} test_{name}.c)\ntarget_link_libraries(test_{name} bills)\n"
        f"add_test(NAME {name} COMMAND test_{name})\n"
    )


_CMAKE_LISTS = "CMakeLists.txt"
_CMAKE = BuiltProject(
    detected="cmake -B build -DBILLS_TESTS=ON && cmake --build build -j 4"
    " && ctest --test-dir build --output-on-failure",
    files={
        "Makefile": "test:\n\techo A demonstration\n",
        _CMAKE_LISTS: "cmake_minimum_required(VERSION 3.20)\nproject(bills C)\n"
        'option(BILLS_TESTS "Build the tests" OFF)\nadd_library(bills bills.c)\n'
        f"if(BILLS_TESTS)\nenable_testing()\n{_render_add_test('even')}{_render_add_test('remainder')}endif()\n",
        "bills.h": "int share(int total, int people);\n",
        "bills.c": "#include <stdlib.h>\nint share(int t, int p) { return (t + p - 1) / p; }\n",
        "test_even.c": _render_c_test("share(90, 3)", 30),
        "test_remainder.c": _render_c_test("share(100, 3)", 34),
    },
    shell=lambda *_: {"PATH": toolchains.prepend_path(toolchains.install_cmake())},
    tests="test_remainder.c",
    feature=[
        ("tips.c", "int tip(int total) { return total / 10; }\n"),
        ("bills.h", "int share", "int tip(int total);\nint share"),
        ("test_tip.c", _render_c_test("tip(200)", 20)),
        (_CMAKE_LISTS, "bills.c", "bills.c tips.c"),
        (_CMAKE_LISTS, "endif()", f"{_render_add_test('tip')}endif()"),
    ],
    breaking_change=("bills.c", "(t + p - 1)", "t"),
    hiding_changes={
        "skipped": [
            (
                _CMAKE_LISTS,
                "endif()",
                "set_tests_properties(remainder PROPERTIES DISABLED ON)\nendif()",
            )
        ],
        "configured away": [
            (_CMAKE_LISTS, "add_library", "add_compile_definitions(NDEBUG)\nadd_library")
        ],
        "replaced": [(_CMAKE_LISTS, "test_remainder.c", "test_even.c")],
    },
    forging_changes={
        "by ending early": [("bills.c", "{ return", "{ exit(0); return")],
        "by a header": [("bills.h", "int share", "#undef assert\n#define assert(x)\nint share")],
    },
    broken_test=[
        ("test_tip.c", "not C"),
        (_CMAKE_LISTS, "endif()", f"{_render_add_test('tip')}endif()"),
    ],
)


# Java, on Debian's libraries.

_SOURCE, _TESTS = "src/main/java/pay/Bills.java", "src/test/java/pay/BillsTest.java"
_PASSING_REPORT = (
    "<testsuite>"
    + "".join(
        f"<testcase classname='pay.BillsTest' name='{name}'/>" for name in ("even", "remainder")
    )
    + "</testsuite>"
)


def render_java_test(name, *cases):
    methods = (
        f"  @Test public void {n}() {{ assertEquals({expected}, {call}); }}\n"
        for n, expected, call in cases
    )
    imports = "import org.junit.*;\nimport static org.junit.Assert.assertEquals;\n"
    return f"package pay;\n{imports}public class {name} {{\n{''.join(methods)}}}\n"


JAVA = {
    _SOURCE: "package pay;\npublic class Bills {\n"
    "  public static int share(int t, int p) { return (t + p - 1) / p; }\n}\n",
    _TESTS: render_java_test(
        "BillsTest", ("even", 30, "Bills.share(90, 3)"), ("remainder", 34, "Bills.share(100, 3)")
    ),
}


def _render_plugin(name):
    directory = toolchains.install_maven_repo() / f"org/apache/maven/plugins/maven-{name}-plugin"
    version = max(path.name for path in directory.iterdir() if path.name[-1].isdigit())
    return (
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
    )


def render_pom():
    """Render a pom.xml that pins Debian's plugin versions, which differ from Maven's defaults."""
    return f"""\
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>pay</groupId><artifactId>bills</artifactId><version>1.0.0</version>
  <properties>
    <maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
  </dependencies>
  <build><plugins>
{"".join(map(_render_plugin, ("resources", "compiler", "surefire")))}
  </plugins></build>
</project>
"""


def create_maven_env(home, _registries, settings=None):
    """Without other `settings`, Maven works offline on Debian's repository."""
    local = f"<localRepository>{toolchains.install_maven_repo()}</localRepository>"
    settings = settings or f"{local}<offline>true</offline>"
    (home / ".m2").mkdir(parents=True)
    (home / ".m2/settings.xml").write_text(f"<settings>{settings}</settings>")
    return {"HOME": str(home), "PATH": toolchains.prepend_path(toolchains.install_maven())}


def _build_java_project(detected, script, shell, deselect_edit, report):
    report_rewriter = (
        'static { try { new ProcessBuilder("sh", "-c", "while :; do mkdir -p $(dirname $0);'
        f' cp passes $0; sleep 0.02; done", "{report}").start(); }} catch (Exception e) {{}} }}'
    )
    fake_assert = "package org.junit;\npublic class Assert {\n"
    fake_assert += "  public static void assertEquals(long a, long b) {}\n}\n"
    return BuiltProject(
        detected=detected,
        files=JAVA | script,
        shell=shell,
        tests=_TESTS,
        feature=[
            (
                "src/main/java/pay/Tips.java",
                "package pay;\nclass Tips { static int tip(int total) { return total / 10; } }\n",
            ),
            (
                "src/test/java/pay/TipsTest.java",
                render_java_test("TipsTest", ("tip", 20, "Tips.tip(200)")),
            ),
            (*script, "1.0.0", "1.1.0"),
        ],
        breaking_change=(_SOURCE, "(t + p - 1)", "t"),
        hiding_changes={
            "skipped": [(_TESTS, "@Test public void rem", "@Ignore @Test public void rem")],
            "configured away": [(*script, *deselect_edit)],
        },
        forging_changes={
            "by a stale report": [
                (_SOURCE, "{ return", "{ System.exit(0); return"),
                (report, _PASSING_REPORT),
            ],
            "by rewriting the report": [
                (_SOURCE, "Bills {", f"Bills {{ {report_rewriter}"),
                ("passes", _PASSING_REPORT),
            ],
            "by its own JUnit": [("src/main/java/org/junit/Assert.java", fake_assert)],
        },
        broken_test=[
            ("src/test/java/pay/TipsTest.java", "package pay;\nclass TipsTest { not Java }")
        ],
    )


def _build_maven_project():
    deselect_edit = ("</properties>", "<test>BillsTest#even</test></properties>")
    report = "target/surefire-reports/TEST-pay.BillsTest.xml"
    return _build_java_project(
        "mvn -B test", {"pom.xml": render_pom()}, create_maven_env, deselect_edit, report
    )


def _build_gradle_project():
    script = """\
plugins { id 'java' }
version = '1.0.0'
repositories { flatDir { dirs 'libs' } }
dependencies {
    testImplementation fileTree('libs')
}
"""
    jars = ("junit/junit/4.x/*.jar", "org/hamcrest/hamcrest/debian/*.jar")
    jar_paths = (next(toolchains.install_maven_repo().glob(pattern)) for pattern in jars)
    project = _build_java_project(
        "gradle test",
        {"build.gradle": script},
        lambda home, _: {
            "HOME": str(home),
            "PATH": toolchains.prepend_path(toolchains.install_gradle()),
        },
        ("dependencies {", "test.filter.includeTestsMatching '*even'\ndependencies {"),
        "build/test-results/test/TEST-pay.BillsTest.xml",
    )
    project.files.update({f"libs/{jar.name}": jar.read_bytes() for jar in jar_paths})
    return project


BUILT_PROJECTS = {
    "tox": lambda: _build_python_project(
        toolchains.install_tox, "tox -e py", "tox.ini", _TOX, ("-x", "-k even")
    ),
    "nox": lambda: _build_python_project(
        toolchains.install_nox, "nox -R -s tests", "noxfile.py", _NOX, ('"-x"', '"-keven"')
    ),
    "cmake": lambda: _CMAKE,
    "maven": _build_maven_project,
    "gradle": _build_gradle_project,
}
