"""Opening, revising, following up and cancelling goals."""

from purrallel.commands import AnswerAboutFailures, CancelAttempt, CancelGoal, FollowUp, ReviseGoal
from purrallel.domain.furrboard.delivery import acceptance, permission
from purrallel.domain.furrboard.goals import termination
from purrallel.domain.furrboard.projection import to_goal_view
from purrallel.domain.furrboard.record import Context, Goal, GoalRecord
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES, build_state_error, format_state
from purrallel.domain.furrboard.teams import plans, task_graph, tests_first
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import (
    OpenPull,
    Origin,
    Patch,
    PresentedChange,
    ResolvedSpec,
    Revision,
)
from purrallel.models.goals.spec import TESTS_FIRST
from purrallel.models.ids import GoalId, derive_project_id
from purrallel.models.results.effects import EffectState
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import AttemptState, GoalState, TaskKind, TaskState
from purrallel.models.views import FollowUpRef
from purrallel.support.text import truncate

_NO_TEAM = {"tasks": (), "chief": None}
"""A revision or a merge of a team's goal starts from its work, and has no team of its own."""
_NO_TESTER = {key: ResolvedSpec.model_fields[key].default for key in (*TESTS_FIRST, "tests")}


def open_goal(
    name: GoalId,
    spec: ResolvedSpec,
    context: Context,
    revises: Revision | None = None,
    work: Patch | None = None,
) -> GoalRecord:
    """With `work`, the goal's first attempt puts that in review, and runs no agent."""
    engagement = context.principal.engagement
    goal = Goal(
        id=name,
        engagement=engagement,
        project=derive_project_id(spec.checkout),
        terms=spec,
        revises=revises,
        submitted_by=context.principal.account,
        created_at=context.now,
    )
    record = GoalRecord(goal=goal)
    whole = record.add_task(TaskKind.WHOLE, "main")
    whole.agents = tuple(range(len(spec.primary_agents)))
    if spec.chief:
        plans.set_mandate(record, spec.chief, context)
    if spec.tasks:
        task_graph.add_parts(record, spec.tasks, [agent.label for agent in spec.primary_agents])
    elif spec.chief:
        task_graph.add_plan_task(record)
    elif spec.awaits_tests:
        tests_first.add_tester_task(record)
    else:
        whole.state = TaskState.OPEN
        if work:
            record.enqueue(whole, 0, context.now, (work,))
    return record


def revise(record: GoalRecord, command: ReviseGoal, name: GoalId, context: Context) -> GoalRecord:
    """Open the goal that continues from `record`'s work."""
    goal = record.goal
    if goal.state is GoalState.RUNNING:
        raise Refused(Code.WRONG_STATE, f"{goal.id} is still running. Wait for it, or cancel it.")

    if goal.terms.is_question:
        raise Refused(Code.WRONG_STATE, f"{goal.id} is a question. Use `purrallel ask` again.")
    if goal.undoes:
        raise Refused(
            Code.WRONG_STATE, f"{goal.id} is a rollback. Use `purrallel run` for new work."
        )

    _revoke_if_blocked(record, context)
    revision = (
        _build_pull_revision(record, command)
        if command.pull
        else _build_work_revision(record, command)
    )
    if not goal.state.ended and not record.delivery:
        termination.abort_goal(record, GoalState.CANCELLED, context.now, f"revised as {name}")
    goal.revised_as = name

    spec = _build_revised_spec(goal, command, has_work=revision.work is not None)
    if revision.parent and spec.message == goal.terms.message:  # That was the earlier commit's.
        spec = spec.model_copy(update={"message": None})
    presented = _get_presented_work(record)
    if command.comment:
        if presented and not command.merge:  # Nobody has read the revision: it needs its own merge.
            spec = spec.model_copy(update={"merge": False})
        return open_goal(name, spec, context, revision)

    base = spec.base if revision.pull else goal.terms.base
    patch = None
    if revision.work is None:
        patches = (item for attempt in reversed(record.attempts) for item in attempt.carries)
        patch = next((item for item in patches if not item.joins), None)
    elif not spec.runs_agents or _is_submitted(record, command, revision.work):
        patch = Patch(base=base, work=revision.work)
    else:
        revision = revision.model_copy(update={"partial_work": revision.work})
    is_pushed = patch and revision.pull and patch.work.commit == revision.pull.head
    if revision.conflicts or (is_pushed and not record.delivery):  # There is nothing to judge yet.
        patch = None
    if patch and spec.message not in (None, goal.terms.message):  # It must be committed again.
        patch = patch.model_copy(update={"work": patch.work.model_copy(update={"is_draft": True})})
    if spec.base.commit != base.commit:
        revision = revision.model_copy(update={"work": None, "parent": None, "conflicts": ()})
    opened = open_goal(name, spec, context, revision, patch)
    # A retry asks for nothing new, so an agent's new change waits for a person.
    if presented and (goal.handed or spec.merge):
        is_own_work = command.work and not spec.runs_agents
        if patch and (is_own_work or not permission.has_unread_changes(record)):
            presented = patch.work
        opened.goal.handed = PresentedChange(work=presented, attempts=0)
    return opened


def _get_presented_work(record: GoalRecord) -> Snapshot | None:
    """Return the change that this goal presented to a person, or that a person submitted."""
    goal = record.goal
    if goal.handed:
        return goal.handed.work
    if record.delivery and (candidate := record.find_candidate(record.delivery.attempt)):
        return candidate.work
    own_work = (patch.work for attempt in record.attempts for patch in attempt.carries)
    return None if goal.terms.runs_agents else next(own_work, None)


def _is_submitted(record: GoalRecord, command: ReviseGoal, work: Snapshot) -> bool:
    """Return whether an agent or a person submitted `work` as the goal's finished change."""
    view = to_goal_view(record)
    if view.is_submitted(work):
        return True
    if command.work is None or any(attempt.work == work for attempt in view.attempts):
        return False
    # On a pull request, `work` may be the goal's own, rebased onto the head. Else it is a person's.
    own_work = view.result.work if view.result else None
    return not command.pull or (own_work is not None and view.is_submitted(own_work))


def _build_work_revision(record: GoalRecord, command: ReviseGoal) -> Revision:
    goal = record.goal
    result, earlier = to_goal_view(record).result, goal.revises
    work = command.work or (result.work if result else None)
    if work and work.base != goal.terms.base.commit:  # It could not be rebased onto this base.
        work = None
    # New work goes on top of a commit that was delivered, or that a person made.
    is_preserved = record.delivery or (command.work and command.comment)
    return Revision(
        goal=goal.id,
        comments=_collect_comments(goal, command),
        work=work or (earlier.work if earlier else None),
        parent=work.commit if work and is_preserved else (earlier.parent if earlier else None),
        conflicts=earlier.conflicts if earlier and not (command.work or goal.chosen) else (),
    )


def _build_pull_revision(record: GoalRecord, command: ReviseGoal) -> Revision:
    """The branch comes from the record, so that no caller can have another one pushed to."""
    goal, view, spec = record.goal, to_goal_view(record), command.terms
    earlier = goal.revises.pull if goal.revises else None
    branch = earlier.branch if earlier else view.branch
    if not (view.pull_request and branch and command.pull):
        raise Refused(Code.WRONG_STATE, f"{goal.id} has no pull request to push to.")
    if not spec or (spec.forge, spec.remote) != (goal.terms.forge, goal.terms.remote):
        raise Refused(Code.FORBIDDEN, "A pull request's revision keeps its forge and its remote.")
    if not command.work or command.work.base != spec.base.commit:
        raise Refused(Code.WRONG_COMMIT, "A pull request's revision needs work on its new base.")

    summary = [truncate(view.agent_summary, 3000)] if view.agent_summary and record.delivery else []
    summaries = (*(earlier.accounts if earlier else ()), *summary)
    return Revision(
        goal=goal.id,
        comments=_collect_comments(goal, command),
        work=command.work,
        parent=command.pull.parent,
        conflicts=command.pull.conflicts,
        pull=OpenPull(
            url=view.pull_request,
            branch=branch,
            head=command.pull.head,
            accounts=(*summaries[:1], *summaries[1:][-3:]),
        ),
    )


def _collect_comments(goal: Goal, command: ReviseGoal) -> tuple[str, ...]:
    earlier = goal.revises.comments[-9:] if goal.revises else ()
    return (*earlier, *filter(None, [command.comment]))


def _build_revised_spec(goal: Goal, command: ReviseGoal, *, has_work: bool) -> ResolvedSpec:
    # Whoever revises a goal pays for it, so the new one has their keys.
    keys = {"keyring": command.keyring, "providers": command.providers}
    spec = command.terms or goal.terms.model_copy(update=keys)
    if (spec.checkout, spec.investigation) != (goal.terms.checkout, goal.terms.investigation):
        raise Refused(Code.FORBIDDEN, f"A revision stays in the project and scope of {goal.id}.")
    changes: dict[str, object] = {"batch": None, "asks_first": False}
    changes["closes"] = goal.terms.closes
    if has_work or command.comment:
        changes |= _NO_TEAM
    if spec.tests:
        changes["tests"] = spec.tests.model_copy(update={"disputes": (), "revised": True})
    return spec.model_copy(update=changes)


def record_known_failures(
    record: GoalRecord, command: AnswerAboutFailures, _context: Context
) -> None:
    goal = record.goal
    if not goal.awaits_answer:
        raise build_state_error(
            goal, "and is no longer waiting for an answer. Use `purrallel retry`."
        )
    known = (*goal.terms.known_failing, *command.known_failing)
    goal.terms = goal.terms.model_copy(update={"known_failing": known, "asks_first": False})


def open_follow_up(
    record: GoalRecord, command: FollowUp, name: GoalId, context: Context
) -> GoalRecord:
    """Open the goal that merges or reverts what `record` delivered. It starts with no agent."""
    goal = record.goal
    candidate, evidence = record.find_candidate(goal.chosen), record.find_evidence(goal.chosen)
    if goal.state is not GoalState.DELIVERED or candidate is None or evidence is None:
        raise Refused(
            Code.WRONG_STATE, f"{goal.id} is {format_state(goal.state)}, and not delivered."
        )
    if goal.expired_at:
        raise Refused(
            Code.EXPIRED,
            f"The artifacts of {goal.id} expired on {goal.expired_at:%Y-%m-%d}. "
            "Merge or revert its commit with git.",
        )
    if command.after != (goal.sequels[-1].goal if goal.sequels else None):
        raise Refused(
            Code.CONFLICT,
            f"Another follow-up goal of {goal.id} was submitted concurrently. "
            f"Run `purrallel show {goal.id}` to see it.",
        )

    by_pr = command.undo and goal.terms.pr
    changes = {name: getattr(command, name) for name in ("into", "base", "keyring", "providers")}
    changes |= {"merge": not by_pr, "pr": by_pr, "github": goal.terms.forge if by_pr else None}
    changes |= {"fresh": command.fresh, "asks_first": False, "closes": None}
    if command.undo:
        changes |= {"objective": f"Roll back: {goal.terms.objective[:60_000]}"}
        changes |= {"review": None, "review_cmd": None} | _NO_TESTER
    spec = (goal.terms.visible if command.undo else goal.terms).model_copy(
        update=changes | _NO_TEAM
    )

    opened = open_goal(name, spec, context)
    patch = Patch(base=goal.terms.base, work=candidate.work, undo=command.undo)
    if not command.undo:
        patch = command.work or patch
        opened.goal.handed = PresentedChange(work=patch.work, attempts=0)
    added = goal.terms.tests.passing if goal.terms.tests else ()
    opened.goal.origin = Origin(
        goal=goal.id, carry=patch, results=evidence.results, testers_tests=added
    )
    opened.goal.approval = None if command.undo else goal.approval
    opened.enqueue(opened.whole, record.get_attempt(goal.chosen).lane, context.now, (patch,))
    goal.sequels += (FollowUpRef(goal=name, undo=command.undo),)
    return opened


def _revoke_if_blocked(record: GoalRecord, context: Context) -> None:
    parts = [effect.state for effect in record.delivery_effects if not effect.proposal.optional]
    settled = parts and EffectState.UNKNOWN not in parts and parts[-1] is not EffectState.DONE
    if record.goal.state is GoalState.BLOCKED and settled:
        acceptance.revoke_acceptance(record, context.now, f"{context.principal.account} gave it up")


def cancel(record: GoalRecord, _command: CancelGoal, context: Context) -> None:
    _revoke_if_blocked(record, context)
    if record.delivery:
        raise Refused(
            Code.TOO_LATE,
            f"{record.goal.id} was already accepted, so it is too late to cancel: "
            f"{record.goal.terms.rollback_plan}.",
        )
    if record.goal.state is not GoalState.CANCELLED:
        reason = f"cancelled by {context.principal.account}"
        termination.abort_goal(record, GoalState.CANCELLED, context.now, reason)


def cancel_attempt(record: GoalRecord, command: CancelAttempt, context: Context) -> None:
    attempt = record.get_attempt(command.attempt)
    if attempt.state in ACTIVE_STATES:
        reason = f"it was cancelled by {context.principal.account}"
        termination.stop_attempt(record, attempt, AttemptState.CANCELLED, context.now, reason)
