"""The summary of a goal that a person decides on, in a terminal, the console or a pull request."""

from collections.abc import Iterator, Mapping, Sequence

from purrallel.models.policy_decisions import Answer
from purrallel.models.results.effects import EffectState, EffectView, FactKind
from purrallel.models.results.evidence import Evidence, Prover, Strength, TestCounts, Verdict
from purrallel.models.results.investigations import Conclusion
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import AttemptState, DeliveryMode, GoalState, TaskKind, TaskState
from purrallel.models.views import AttemptView, GoalView, TaskStatus
from purrallel.support.text import format_code_fence, format_count, format_list, to_one_line

HEADLINES = {
    GoalState.RUNNING: "Running",
    GoalState.AWAITING_APPROVAL: "Awaiting your approval",
    GoalState.BLOCKED: "Blocked",
    GoalState.DELIVERED: "Delivered",
    GoalState.ANSWERED: "Answered",
    GoalState.FAILED: "Not achieved",
    GoalState.CANCELLED: "Cancelled",
}
_PROVER_LABELS = {
    Prover.BASE: "the project's own tests",
    Prover.HIDDEN: "the hidden checks",
    Prover.TESTER: "tests that another agent wrote first",
    Prover.AUTHOR: "its author's own new tests",
}
UNVERIFIED_NOTE = "the agent's own word, which is not evidence and was not checked"
APPROVAL_PROMPT = "Approve it if that was intended."
_REVIEW_OPTIONS = "--tests-first, --hidden-check or --review"
_MAX_LISTED_FILES, _MAX_NOTE_LENGTH = 12, 160


def summarize_goal(goal: GoalView) -> dict[str, list[str]]:
    """Return lines of plain text by heading. Most headings appear once a candidate is chosen."""
    parts = {"Verdict": lines} if (lines := _format_goal_verdict(goal)) else {}
    parts["Objective"] = [to_one_line(goal.objective, 300)]
    if tasks := list(_format_tasks(goal)):
        parts["Tasks"] = tasks
    chosen = goal.get_attempt(goal.chosen)
    if goal.commit and chosen and chosen.candidate and chosen.validation:
        parts["Changed"] = format_changes(chosen.candidate)
        if omissions := _list_omissions(chosen):
            parts["Left out"] = omissions
        parts["Evidence"] = _format_evidence(chosen.validation)
        parts["Effects"] = _format_effects(goal)
        parts["Risk"] = list(_format_risk(goal, chosen.validation))
        parts["Rollback"] = [_format_rollback_plan(goal)]
    elif (attempt := goal.result) and (omissions := _list_omissions(attempt)):
        parts["Left out"] = omissions
    if goal.tests and goal.tests.disputes:
        disputes = goal.tests.disputes
        parts["Disputed"] = [
            f"{to_one_line(e.test, 200)}: {to_one_line(e.reason, 2000)}" for e in disputes
        ]
    return parts


def summarize_delivery(goal: GoalView) -> dict[str, list[str]]:
    """Return the short form of `summarize_goal`, for a goal that is delivered."""
    parts, chosen = summarize_goal(goal), goal.get_attempt(goal.chosen)
    for heading in ("Objective", "Changed", "Evidence", "Effects", "Risk", "Rollback"):
        parts.pop(heading, None)
    if chosen and chosen.candidate and (evidence := chosen.validation):
        if not (evidence.reproduced or is_rollback(goal)):
            reason = format_reason(goal, chosen)
            parts = summarize_validation(chosen.candidate, evidence, reason) | parts
            parts.pop("Verdict", None)
        parts["Effects"] = _format_effects(goal, include_done=False)
    return parts


def summarize_validation(
    work: Snapshot, evidence: Evidence, reason: str, judges: str = _REVIEW_OPTIONS
) -> dict[str, list[str]]:
    """Return the short form of a passing validation. `judges` are the options to suggest if only
    the change's own tests prove it."""
    reason = reason.replace(f" {APPROVAL_PROMPT}", "")
    proof = _format_proof(evidence)
    if evidence.prover is Prover.AUTHOR and not (evidence.hidden or evidence.review):
        proof = f"Proved only by its own new tests; {judges} adds an independent check."
    elif evidence.prover:
        proof = f"Proved by {_PROVER_LABELS[evidence.prover]}."
    notes = [
        to_one_line(note, _MAX_NOTE_LENGTH)
        for note in evidence.notes
        if not (evidence.hollow and note.split(": ", 1)[-1].rstrip(".") in reason)
    ]
    if evidence.reused:
        notes.append(f"{format_count(len(evidence.reused), 'run')} reused from the result cache.")
    return {
        "Changed": [format_diffstat(work)],
        "Tests": [to_one_line(reason, 1000)],
        "Evidence": [proof, *_format_errors(evidence), *notes, *_format_review(evidence)],
    }


def format_code_block(parts: Mapping[str, Sequence[str]]) -> str:
    lines = (
        f"{'' if at else heading:<11}{to_one_line(line, 500) if len(line) > 500 else line}"
        for heading, part in parts.items()
        for at, line in enumerate(part[:20])
    )
    return format_code_fence("\n".join(lines))


def format_changes(work: Snapshot) -> list[str]:
    listed = [
        (to_one_line(change.path, 100), change) for change in work.changes[:_MAX_LISTED_FILES]
    ]
    width = max((len(path) for path, _ in listed), default=0)
    lines = [
        f"{path:<{width}}  "
        f"{'binary' if change.added is None else f'+{change.added} -{change.removed}'}"
        for path, change in listed
    ]
    rest = work.files - len(listed)
    return [*lines, f"and {format_count(rest, 'more file')}"] if rest else lines


def format_test_counts(test_counts: TestCounts) -> str:
    counts = {
        "passed": test_counts.passed,
        "failed": test_counts.failed,
        "skipped": test_counts.skipped,
    }
    result = ", ".join(f"{number:,} {word}" for word, number in counts.items() if number)
    if not test_counts.per_test:
        result = f"exit {test_counts.exit_code}"
    return f"{to_one_line(test_counts.check, 100)}: {result or 'no tests'}"


def format_effect_state(effect: EffectView) -> str:
    """An effect's state, in words."""
    asks = (
        effect.ruling
        and effect.ruling.answer is Answer.ASK
        and not effect.find_last(FactKind.APPROVAL)
    )
    if effect.state is EffectState.PROPOSED:
        return "awaits approval" if asks else "not dispatched"
    return "under way" if effect.due and effect.state is EffectState.UNKNOWN else effect.state


def is_rollback(goal: GoalView) -> bool:
    return goal.origin is not None and goal.origin.carry.undo


def get_conclusion(goal: GoalView) -> Conclusion | None:
    """What an investigation has shown. Only a delivered finding confirms or refutes."""
    chosen = goal.get_attempt(goal.chosen) if goal.state is GoalState.DELIVERED else None
    seen = chosen.validation.reproduced if chosen and chosen.validation else None
    return seen.conclusion if seen else None


def format_reason(goal: GoalView, attempt: AttemptView | None = None) -> str:
    """Why a goal, or one of its attempts, is in its state. It asks for no decision already made."""
    reason = (attempt or goal).reason or ""
    if goal.state is GoalState.AWAITING_APPROVAL:
        return reason
    is_delivered = attempt.id == goal.chosen if attempt else goal.state is GoalState.DELIVERED
    decided = reason.replace(f" {APPROVAL_PROMPT}", "")
    if is_delivered and goal.approval:
        return f"approved by {goal.approval.by}: {decided}"
    return decided


def format_task_state(goal: GoalView, task: TaskStatus) -> str:
    """A task's state in words. For an open task, that is what its attempts are doing."""
    if task.state is not TaskState.OPEN:
        return task.state.replace("_", " ")
    attempts = (attempt for attempt in goal.attempts if attempt.task == task.id)
    return (
        "running"
        if any(attempt.state is AttemptState.RUNNING for attempt in attempts)
        else "queued"
    )


def _format_goal_verdict(goal: GoalView) -> list[str]:
    """Say what changed, why to believe it, and what nobody checked."""
    attempt = goal.get_attempt(goal.chosen) if goal.commit else goal.to_approve
    if not (attempt and attempt.candidate and attempt.validation):
        return []
    evidence, what = attempt.validation, format_diffstat(attempt.candidate)
    if seen := evidence.reproduced:
        runs = format_count(seen.runs, "run")
        return [f"The hypothesis is {seen.conclusion}: the validator reproduced that in {runs}."]
    if evidence.written:
        return [
            f"No code is written yet. The tester's tests change {what}.",
            f"They fail on the base, and break nothing: {format_list(evidence.written.failing)}.",
            "Not checked: that they test what you meant. Read them, and approve or reject them.",
        ]
    if is_rollback(goal):
        return [f"It reverts {what}.", "Only tests that the goal had fixed or added are lost."]
    is_approved = goal.approval is not None
    lines = [
        f"It changes {what}.",
        _format_proof(evidence),
        f"Not checked: {_format_unchecked(evidence, is_approved)}.",
    ]
    if evidence.verdict is Verdict.CHANGED_EXPECTATIONS:
        status = "and that was approved" if is_approved else "so that needs review"
        lines.insert(2, f"The tests may no longer mean what they did, {status}.")
    return lines + _format_errors(evidence)


def _format_errors(evidence: Evidence) -> list[str]:
    lines = []
    if evidence.footprint and (secrets := evidence.footprint.secrets):
        hint = "If it is a test key, add its path to allow_secrets in purrallel.toml."
        lines.append(f"It seems to add a secret: {format_list(secrets, 20)}. {hint}")
    return lines + [f"Error: {error.message} [{error.code}]" for error in evidence.errors]


def format_diffstat(work: Snapshot) -> str:
    names = ", ".join(to_one_line(change.path, 100) for change in work.changes)
    if work.files > len(work.changes):
        return format_count(work.files, "file")
    added = sum(change.added or 0 for change in work.changes)
    removed = sum(change.removed or 0 for change in work.changes)
    return f"{names if work.files <= 3 else format_count(work.files, 'file')} (+{added} -{removed})"


def _format_proof(evidence: Evidence) -> str:
    if evidence.hollow:
        return "Not proved: the change is pseudo-tested. Its new tests pass whatever its code does."
    if evidence.strength is not Strength.PROVED:
        return "Not proved: no test goes from failing to passing."
    whose = _PROVER_LABELS[evidence.prover] if evidence.prover else "tests"
    return f"Proved: {whose} failed before the change and pass with it."


def _format_unchecked(evidence: Evidence, is_approved: bool) -> str:
    reviewed = (evidence.review and evidence.review.approved) or is_approved
    if evidence.strength is not Strength.PROVED:
        return "that it meets the objective"
    if reviewed:
        return "what those tests leave out, except by its review"
    if evidence.prover is Prover.AUTHOR and not evidence.hidden:
        return f"that it meets the objective. Only its author says so; {_REVIEW_OPTIONS} checks it"
    return "what those tests leave out. Nobody has read the change"


def _list_omissions(attempt: AttemptView) -> list[str]:
    """Return a line for each kind of change in the agent's workspace that its commit lacks."""
    patches = (patch.work for patch in attempt.carries if not patch.undo)
    snapshots = [work for work in (attempt.work, *patches) if work]
    lines = list(dict.fromkeys(line for work in snapshots for line in work.omissions))
    temporary_files = [path for work in snapshots for path in work.litter]
    return (
        [*lines, f"temporary files: {format_list(temporary_files, 20)}"]
        if temporary_files
        else lines
    )


def _format_tasks(goal: GoalView) -> Iterator[str]:
    """Yield a line for each task, and the full text and checks of a plan that awaits approval."""
    parts = [part for part in goal.tasks if part.kind is TaskKind.PART]
    width = max((len(part.name) for part in parts), default=0)
    for task in parts:
        if task.state is TaskState.ABANDONED and not (task.reason or goal.state.ended):
            continue
        in_full = task.plan is not None and task.plan == goal.plan_to_approve
        needs = [part.name for part in parts if part.id in task.needs]
        after = f" (after {format_list(needs, 8)})" if needs else ""
        objective = to_one_line(task.objective, 2000 if in_full else 70)
        yield f"{task.name:<{width}}  {format_task_state(goal, task):<9}  {objective}{after}"
        for check in task.checks if in_full else ():
            yield f"{'':<{width + 13}}check: {to_one_line(check, 500)}"


def _format_evidence(evidence: Evidence) -> list[str]:
    if evidence.reproduced:
        seen = (
            f"{exchange.request}: {exchange.status}" for exchange in evidence.reproduced.sightings
        )
        strength = f"{evidence.reproduced.conclusion}: the validator saw {format_list(list(seen))}"
    elif evidence.strength is Strength.PROVED:
        strength = f"proved: {format_list(evidence.mended)} went from failing to passing"
        strength += f" (by {evidence.prover})" if evidence.prover else ""
    elif evidence.hollow:
        strength = "no regression only: the new tests prove nothing"
    else:
        strength = "no regression only: nothing went from failing to passing"
    lines = [strength, *map(format_test_counts, evidence.checks), *evidence.notes]
    lines += [
        f"{run.used_as} of `{to_one_line(run.check, 60)}`: {run.source}" for run in evidence.reused
    ]
    return lines + _format_review(evidence)


def _format_review(evidence: Evidence) -> list[str]:
    if not ((review := evidence.review) and review.approved):
        return []
    return [f"{to_one_line(review.agent, 40)} approved it: {to_one_line(review.reason, 300)}"]


def _format_effects(goal: GoalView, *, include_done: bool = True) -> list[str]:
    # An optional effect that failed is no longer part of the delivery, but is worth knowing of.
    failed = [e for e in goal.effects if e.proposal.optional and e.state is not EffectState.DONE]
    own = [e for e in goal.effects if e.ruling or e.delivers == goal.chosen or e in failed]
    listed = [effect for effect in own if include_done or effect.state is not EffectState.DONE]
    lines = [f"{effect.proposal}: {format_effect_state(effect)}" for effect in listed]
    if include_done and not any(effect.delivers for effect in own):
        then = {
            DeliveryMode.BRANCH: "",
            DeliveryMode.MERGE: f", and merge it into {goal.into}",
            DeliveryMode.PULL_REQUEST: ", and push it to its pull request"
            if goal.pull_request
            else f", push it, and open a pull request for {goal.into}",
        }
        lines.append(f"to come: create a branch at {str(goal.commit)[:7]}{then[goal.way]}")
    return lines


def _format_risk(goal: GoalView, evidence: Evidence) -> Iterator[str]:
    if goal.ruling:
        yield f"{goal.ruling.risk}: {goal.ruling.why}"
    if goal.way is not DeliveryMode.BRANCH:
        yield from format_footprint(evidence)
    if goal.approval and goal.state is not GoalState.AWAITING_APPROVAL:
        same = "" if goal.approval.commit == goal.commit else ", which has the same patch"
        yield f"{goal.approval.by} approved {goal.approval.commit[:7]}{same}"


def format_footprint(evidence: Evidence) -> list[str]:
    """Return a line for each kind of file or test that the default policy holds for review."""
    if not (footprint := evidence.footprint):
        return []
    kinds = {"CI": footprint.ci, "migrations": footprint.migrations, "policy": footprint.policy}
    kinds["tests that no longer run"] = footprint.dropped
    return [f"{kind}: {format_list(names)}" for kind, names in kinds.items() if names]


def _format_rollback_plan(goal: GoalView) -> str:
    return {
        DeliveryMode.BRANCH: "delete the branch; nothing else is changed",
        DeliveryMode.MERGE: format_rollback_command(goal),
        DeliveryMode.PULL_REQUEST: "close the pull request, and delete its branch",
    }[goal.way]


def format_rollback_command(goal: GoalView) -> str:
    chosen = goal.get_attempt(goal.chosen)
    footprint = chosen.validation.footprint if chosen and chosen.validation else None
    revert = "applies" if footprint and footprint.revertible else "fails"
    return f"purrallel rollback {goal.goal}; its revert {revert}"
