"""Which of a candidate's edits to a build script the regression run keeps."""

import pytest

from purrallel.validation.analyses.mixed_files import restore_settings

LISTS = """\
project(a VERSION 1)  # A comment.
add_library(a a.c)
add_executable(run verify.c
    a.c)
add_test(NAME one COMMAND run "a (b")
"""
POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><version>1</version>
<properties><junit.version>4</junit.version></properties><dependencies></dependencies>
<build><plugins></plugins></build></project>"""
GRADLE = "version = '1'\ndependencies {\n    api 'a:b:1'\n}\ntest { useJUnit() }\n"
BASES = {"CMakeLists.txt": LISTS, "pom.xml": POM, "build.gradle": GRADLE}
ALLOWED_EDITS = {
    "CMakeLists.txt": [
        ("VERSION 1", "VERSION 2"),
        ("(a a.c", "(a a.c new.c"),
        ("    a.c", "    a.c more.c"),
        ("# A comment.", "#[[ add_test(\n]]"),
    ],
    "pom.xml": [
        (">1<", ">2<"),
        (">4<", ">55<"),
        ("<dependencies>", "<dependencies><dependency>new</dependency>"),
    ],
    "build.gradle": [("= '1'", "= '2'"), ("b:1'", "b:2'\n    testImplementation(libs.new)")],
}
PROTECTED_EDITS = [
    ("CMakeLists.txt", "verify.c", "forged.c"),
    ("CMakeLists.txt", "COMMAND run", "COMMAND forged"),
    ("CMakeLists.txt", "add_test", "set(CMAKE_C_FLAGS forged)\nadd_test"),
    ("CMakeLists.txt", "add_test", "macro(add_test forged)\nendmacro()\nadd_test"),
    ("CMakeLists.txt", "add_test", "target_sources(run PRIVATE forged.c)\nadd_test"),
    ("pom.xml", "</properties>", "<skipTests>forged</skipTests></properties>"),
    ("pom.xml", "<plugins>", "<plugins><plugin>forged</plugin>"),
    ("pom.xml", "</project>", "<profiles><profile>forged</profile></profiles></project>"),
    ("build.gradle", "useJUnit()", "forged()"),
    ("build.gradle", "dependencies {", "dependencies {\n    test.forged()"),
    ("build.gradle", "dependencies {", 'dependencies {\n    api "a:${forged()}"'),
]


def edit_and_restore(name, *edits):
    text = BASES[name]
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    keys = ("build", "profiles", "properties")
    return text, restore_settings(name, BASES[name].encode(), text.encode(), keys).decode()


@pytest.mark.parametrize("name", ALLOWED_EDITS)
def test_sources_versions_and_dependencies_are_the_candidates(name):
    candidate, restored = edit_and_restore(name, *ALLOWED_EDITS[name])

    assert restored == candidate


@pytest.mark.parametrize(("name", "old", "new"), PROTECTED_EDITS)
def test_all_else_is_the_bases(name, old, new):
    _, restored = edit_and_restore(name, (old, new), ALLOWED_EDITS[name][0])

    assert "forged" not in restored
    assert ALLOWED_EDITS[name][0][1] in restored
    assert (
        restore_settings(name, BASES[name].encode(), restored.encode(), ["build"])
        == restored.encode()
    )


def test_a_script_that_cannot_be_read_is_the_bases():
    assert edit_and_restore("pom.xml", ("</project>", ""))[1] == POM
