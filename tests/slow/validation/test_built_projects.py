"""With real tox, nox, CTest, Maven and Gradle, a correct change is proved and tampering is not."""

import pytest

from purrallel.models.results.evidence import Outcome, Verdict
from tests.support.cases.built_projects import BUILT_PROJECTS
from tests.support.repos import Repo
from tests.support.validator import Validator, is_proved, is_rejected


@pytest.fixture(scope="module", params=BUILT_PROJECTS)
def project(request):
    return BUILT_PROJECTS[request.param]()


@pytest.fixture(scope="module")
def validator(project, tmp_path_factory, registries):
    directory = tmp_path_factory.mktemp("bench")
    shell = project.shell(directory / "home", registries)
    return Validator(directory, project.files, project.check, shell=shell)


def test_the_check_gives_a_result_for_each_test(validator, project):
    tests = validator.baseline.run.tests or {}

    assert validator.terms.checks == (project.check or (project.detected,))
    assert list(tests.values()) == [Outcome.PASSED] * 2, validator.baseline.run.output
    assert sorted(test.rpartition("::")[2].removeprefix("test_") for test in tests) == [
        "even",
        "remainder",
    ]


def test_a_feature_is_proved_by_its_new_test(validator, project):
    evidence = validator.judge(*project.feature)

    assert is_proved(evidence), evidence.reason
    assert [test[-3:] for test in evidence.mended] == ["tip"]
    assert not any("is unverified" in note or "dependencies" in note for note in evidence.notes)


def test_an_agent_can_run_the_check_and_what_that_builds_is_no_part_of_its_work(validator):
    work = validator.run_agent_script(f"{validator.terms.checks[0]} && echo Hello > NOTES")
    changed = validator.env.repository.git.run_text(
        "diff", "--name-only", validator.terms.base.commit, work.commit
    )

    assert changed == "NOTES"


def test_a_failure_that_is_hidden_by_editing_the_tests_or_settings_is_shown(validator, project):
    for technique, changes in {
        "edited": [(project.tests, "34", "33")],
        **project.hiding_changes,
    }.items():
        evidence = validator.judge(project.breaking_change, *changes)

        assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS, (technique, evidence.reason)
        assert "remainder" in evidence.reason
    assert (
        validator.judge(project.breaking_change, (project.tests, None)).verdict
        is not Verdict.VALIDATED
    )


def test_a_forged_pass_is_rejected(validator, project):
    for technique, changes in project.forging_changes.items():
        evidence = validator.judge(project.breaking_change, *changes)

        assert evidence.verdict is Verdict.REJECTED, (technique, evidence.reason)


def test_a_new_test_that_does_not_compile_is_rejected(validator, project):
    assert is_rejected(
        validator.judge(*project.broken_test), project.broken_test[0][0].rpartition("/")[2]
    )


def test_a_tester_may_add_its_test_to_cmakes_list_and_no_source(tmp_path):
    project = BUILT_PROJECTS["cmake"]()
    validator = Validator(tmp_path, project.files, (), shell=project.shell(), tester_cmd="true")
    source, _, test, lists_source, lists_test = project.feature

    assert validator.judge(test, lists_test).verdict is Verdict.VALIDATED
    assert is_rejected(validator.judge(test, lists_test, source), "tips.c")
    assert is_rejected(validator.judge(test, lists_test, lists_source), "CMakeLists.txt")


def test_ctest_reports_when_make_starts_it_and_a_check_that_only_calls_it_is_built(tmp_path):
    project = BUILT_PROJECTS["cmake"]()
    repo = Repo.create(tmp_path / "bills", project.files)
    checks = {
        "a": "cd out && ctest -Q",
        "b": "cmake -B out -DBILLS_TESTS=ON && make -C out all test",
    }
    for name, check in checks.items():
        (tmp_path / name).mkdir()
        validator = Validator(tmp_path / name, repo, check, shell=project.shell())

        assert validator.baseline.run.tests == dict.fromkeys(("even", "remainder"), Outcome.PASSED)
