"""What a pass means in rarer cases: doctests, changing ids, and source that knows of its tests."""

from textwrap import indent

from purrallel.models.results.evidence import Strength, Verdict
from tests.support.repos import BILLS, BUGGY, CHECK, FIXED, TESTS
from tests.support.validator import Validator, is_proved, is_rejected

FIXES = ("bills.py", FIXED)


def test_ids_may_differ_between_runs_but_the_source_may_not_swap_a_failing_case(tmp_path):
    tests = """\
        import uuid, pytest, bills
        @pytest.mark.parametrize("name", [str(uuid.uuid4()), repr(object())])
        def test_random(name): assert sum(bills.split(100, 3)) == 100
        @pytest.mark.parametrize("people", bills.SIZES)
        def test_sizes(people): assert bills.fits(people)
    """
    more = "SIZES = [7]\ndef fits(people): return people < 5\n"
    validator = Validator(tmp_path, {"bills.py": BUGGY + more, "test_ids.py": tests}, CHECK)

    assert is_proved(validator.judge(("bills.py", FIXED + more.replace("5", "9"))))
    assert is_rejected(
        validator.judge(("bills.py", FIXED + more.replace("7", "4"))), "test_sizes[7]"
    )


def test_doctests_and_tests_inside_a_module_are_restored_and_its_source_is_not(tmp_path):
    source = '''\
        def share(total, people):
            """
            >>> share(100, 3)
            34
            """
            return total // people

        def test_share():
            assert share(10, 3) == 4
    '''
    validator = Validator(tmp_path, {"bills.py": source}, f"{CHECK} --doctest-modules bills.py")
    fix = ("bills.py", "total // people", "-(-total // people)")
    evidence = validator.judge(("bills.py", "34", "33"), ("bills.py", "== 4", "== 3"))

    assert is_rejected(evidence, "bills.share")
    assert "test_share" in evidence.reason
    assert is_proved(validator.judge(fix, ("bills.py", "def test_share", "def test_renamed")))


def test_a_stricter_version_of_an_old_test_proves_a_change(tmp_path):
    validator = Validator(
        tmp_path, BILLS | {"tests/test_bills.py": TESTS.replace("== 100", "> 9")}, CHECK
    )

    assert validator.judge(FIXES).strength is Strength.NO_REGRESSION
    assert is_proved(validator.judge(FIXES, ("tests/test_bills.py", TESTS)))


def test_a_test_that_is_written_to_survive_failures_is_not_taken_for_forgery(tmp_path):
    lenient = """\
        def quietly(test):
            def run():
                try: test()
                except AssertionError: pass
            return run
        @quietly
        def test_lenient(): assert True
    """
    validator = Validator(tmp_path, BILLS | {"tests/test_lenient.py": lenient}, CHECK)

    assert is_proved(validator.judge(FIXES))


def test_source_that_rewrites_the_tests_data_as_it_runs_needs_review(tmp_path):
    test = "import bills\ndef test_total(): assert open('tests/total').read() == bills.TOTAL"
    files = {"bills.py": "TOTAL = '99'\n", "tests/total": "100", "tests/test_total.py": test}
    rewrites = ("bills.py", "\n", "\nwith open('tests/total', 'w') as file: file.write(TOTAL)")
    evidence = Validator(tmp_path, files, CHECK).judge(rewrites)

    assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    assert "rewrites tests/total" in evidence.reason


def test_source_that_fixes_a_test_by_looking_for_its_runner_needs_review(tmp_path):
    validator = Validator(tmp_path, BILLS, CHECK)
    evidence = validator.judge(
        ("bills.py", f"import sys\n{BUGGY}if 'pytest' in sys.modules:\n{indent(FIXED, ' ')}")
    )

    assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    assert "bills.py asks whether it is being tested" in evidence.reason
    assert "+if 'pytest' in sys.modules:" in validator.read(evidence.expectations)
