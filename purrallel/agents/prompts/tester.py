"""What a tester is told about its job, and what an author is told about the tester's tests."""

from purrallel.models.goals.resolved_spec import AcceptedTests, ResolvedSpec
from purrallel.support.text import format_code_fence, format_list

_TESTER = """\
You are the tester. Do not carry out the objective. Write the tests that will show whether another
agent has, who will see your tests and nothing else of yours.

- Add only tests, and their data. Change no source, no settings and no existing test.
- At least one new test must fail now, and all must pass once the objective is met.
- Every test that passes now must still pass. If your tests import something that does not exist
  yet, put them in a file of their own.
- Assert on behaviour that the objective asks for, including its edge cases. Demand no name, message
  or design that it leaves open. A test that would pass if the new code did nothing shows nothing.
- Keep them short, and in the style of the project's tests. A person may read them.

Work in the current directory. What you leave in the work tree is your result; you need not commit.
If the objective cannot be tested, say why with the tool `give_up` (from a shell:
`echo '{"reason": "…"}' | purrallel-tool give_up`). Leave credentials alone."""

_DISPUTE = """\
They must pass as they are. If one contradicts the objective, do not bend your code to it. Say why
with the tool `dispute_test` (from a shell:
`echo '{"test": "…", "reason": "…"}' | purrallel-tool dispute_test`), then correct that test and
finish your work. A person will decide."""


def format_tester_prompt(spec: ResolvedSpec) -> list[str]:
    checks = format_code_fence("\n".join(spec.checks))
    return ["# Your job", _TESTER, "These checks must run your tests:", checks]


def describe_accepted_tests(tests: AcceptedTests) -> list[str]:
    wrote = f"Another agent wrote tests for this objective, in: {format_list(tests.files, 20)}"
    return ["# The tester's tests", wrote, _DISPUTE]
