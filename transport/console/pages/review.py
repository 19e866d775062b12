"""Review: the summary, the diff and the results of one attempt's work.

The page belongs to an attempt and not to a goal, so the commit that it approves cannot change while
it is being read.
"""

import asyncio
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, RedirectResponse
from pydantic import TypeAdapter

from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.results.evidence import CheckRuns, Evidence, Outcome
from purrallel.models.snapshots import Snapshot
from purrallel.support.units import format_size
from purrallel.transport.console import diffs, interdiff
from purrallel.transport.console.pages.attempt import AttemptContext, ResolvedAttempt
from purrallel.transport.console.rendering import ROOT
from purrallel.transport.console.session import ConsoleSession, SignedIn

router = APIRouter()

Offset = Annotated[int, Query(ge=0, le=10**9)]
_PREVIEW_TEST_COUNT, _TESTS_PER_PAGE = 12, 500
_RUNS = TypeAdapter(list[CheckRuns])
_USER_REJECTION = re.compile(r"rejected by (?P<by>[^\s:]+)(: (?P<why>.*))?", re.DOTALL)


@dataclass(frozen=True)
class ChangeRequest:
    text: str
    by: str | None
    about: str
    page: str


@dataclass(frozen=True)
class TestResult:
    name: str
    base: Outcome | None
    held: Outcome | None
    """The outcome on the candidate, with the tests as they are on the base."""
    own: Outcome | None
    """The outcome on the candidate with its own tests, if those were run separately."""
    flaky: bool

    @property
    def rank(self) -> tuple[bool, bool]:
        """The sort key: tests that did not pass come first, then those whose outcome changed."""
        has_passed = {self.held, self.own} <= {Outcome.PASSED, None} and bool(self.held or self.own)
        return has_passed and not self.flaky, self.base == self.held and bool(self.base)


@dataclass(frozen=True)
class CheckResults:
    runs: CheckRuns
    tests: list[TestResult]


@lru_cache(maxsize=8)  # An artifact never changes.
def load_results(artifact: Path) -> list[CheckResults]:
    return [
        CheckResults(runs, _list_test_results(runs))
        for runs in _RUNS.validate_json(artifact.read_bytes())
    ]


def _list_test_results(runs: CheckRuns) -> list[TestResult]:
    base, regression = runs.baseline.run.tests or {}, runs.held.tests or {}
    candidate = (runs.own.tests or {}) if runs.own else {}
    flaky = {*runs.held.flaky, *(runs.own.flaky if runs.own else ())}
    tests = [
        TestResult(name, base.get(name), regression.get(name), candidate.get(name), name in flaky)
        for name in base | regression | candidate
    ]
    return sorted(tests, key=lambda test: test.rank)


@router.get("/attempts/{name}/review")
async def show_review(
    session: SignedIn,
    found: ResolvedAttempt,
    file: Offset = 0,
    row: Offset = 0,
    since: Literal["last"] | None = None,
) -> Response:
    if finding := _get_finding_redirect(found):
        return finding
    patch = await session.find_artifact(found.goal.project, _require_work(found).diff)
    earlier, request = _find_previous_revision(found)
    if session.refreshing:
        return await session.render_page("review.html", **found._asdict(), request=request)

    visible_diff = await _compute_interdiff(session, found, earlier, patch) if since else patch
    checks = await _load_check_results(session, found)
    return await session.render_page(
        "review.html",
        **found._asdict(),
        **await asyncio.to_thread(
            _build_diff_context, visible_diff, checks, diffs.Position(file, row)
        ),
        request=request,
        earlier=earlier,
        since=since,
        unnoticed=_get_surviving_mutants(found.attempt.validation),
        checks=checks,
        skip=0,
        most=_PREVIEW_TEST_COUNT,
    )


@router.get("/attempts/{name}/tests")
async def show_test_results(
    session: SignedIn, found: ResolvedAttempt, skip: Offset = 0
) -> Response:
    if finding := _get_finding_redirect(found):
        return finding
    checks = await _load_check_results(session, found)
    return await session.render_page(
        "tests.html", **found._asdict(), checks=checks, skip=skip, most=_TESTS_PER_PAGE
    )


@router.get("/attempts/{name}/patch")
async def download_patch(session: SignedIn, found: ResolvedAttempt) -> Response:
    return FileResponse(
        await session.find_artifact(found.goal.project, _require_work(found).diff),
        media_type="application/octet-stream",
        filename=f"{found.attempt.id}.patch",
    )


def _require_work(context: AttemptContext) -> Snapshot:
    if context.attempt.work is None:
        raise Refused(Code.NOT_FOUND, f"{context.attempt.id} has no stored change.")
    return context.attempt.work


def _get_finding_redirect(context: AttemptContext) -> Response | None:
    """An investigation changes no code and runs no tests, so it has a page of its own."""
    if not context.goal.scope.resources.authorisation:
        return None
    return RedirectResponse(f"{ROOT}/attempts/{context.attempt.id}/finding", 303)


def _find_previous_revision(
    context: AttemptContext,
) -> tuple[Snapshot | None, ChangeRequest | None]:
    """Return the work that a reviewer last rejected or revised, and their change request."""
    goal, attempt = context.goal, context.attempt
    for previous in reversed(goal.attempts[: goal.attempts.index(attempt)]):
        match = _USER_REJECTION.fullmatch(previous.reason or "")
        if match and (previous.task, previous.agent) == (
            attempt.task,
            attempt.agent,
        ):  # A tester's.
            request = ChangeRequest(
                match["why"], match["by"], previous.id, f"attempts/{previous.id}/review"
            )
            return previous.candidate, request if match["why"] else None

    if goal.revises is None:
        return None, None
    revised = next(
        previous for previous in context.story.goals if previous.goal == goal.revises.goal
    )
    work = goal.revises.work or (revised.result.work if revised.result else None)
    if not goal.revises.comments:
        return work, None
    by = goal.submitted_by if context.story.request_of(goal) else None  # A retry only repeats it.
    return work, ChangeRequest(goal.revises.comments[-1], by, revised.goal, f"goals/{revised.goal}")


async def _compute_interdiff(
    session: ConsoleSession, context: AttemptContext, earlier: Snapshot | None, patch: Path
) -> bytes:
    if earlier is None:
        raise Refused(Code.NOT_FOUND, f"{context.attempt.id} has no earlier revision.")
    before = await session.find_artifact(context.goal.project, earlier.diff)
    if (changes := await asyncio.to_thread(interdiff.compute_interdiff, before, patch)) is None:
        limit = format_size(interdiff.MAX_PATCH_BYTES)
        raise BadInput(f"Patches over {limit} are not compared. Download both, or use git.")
    return changes


def _get_surviving_mutants(evidence: Evidence | None) -> dict[tuple[str, int], str]:
    """Return the surviving mutants, by file and line."""
    if evidence is None or (evidence.batch and evidence.batch.alone):  # Those are another commit's.
        return {}
    return {
        (mutant.path, mutant.line): mutant.what for mutant in evidence.faults if not mutant.noticed
    }


async def _load_check_results(
    session: ConsoleSession, context: AttemptContext
) -> list[tuple[CheckResults, bool]]:
    """Return each check's results, and whether the check is hidden from agents."""
    if (evidence := context.attempt.validation) is None:
        return []
    digests = [(evidence.results, False)]
    if evidence.hidden:
        stored = (await session.find_artifact(context.goal.project, evidence.hidden)).read_bytes()
        digests.append((Evidence.model_validate_json(stored).results, True))
    return [
        (check, hidden)
        for digest, hidden in digests
        for check in await asyncio.to_thread(
            load_results, await session.find_artifact(context.goal.project, digest)
        )
    ]


def _build_diff_context(
    patch: diffs.Diff, checks: list[tuple[CheckResults, bool]], start: diffs.Position
) -> dict[str, object]:
    from purrallel.transport.console.highlighting import highlight_line

    protected = {path for check, _ in checks for path in check.runs.edited}
    files = sorted(diffs.list_files(patch), key=lambda file: not file.is_test(protected))
    segments, next_position = diffs.read_page(patch, files, start)
    return {
        "files": files,
        "protected": protected,
        "pieces": segments,
        "start": start,
        "following": next_position,
        "coloured": highlight_line,
    }
