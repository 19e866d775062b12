"""Runs a candidate's tests on mutated source. The domain's policy interprets the results."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import wait
from functools import partial

from purrallel.ecosystems.registry import list_languages
from purrallel.ecosystems.syntax import find_words
from purrallel.models.results.evidence import CheckBaseline, Mutant, MutationResults, Outcome, Run
from purrallel.sandbox.environment import SandboxEnvironment
from purrallel.validation.analyses.changed_code import ChangedCode, load_source
from purrallel.validation.analyses.extreme_mutation import ExtremeMutation, Texts
from purrallel.validation.analyses.mutants import Mutant as SmallFault
from purrallel.validation.analyses.mutants import generate_mutants
from purrallel.validation.rules.outcomes import (
    FAILING,
    filter_by_outcome,
    get_declared_names,
    get_outcomes,
    matches_any,
)
from purrallel.validation.rules.pseudo_tested import find_new_failures, find_proving_tests
from purrallel.validation.rules.trials import Trial
from purrallel.validation.runs.concurrency import TaskGroup
from purrallel.validation.runs.mutation_targets import (
    find_function_names,
    find_new_value_names,
    is_function_only_change,
)
from purrallel.validation.runs.request import Request
from purrallel.validation.runs.runner import MIN_TIMEOUT
from purrallel.validation.runs.runs import Runs

MAX_MUTANTS = 50
_MAX_NAMES = 100
_ASSERTS = re.compile(
    r"(?i)assert|expect|should|check|verify|raises|warns|throws|rejects|snapshot|panic|require\."
    r"|\bt\.(?!run|log|parallel|helper|skip|end|plan|test|pass)\w+\(|\(t,"
)
_ONLY_EXISTS = re.compile(
    r"\b(hasattr|callable|getattr|dir|find_spec|getsource|signature|is(class|function))\("
    r"|__(all|doc|name|dict)__|\btypeof\b|toBeDefined|toBeTypeOf|[iI]nstance[oO]f\W+Function"
    r"|\bassert (True|1)\s*$"
)
_NAME_EXISTS = r"""(?x)
    \b(assert(True|IsNotNone)?|ok|truthy)[\s(!]+{subject}
        \s*($|[,)]|is\ not\ None|!==?\s*(undefined|null))
    | \bnot\w*Equal\({subject},\s*(undefined|null)
    | \bexpect\({subject}\)
        \.(toBeTruthy|not\.toBe(Undefined|Null)|to\.exist|to\.be\.(a\(.function|ok))
    | {key}\s+in\b | ([pP]roperty|hasOwn|includes|toContain)\(([\w.]+,\s*)?{key}\)
"""
"""An assertion that only a new name is defined. `subject` is its use, and `key` its string."""
_FAILED_ASSERTION = re.compile(r"(?m)AssertionError|^E +(assert|Failed)|- assert |expect\(")

RequestFactory = Callable[[str, Texts, Sequence[str]], Request]
"""Makes the request for a run with this title, these texts in the candidate, and these tests."""


class Mutator:
    """Starts its runs at once, concurrently with the check's other `runs`."""

    def __init__(
        self,
        runs: Runs,
        baseline: CheckBaseline,
        code: ChangedCode,
        test_files: Sequence[str],
        build_request: RequestFactory,
    ) -> None:
        """`test_files` are the protected files that the candidate adds or edits."""
        env, group = runs.env, runs.group
        self._baseline, self._code, self._build_request = baseline, code, build_request
        self._on_base, known = get_outcomes(baseline, baseline.run), env.terms.known_failing
        failed = [] if "all" in known else filter_by_outcome(self._on_base, *FAILING)
        self._must_fix = [test for test in failed if not matches_any(test, known)]
        self._tests = [*test_files, *self._must_fix]
        self._edited = {test.declared.name for test in code.tests}
        self._extreme = ExtremeMutation(code, self._get_test_text(env.terms.testers_tests))

        has_new_tests = test_files or env.terms.testers_tests
        emptied = self._extreme.build_emptied() if has_new_tests and self._extreme.rewritten else []
        restored = self._extreme.build_restored() if has_new_tests else []
        mutants = generate_mutants(code) if self._tests and env.terms.fault_time else []
        self._emptied = group.start(
            partial(self._run_variants, "extreme mutation (empty bodies)", emptied)
        )
        self._restored = group.start(
            partial(self._run_variants, "extreme mutation (base bodies)", restored)
        )
        self._mutants = group.start(partial(self._run_mutants, mutants[:MAX_MUTANTS]))

    def get_results(self, trial: Trial) -> MutationResults:
        extreme, texts = self._extreme, self._get_test_sources(find_proving_tests(trial))
        # A test that is generated, or declared through an alias, has no declaration to read.
        texts = texts or list(filter(None, [self._code.added_test_text]))
        words = find_words("\n".join(texts))
        function_names = find_function_names(self._code, extreme.rewritten)
        new_names = function_names | find_new_value_names(self._code)
        untouched = [function.title for function in extreme.unmutated if function.now.name in words]
        return MutationResults(
            emptied=self._emptied.get_result(),
            restored=self._restored.get_result(),
            functions=tuple(function.title for function in extreme.targets)[:_MAX_NAMES],
            unfinished=tuple(function.title for function in extreme.unfinished)[:_MAX_NAMES],
            untouched=(*untouched, *self._code.unmutated_paths)[:_MAX_NAMES],
            edited_tests=tuple(sorted(self._edited)),
            asserts=not texts or any(_has_behaviour_assertion(text, new_names) for text in texts),
            names_new_code=bool(function_names & words) or is_function_only_change(self._code),
            lacked_a_name=_has_only_name_errors(trial.runs.new_on_base or self._baseline.run),
            faults=tuple(
                Mutant(
                    path=mutant.source.path,
                    line=mutant.line,
                    what=mutant.description,
                    noticed=killed,
                )
                for mutant, run in self._mutants.get_result()
                if (killed := _is_killed(trial, run)) is not None
            ),
        )

    def _get_test_text(self, testers_tests: Iterable[str]) -> str:
        """Return the source of the author's new tests, and of the files of `testers_tests`."""
        paths = sorted({test.partition("::")[0] for test in testers_tests})
        texts = [test.declared.node.text() for test in self._code.tests]
        texts += [self._code.candidate.text(path) for path in paths]
        return "\n".join([*texts, self._code.added_test_text])

    def _run_variants(
        self, title: str, versions: list[Texts], env: SandboxEnvironment
    ) -> tuple[Run, ...]:
        """Run each of `versions` until a relevant test fails. A loop that waits for an emptied
        function may never end, so these runs get a shorter timeout than the goal's."""
        limit = min(env.terms.timeout, MIN_TIMEOUT + 3 * (self._baseline.run.seconds or 0))
        results = []
        for texts in versions:
            bounded = env.copy(terms=env.terms.model_copy(update={"timeout": limit}))
            results.append(run := _run(self._build_request(title, texts, self._tests), bounded))
            if run.stopped or any(
                map(self._is_relevant, filter_by_outcome(run.tests or {}, Outcome.FAILED))
            ):
                break
        return tuple(results)

    def _is_relevant(self, test: str) -> bool:
        is_edited = (
            self._on_base.get(test) is Outcome.PASSED and get_declared_names(test) & self._edited
        )
        return bool(is_edited) or test in self._must_fix or test not in self._on_base

    def _run_mutants(
        self, mutants: list[SmallFault], env: SandboxEnvironment
    ) -> list[tuple[SmallFault, Run]]:
        """Start no mutant once `fault_time` is spent, and stop at one that times out."""
        results, remaining = [], env.terms.fault_time
        timeout = env.terms.fault_time + 1.5 * (self._baseline.run.seconds or 0)
        for mutant in mutants:
            title = f"mutant at {mutant.source.path}:{mutant.line}"
            request = self._build_request(title, {mutant.source.path: mutant.text}, self._tests)
            with TaskGroup(env) as group:
                (task := group.start(partial(_run, request))).begin()
                if not wait([task.future], timeout).done:
                    break
                results.append((mutant, run := task.get_result()))
            if (remaining := remaining - (run.seconds or 0)) <= 0:
                break
        return results

    def _get_test_sources(self, tests: list[str]) -> list[str]:
        """Return the source of those of these tests that are declared in a plain way."""
        files, names = (
            self._code.candidate,
            {name for test in tests for name in get_declared_names(test)},
        )
        declared = [test.declared for test in self._code.tests if test.declared.name in names]
        if not declared:  # A tester's tests are in the base already.
            paths = {
                p
                for e in list_languages()
                for t in tests[:_MAX_NAMES]
                for p in e.find_test_files(t, files)
            }
            sources = filter(None, (load_source(files, path) for path in sorted(paths)))
            declared = [test for source in sources for test in source.tests if test.name in names]
        return [test.node.text().replace(test.name, "", 1) for test in declared]


def _run(request: Request, env: SandboxEnvironment) -> Run:
    with Runs(env) as runs:
        return runs.get_result(request).run.model_copy(update={"output": ""})


def _is_killed(trial: Trial, run: Run) -> bool | None:
    """Whether a test killed the mutant. None if the mutant kept the tests from running."""
    if find_new_failures(trial, run):
        return True
    tests = run.tests or {}
    is_broken = any(
        trial.own.get(test) not in FAILING for test in filter_by_outcome(tests, *FAILING)
    )
    return (
        None if run.stopped or is_broken or not filter_by_outcome(tests, Outcome.PASSED) else False
    )


def _has_behaviour_assertion(test: str, new_names: Collection[str]) -> bool:
    """Whether a test's source asserts more than that a name exists."""
    name = f"({'|'.join(map(re.escape, new_names)) or '(?!)'})"
    key = f"""["']{name}["']"""
    subject = rf"""([\w$.]|require\([^()]*\))*((?<![\w$]){name}|\[{key}\])"""
    name_exists = re.compile(_NAME_EXISTS.format(subject=subject, key=key))
    return any(
        _ASSERTS.search(statement)
        and not (_ONLY_EXISTS.search(statement) or name_exists.search(statement))
        for statement in re.split(r"[;\n]", test)
    )


def _has_only_name_errors(run: Run) -> bool:
    """Whether the tests of a run only failed because something that they use does not exist."""
    patterns = (language.missing_name for language in list_languages() if language.missing_name)
    is_missing = any(re.search(pattern, run.output) for pattern in patterns)
    failed = filter_by_outcome(run.tests or {}, Outcome.FAILED)
    return not failed or (is_missing and not _FAILED_ASSERTION.search(run.output))
