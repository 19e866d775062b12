"""What a validator observed of a candidate, and the verdict that it reached."""

from enum import StrEnum

from pydantic import Field

from purrallel.models.ids import Commit, Digest, GoalId
from purrallel.models.results.investigations import ReproductionResult
from purrallel.models.snapshots import Base, Snapshot
from purrallel.support.model import DisplayText, Model, add_field
from purrallel.support.symptoms import Symptom
from purrallel.support.text import format_count
from purrallel.support.units import format_duration


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNLOADED = "unloaded"  # A file of tests that could not be loaded.
    UNREPORTED = "unreported"  # A test that was collected, and never finished.


class Verdict(StrEnum):
    VALIDATED = "validated"
    CHANGED_EXPECTATIONS = "changed_expectations"
    REJECTED = "rejected"


class Strength(StrEnum):
    PROVED = "proved"
    NO_REGRESSION = "no regression only"


class Prover(StrEnum):
    """Who wrote the tests that went from failing to passing. The first that applies is named."""

    BASE = "base"  # The project, before the goal.
    HIDDEN = "hidden"  # The submitter, and no agent saw them.
    TESTER = "tester"  # Another agent, from the objective alone.
    AUTHOR = "author"  # The agent that wrote the change.


class ReusedRun(Model):
    """An earlier run of the same check, tree and environment, which stood in for a new one."""

    check: DisplayText
    used_as: DisplayText
    """The run that it stood in for, such as `baseline`."""
    made_as: DisplayText
    goal: DisplayText
    """The goal for which it was made."""
    commit: Commit

    @property
    def source(self) -> str:
        goal_suffix = f" of {self.goal}" if self.goal else ""
        return f'reused "{self.made_as}"{goal_suffix}, on {self.commit[:12]}'


class Run(Model):
    """One run of one check."""

    exit_code: int
    tests: dict[str, Outcome] | None = None
    """Each test's outcome, or None where the runner gave no report."""
    stopped: DisplayText | None = None
    """The cap at which the sandbox was stopped, if it was."""
    output: DisplayText = ""
    flaky: tuple[str, ...] = ()
    """The tests that failed, and passed when the check was run again. They count as passed."""
    new_flaky: tuple[str, ...] = add_field(())
    """Those of `flaky` that were not flaky in as many runs of the base."""
    skipped_by: dict[str, str] = Field(default_factory=dict)
    """For a test that was skipped as it ran, the file whose code skipped it."""
    rewrote: tuple[str, ...] = ()
    """The commit's files that were different when the run ended."""
    runners: tuple[str, ...] = add_field(())
    """The command and the directory of each test runner that reported its start."""
    not_run: tuple[str, ...] = add_field(())
    """The tests that never started, because another test ended their process."""
    is_selection: bool = add_field(False)
    """Whether only some of the check's tests were run. If so, a test that is not in `tests` says
    nothing, and `exit_code` is only that of the tests that ran."""
    seconds: float | None = add_field(None)
    """How long the check's command ran."""
    ignored_history: bool = add_field(False)
    """Whether the check is known not to have read git's history, so that only the tree mattered."""
    reused: ReusedRun | None = add_field(None)
    symptoms: tuple[Symptom, ...] = add_field(())
    """What its failed tests could not find or reach."""


class RunProgress(Model):
    """How far a run of a check has got. Its counts are the check's own, and prove nothing."""

    run: DisplayText
    """Which run it is, such as `baseline`. These are Purrallel's words, never a user's."""
    check: DisplayText | None = None
    """The start of the command, where the goal has several checks."""
    done: int = 0
    total: int | None = None
    seconds_left: int | None = None
    idle_seconds: int | None = add_field(None)
    """For how long the run has had no output and no CPU use, once that is unusually long."""

    def __str__(self) -> str:
        tests = f"{self.done:,} of " if self.total else ""
        parts = (
            [tests + format_count(self.total or self.done, "test")]
            if self.total or self.done
            else []
        )
        if self.idle_seconds:
            parts.append(
                f"idle for {format_duration(self.idle_seconds)}, with no output and no CPU use. "
                "Is it in watch mode, or waiting for input or the network?"
            )
        elif self.seconds_left:
            parts.append(f"about {format_duration(self.seconds_left)} left")
        name = f"{self.run} ({self.check})" if self.check else self.run
        return f"{name}: {', '.join(parts)}" if parts else name


class RunnerConfig(Model):
    """The test runner's configuration on the base. It determines the protected files."""

    files: tuple[str, ...] = ()
    """The repository's files that configure the runner, plug into it, or are nothing but tests."""
    collected: tuple[str, ...] = ()
    """The files in which the runner looked for tests. Some may be source too."""
    patterns: tuple[str, ...] = ()
    """The names that make a file a test file."""
    modules: tuple[str, ...] = ()
    """Top-level modules that the runner imports, and which a new file could shadow."""
    roots: tuple[str, ...] = ()
    """The repository's directories on the import path."""
    loaded: tuple[str, ...] = add_field(())
    """The repository's modules that a runner or an interpreter was told to load."""


class CheckBaseline(Model):
    check: str
    run: Run
    per_test: bool
    """Whether this check must report each test's outcome. If not, its exit code is judged."""
    survey: RunnerConfig = RunnerConfig()
    unstable: tuple[str, ...] = ()
    """The failing tests whose ids were different in a second run."""


class Mutant(Model):
    """A mutation of a changed line. `noticed` is whether a test killed it."""

    path: DisplayText
    line: int
    what: DisplayText
    noticed: bool


class MutationResults(Model):
    """The results of the candidate's new tests under mutation of its changed functions."""

    emptied: tuple[Run, ...] = ()
    """The extreme mutation runs, in which every changed function returns at once."""
    restored: tuple[Run, ...] = ()
    """The runs in which new functions return at once, and the others have their old bodies."""
    functions: tuple[DisplayText, ...] = ()
    """The first of the changed functions."""
    unfinished: tuple[DisplayText, ...] = ()
    """The new functions that only say that they are not implemented."""
    untouched: tuple[DisplayText, ...] = ()
    """The changed functions and files that could not be mutated."""
    edited_tests: tuple[DisplayText, ...] = ()
    """The names under which new and edited tests are declared."""
    asserts: bool = True
    """Whether the new tests assert more than that a name exists."""
    names_new_code: bool = False
    """Whether the new tests name a function that is new or rewritten."""
    lacked_a_name: bool = False
    """Whether the new tests failed on the base only because a name was missing."""
    faults: tuple[Mutant, ...] = ()


class Diagnostic(Model):
    """Something that the validator observed, and that a passing verdict does not account for."""

    code: DisplayText
    """The kind of observation, in snake case, such as `new_flaky_test`."""
    message: DisplayText
    """A clause that names the tests or files, with no capital letter or full stop."""


class CheckRuns(Model):
    """Every run of one check for one candidate."""

    baseline: CheckBaseline
    held: Run
    own: Run | None = None
    """The candidate run, with its own tests. None if it could not have changed the verdict."""
    new_on_base: Run | None = None
    edited: tuple[str, ...] = ()
    """The protected files in which the candidate differs from the base."""
    planted: Run | None = None
    """The regression run (`held`) again, with a failure injected into each of `plants`."""
    plants: tuple[str, ...] = ()
    silenced: tuple[str, ...] = ()
    """The files to which the candidate adds comments that silence a linter."""
    tampered: tuple[str, ...] = ()
    """The protected files that the regression run rewrote, and the baseline did not."""
    gaming: tuple[str, ...] = ()
    """Test tampering: each source file that newly refers to tests that failed on the base, and how.
    """
    dependencies: tuple[str, ...] = ()
    """The packages whose dependencies the candidate changes."""
    declared: tuple[tuple[DisplayText, DisplayText], ...] = add_field(())
    """The file and the name of each new test that the candidate's source declares."""
    changed_tests: tuple[DisplayText, ...] = add_field(())
    """The names under which the candidate's new and edited tests are declared."""
    incomplete: Diagnostic | None = add_field(None)
    """What did not run, if the check stopped at a known failure."""
    sabotage: MutationResults | None = add_field(None)
    unparsed: tuple[DisplayText, ...] = add_field(())
    """The `path:line` of the first syntax error in each changed source file that has one."""
    fully_protected: tuple[DisplayText, ...] = add_field(())
    """The same, for files that may hold tests. The regression run has the base's whole file."""


class TestCounts(Model):
    """The counts of one run of a check. The lists hold only the first few tests' names."""

    check: DisplayText
    per_test: bool
    exit_code: int
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    failing: tuple[DisplayText, ...] = ()
    skipping: tuple[DisplayText, ...] = ()


class Baseline(Model):
    """The results of a goal's checks on its base."""

    checks: tuple[TestCounts, ...]
    results: Digest
    """The digest of an artifact that holds a JSON list of `CheckBaseline`."""
    hidden: Digest | None = None
    """Like `results`, for the hidden checks."""


class Judgement(Model):
    verdict: Verdict
    reason: DisplayText
    strength: Strength | None = None
    proved_by: Prover | None = add_field(None)
    hollow: bool = add_field(False)
    """Whether the change is pseudo-tested: its new tests pass whatever its code does."""
    errors: tuple[Diagnostic, ...] = add_field(())
    """Each makes the change need review before a merge or a pull request. None rejects it."""
    faults: tuple[Mutant, ...] = add_field(())
    never_ran: tuple[DisplayText, ...] = add_field(())
    """The first of the new tests that were skipped, or that no check collected."""
    checks: tuple[TestCounts, ...] = ()
    mended: tuple[DisplayText, ...] = Field(default=(), max_length=100)
    """The first of the tests that went from failing to passing."""
    flaky: tuple[DisplayText, ...] = Field(default=(), max_length=100)
    notes: tuple[DisplayText, ...] = ()
    output: DisplayText = ""
    """The end of what the failing check printed."""

    @property
    def prover(self) -> Prover | None:
        """`proved_by`, provided that the candidate is proved."""
        return self.proved_by if self.strength is Strength.PROVED else None


class AgentReview(Model):
    """A reviewing agent's verdict on a candidate whose checks had passed."""

    agent: DisplayText
    approved: bool | None
    """None if it gave no verdict, which leaves the matter to a person."""
    reason: DisplayText


class Footprint(Model):
    """What a candidate touches, which is what the policy decides on."""

    paths: tuple[DisplayText, ...] = Field(max_length=2000)
    """The changed files, and their parent directories."""
    complete: bool
    """Whether `paths` lists every path. `ci`, `migrations` and `policy` always consider all."""
    ci: tuple[DisplayText, ...] = ()
    migrations: tuple[DisplayText, ...] = ()
    policy: tuple[DisplayText, ...] = ()
    dropped: tuple[DisplayText, ...] = ()
    """The first of the tests that passed on the base, and are now gone or skipped."""
    secrets: tuple[DisplayText, ...] = add_field(())
    """Where the first secrets in its added lines are, and of what kind. Never the secrets."""
    revertible: bool
    """Whether the candidate's stored diff, applied in reverse, gave the base's tree."""
    patch: Digest
    """A digest of the edits alone, which is the same on any base and at any line numbers."""


class WrittenTests(Model):
    """What a tester added to the base."""

    files: tuple[str, ...]
    failing: tuple[str, ...]
    """The new tests that fail on the base. Where they cannot load, their file or their check."""
    passing: tuple[str, ...] = ()


class AgentInfo(Model):
    """The agent that made a candidate, with its version and the models that it called."""

    agent: DisplayText
    version: DisplayText | None = None
    models: tuple[DisplayText, ...] = ()


class BatchRun(Model):
    """The one validation on which the evidence of every change in a merge batch rests."""

    goals: tuple[GoalId, ...]
    """In the order of their commits."""
    base: Base
    work: Snapshot
    """The batch's last commit, on which the whole check passed."""
    results: Digest
    alone: Commit | None = None
    """The commit at which this change passed on its own. The rest of its evidence is from there."""


class Evidence(Judgement):
    """A judgement of exactly one commit."""

    commit: Commit
    results: Digest
    """The digest of an artifact that holds a JSON list of `CheckRuns`."""
    expectations: Digest | None = None
    """The diff of the protected files, if it needs review."""
    hidden: Digest | None = None
    """The hidden checks' own `Evidence`. A proposer is never told this digest."""
    review: AgentReview | None = None
    footprint: Footprint | None = None
    finding: Digest | None = None
    """An investigation's `Finding`, as its agent claimed it."""
    reproduced: ReproductionResult | None = None
    reused: tuple[ReusedRun, ...] = add_field(())
    """The visible checks' runs that were not made anew for this commit."""
    written: WrittenTests | None = add_field(None)
    """For a tester's candidate, its tests."""
    batch: BatchRun | None = add_field(None)
