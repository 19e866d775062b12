"""The request for one run of a check, and its result."""

from dataclasses import dataclass, field

from purrallel.models.ids import Commit
from purrallel.models.result_cache import CACHE_TTL_SECONDS
from purrallel.models.results.evidence import Run, RunnerConfig


@dataclass(frozen=True)
class Request:
    """The fields up to `baseline` are the arguments of `run_check`."""

    check: str
    commit: Commit
    title: str
    skipped_tools: frozenset[str] = frozenset()
    dependency_commit: Commit | None = None
    is_baseline: bool = False
    only: tuple[str, ...] = ()
    baseline: Run | None = field(default=None, compare=False)
    rerun_number: int = 0
    """The number of this rerun of the same code, or 0. A rerun runs alone."""
    max_age: float = CACHE_TTL_SECONDS
    """How old, in seconds, an earlier run may be and still be reused for this one. Only a
    baseline goes beyond `VERDICT_MAX_AGE`."""


@dataclass(frozen=True)
class Result:
    run: Run
    survey: RunnerConfig
    is_in_doubt: bool = False
    """Whether a failure in it must be confirmed: it ran beside other runs, or it is reused."""
