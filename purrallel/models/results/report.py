"""Reports on investigations, in Markdown.

Whatever a user, an agent or a target wrote is inside a fence, where it cannot become a heading, a
link, an image or HTML.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import GoalId
from purrallel.models.results.authorisations import AuthorisationRecord
from purrallel.models.results.investigations import Conclusion, Finding, ReproductionResult
from purrallel.models.states import GoalState
from purrallel.models.views import GoalView
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, format_code_fence, format_count


@dataclass(frozen=True)
class Case:
    """One hypothesis, and where it stands."""

    goal: GoalView
    terms: ResolvedSpec
    finding: Finding | None
    """The finding of the goal's result, whether or not the validator reproduced it."""

    @property
    def reproduced(self) -> ReproductionResult | None:
        result = self.goal.result
        return result.validation.reproduced if result and result.validation else None

    @property
    def conclusion(self) -> Conclusion | None:
        """The conclusion, or None while the goal is open. Only a delivery confirms or refutes."""
        if self.goal.state is GoalState.DELIVERED and self.reproduced:
            return self.reproduced.conclusion
        return Conclusion.INCONCLUSIVE if self.goal.state.ended else None


def render_finding(goal: GoalId, spec: ResolvedSpec, finding: Finding) -> str:
    """The report in a candidate's commit, which is written before the validator has run."""
    caveat = f"This is an agent's claim unless `purrallel verify {goal}` holds for this commit."
    heading = f"# {finding.conclusion.capitalize()}: {goal}"
    return _join_blocks([heading, caveat, *_render_hypothesis(spec), *_render_claim(finding)])


def render_report(cases: Sequence[Case], authorisations: Sequence[AuthorisationRecord]) -> str:
    rows = (f"| `{case.goal.goal}` | {case.conclusion or 'open'} |" for case in cases)
    parts = ["# Investigation report", "\n".join(["| goal | conclusion |", "|---|---|", *rows])]
    for record in authorisations:
        parts += [f"## Authorisation `{record.authorisation.name}`", _quote(*record.lines)]
    return _join_blocks([*parts, *(part for case in cases for part in _render_case(case))])


def _render_case(case: Case) -> Iterator[str]:
    goal = case.goal
    yield f"## {(case.conclusion or 'open').capitalize()}: {goal.goal}"
    yield from _render_hypothesis(case.terms)
    if goal.state is not GoalState.DELIVERED:
        yield f"No finding has been accepted. The goal is {goal.state.replace('_', ' ')}."
        yield from [_quote(goal.reason)] if goal.reason else []
    if case.finding:
        yield from _render_claim(case.finding)
    if reproduced := case.reproduced:
        yield (
            f"The validator made {format_count(reproduced.runs, 'run')} of it, and in the last saw:"
        )
        for exchange in reproduced.sightings:
            yield _quote(
                exchange.request, f"{exchange.status} (sha256 {exchange.digest})", exchange.reply
            )
    if refused := dict.fromkeys(what for attempt in goal.attempts for what in attempt.refused):
        yield from ("The gateway refused:", _quote(*refused))
    if goal.state is GoalState.DELIVERED:
        yield f"Delivered as `{goal.commit}`. `purrallel verify {goal.goal}` checks the signatures."


def _render_hypothesis(spec: ResolvedSpec) -> Iterator[str]:
    investigation = spec.investigation
    assert investigation is not None
    yield from ("The hypothesis:", _quote(spec.objective))
    yield _quote(
        f"target         {investigation.target}",
        f"revision       {spec.revision}",
        f"authorisation  {investigation.authorisation}",
        f"confirmed by   {investigation.confirmed_by or 'review'}",
    )


def _render_claim(finding: Finding) -> Iterator[str]:
    yield from (f"The agent's account, which says {finding.conclusion}:", _quote(finding.summary))
    if finding.reproduction:
        yield from ("Its reproduction:", _quote(finding.reproduction))
    if finding.observations:
        yield from ("What it says that this shows:", _quote(*map(str, finding.observations)))


def _quote(*lines: str) -> str:
    return format_code_fence(redact(escape_unprintable("\n".join(lines))))


def _join_blocks(parts: Sequence[str]) -> str:
    return "\n\n".join(parts) + "\n"
