"""Accepting a candidate. Nothing else makes a delivery."""

from collections.abc import Callable
from datetime import datetime

from purrallel.commands import Accept, ApplyPolicy, ConfirmDelivery, RetryPromotion
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.attempts.reviews import require_candidate
from purrallel.domain.furrboard.delivery import batches, merge_queue, permission
from purrallel.domain.furrboard.effects import ledger
from purrallel.domain.furrboard.projection import to_goal_view
from purrallel.domain.furrboard.record import Context, Delivery, GoalRecord
from purrallel.domain.furrboard.state_machines import build_state_error, move_attempt, move_goal
from purrallel.forges import markdown
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.batches import BatchMember
from purrallel.models.goals.forge import parse_pull_number
from purrallel.models.ids import Commit
from purrallel.models.results.effects import (
    CommitStatus,
    EffectState,
    MoveRef,
    Proposal,
    PullRequest,
    PullText,
    Push,
)
from purrallel.models.states import AttemptState, GoalState, Step
from purrallel.support.text import to_one_line


def accept(record: GoalRecord, command: Accept, context: Context) -> None:
    leases.require_held(record, context, command.grant, Step.PROMOTE)
    require_candidate(record, context, record.goal.chosen, command.commit)
    if record.delivery:  # An earlier promoter accepted it, and stopped before it had finished.
        return

    batches.require_unchanged(record, context)
    _deliver(record, command, context)


def build_follower_rule(
    leader: GoalRecord, member: BatchMember
) -> Callable[[GoalRecord, Accept, Context], None]:
    """Return the rule that gives a waiting goal its commit in the batch, and accepts it."""
    proposal, validation = (
        leader.find_candidate(leader.goal.chosen),
        leader.find_review(leader.goal.chosen),
    )

    def accept_follower(record: GoalRecord, command: Accept, context: Context) -> None:
        original = record.find_candidate(member.attempt)
        if not (proposal and validation and original and member.base and member.evidence):
            raise Refused(Code.NOT_VALIDATED, f"{member.goal} has no evidence in this batch.")
        attempt = merge_queue.rebase(record, member.base, context)
        for state in (AttemptState.RUNNING, AttemptState.IN_REVIEW, AttemptState.VALIDATED):
            move_attempt(attempt, state, context.now, member.evidence.reason)
        attempt.started_at, record.goal.chosen = context.now, attempt.id

        ids = {"attempt": attempt.id, "goal": attempt.goal, "commit": command.commit}
        work_fields = {"work": member.work, "maker": original.maker}
        review_fields = {"evidence": member.evidence, "checkpoint": member.checkpoint}
        record.candidates.append(proposal.model_copy(update=ids | work_fields))
        record.reviews.append(validation.model_copy(update=ids | review_fields))
        _deliver(record, command, context)

    return accept_follower


def _deliver(record: GoalRecord, command: Accept, context: Context) -> None:
    goal, attempt = record.goal, record.get_attempt(record.goal.chosen)
    _require_permission(record, context)
    if goal.terms.merge and command.onto is None:
        raise Refused(Code.NO_TARGET, "To accept a merge, give the target's commit as `onto`.")
    move_attempt(attempt, AttemptState.ACCEPTED, context.now, attempt.reason)
    for other in record.attempts:
        if other.state is AttemptState.VALIDATED:
            reason = f"{attempt.id} won the race; this attempt's result was: {other.reason}"
            move_attempt(other, AttemptState.SUPERSEDED, context.now, reason)

    branch, is_new = _choose_branch(record, command.commit)
    record.deliveries = [
        Delivery(
            task=attempt.task,
            goal=attempt.goal,
            attempt=attempt.id,
            commit=command.commit,
            branch=branch,
            promoter=context.principal.account,
            accepted_at=context.now,
        )
    ]
    for proposal in _build_proposals(record, command, branch)[0 if is_new else 1 :]:
        ledger.propose(record, proposal, ledger.BOARD, context.now).delivers = attempt.id


def confirm(record: GoalRecord, command: ConfirmDelivery, context: Context) -> None:
    leases.require_held(record, context, command.grant, Step.PROMOTE).ended = True
    delivery = record.delivery
    if delivery is None or delivery.commit != command.commit:
        raise Refused(Code.WRONG_COMMIT, f"{command.commit[:12]} has not been accepted.")
    for effect in record.delivery_effects:
        if effect.state is not EffectState.DONE:
            raise Refused(Code.NOT_SEEN, f"{effect.id} is {effect.state}: {effect.proposal}.")

    delivery.confirmed_at, delivery.decision = context.now, command.decision
    reason = record.get_attempt(delivery.attempt).reason
    move_goal(record.goal, GoalState.DELIVERED, context.now, reason)


def revoke_acceptance(record: GoalRecord, now: datetime, reason: str) -> None:
    """Revoke a delivery that is known not to have reached its target. Its branch remains."""
    assert record.delivery is not None
    for effect in record.delivery_effects:
        ledger.close_unstarted(effect, reason, now)
        if effect.state is EffectState.ABSENT:
            effect.delivers = None
    attempt = record.get_attempt(record.delivery.attempt)
    move_attempt(attempt, AttemptState.VALIDATED, now, attempt.reason)
    record.delivery.withdrawn = True


def apply_policy(record: GoalRecord, command: ApplyPolicy, context: Context) -> None:
    leases.require_held(record, context, command.grant, Step.PROMOTE).ended = True
    if record.delivery is None:
        permission.apply(record, context)


def retry(record: GoalRecord, _command: RetryPromotion, context: Context) -> None:
    goal = record.goal
    if goal.state is not GoalState.BLOCKED:
        raise build_state_error(goal, "and not blocked.")
    move_goal(goal, GoalState.RUNNING, context.now)
    goal.obstacle = None
    for lease in record.leases:
        lease.faults = 0
    if goal.chosen and record.delivery is None:
        permission.apply(record, context)


def _require_permission(record: GoalRecord, context: Context) -> None:
    chosen = record.goal.chosen
    validation = record.find_review(chosen)
    if not (validation and validation.evidence and validation.passed):
        raise Refused(Code.NOT_VALIDATED, f"{chosen} has no passing evidence.")
    if validation.reviewer == context.principal.account:
        raise Refused(Code.OWN_CANDIDATE, f"{validation.reviewer} validated {chosen}.")

    record.goal.ruling = decision = permission.evaluate_policy(record, chosen, context.policy)
    if not permission.is_permitted(record, decision):
        raise Refused(
            Code.NOT_APPROVED, f"The policy does not let {chosen} through: {decision.why}."
        )


def _choose_branch(record: GoalRecord, commit: Commit) -> tuple[str, bool]:
    """Return the branch for `commit`, and whether it is new. An existing branch is never moved."""
    branches = record.branches
    if commit in branches:
        return branches[commit], False
    return record.goal.terms.get_branch_name(record.goal.id) + (
        f"-{len(branches) + 1}" if branches else ""
    ), True


def _build_proposals(record: GoalRecord, command: Accept, branch: str) -> list[Proposal]:
    spec, new = record.goal.terms, command.commit
    repo, base = spec.repo, spec.base.commit
    proposals: list[Proposal] = [MoveRef(repo=repo, branch=branch, base=base, old=None, new=new)]
    if spec.merge and spec.into:
        # A batch's leader moves the target straight to the last commit, which is the one that was
        # checked. The other goals' moves then find their commits there already.
        last = record.get_attempt(record.goal.chosen).last_of_batch or new
        proposals += [MoveRef(repo=repo, branch=spec.into, base=base, old=command.onto, new=last)]
    elif spec.forge:
        proposals += _build_forge_proposals(record, branch, new)
    return proposals


def _build_forge_proposals(record: GoalRecord, branch: str, commit: Commit) -> list[Proposal]:
    """A revision goes to the pull request that is open, and any other goal opens one."""
    goal, spec = to_goal_view(record), record.goal.terms
    assert spec.forge is not None
    assert spec.into is not None
    location, body = dict(spec.forge), markdown.render_pull_body(goal, spec)
    push = Push(repo=spec.repo, remote=spec.remote, branch=branch, commit=commit)
    status = CommitStatus(
        **location, commit=commit, description=markdown.format_commit_status(goal)
    )

    if pull := goal.revises and goal.revises.pull:
        number = parse_pull_number(pull.url)
        push = push.model_copy(update={"branch": pull.branch, "onto": pull.head, "pull": number})
        return [push, PullText(**location, number=number, body=body), status]

    title = to_one_line(goal.objective.partition("\n")[0], 120)
    opening = PullRequest(
        **location, head=branch, target=spec.into, title=title, body=body, draft=spec.draft
    )
    # A cluster makes its branch on the remote, so needs no push.
    return [opening, status] if spec.cluster else [push, opening, status]
