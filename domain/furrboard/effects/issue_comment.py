"""Keeping one comment on a goal's issue up to date, through all of the goal's revisions."""

from datetime import datetime

from purrallel.domain.furrboard.effects import ledger
from purrallel.domain.furrboard.projection import to_goal_view
from purrallel.domain.furrboard.record import GoalRecord
from purrallel.forges.markdown import render_issue_comment
from purrallel.models.results.effects import IssueComment
from purrallel.models.states import GoalState


def sync_comment(record: GoalRecord, now: datetime) -> None:
    """Dispatch a write of the comment if its text has changed. Writes never overlap."""
    goal, spec = record.goal, record.goal.terms
    if not (spec.closes and spec.closes.gets_comment):
        return
    writes = [effect for effect in record.effects if isinstance(effect.proposal, IssueComment)]
    if goal.revised_as:  # The comment is now its revision's to write.
        for effect in writes:
            ledger.close_unstarted(effect, f"{goal.id} was revised as {goal.revised_as}", now)
        return
    if goal.state is GoalState.RUNNING or any(e.due or ledger.is_leased(record, e) for e in writes):
        return

    body = render_issue_comment(to_goal_view(record), spec)
    proposal = IssueComment(**dict(spec.closes.repository), issue=spec.closes.number, body=body)
    if not writes or writes[-1].proposal != proposal:
        ledger.dispatch(ledger.propose(record, proposal, ledger.BOARD, now), ledger.BOARD, now)
