"""An attempt that needs no agent: a rebase, a revert, or the joining of a team's work."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from purrallel.commands import FailAttempt, SubmitCandidate
from purrallel.models.goals.batches import BatchMember
from purrallel.models.goals.resolved_spec import Patch
from purrallel.models.ids import AttemptId
from purrallel.models.snapshots import Snapshot
from purrallel.models.views import AttemptView, GoalView, Grant
from purrallel.sandbox.commits import messages
from purrallel.sandbox.commits.committer import CommitError, Committer
from purrallel.sandbox.commits.filters import apply_clean_filters
from purrallel.sandbox.commits.finalization import finalize_draft
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.workspace.three_way_merge import Conflict, merge_patches_to_tree
from purrallel.support.text import truncate


def apply_patches(
    env: GoalEnvironment,
    committer: Committer,
    grant: Grant,
    goal: GoalView,
    attempt: AttemptView,
) -> SubmitCandidate | FailAttempt:
    undo, joins = attempt.carries[0].undo, attempt.carries[0].joins
    subject = "its revert" if undo else "the change"
    try:
        work = _commit_patches(env, committer, attempt.carries, attempt.id)
    except CommitError as error:
        return build_commit_failure(grant, error)
    except Conflict as conflict:
        description = "the tasks conflict" if joins else f"{subject} conflicts with {goal.into}"
        return FailAttempt(grant=grant, reason=f"{description} in {conflict}")

    if work is None:
        reason = f"{goal.into} {'does not have the' if undo else 'already has the whole'} change"
        reason = "together they change nothing" if joins else reason
        return FailAttempt(grant=grant, reason=reason, final=True)
    sources = [patch.work for patch in attempt.carries]
    makers = [other.maker for other in goal.attempts if other.candidate in sources]
    return SubmitCandidate(grant=grant, work=work, maker=makers[0] if len(makers) == 1 else None)


def build_commit_failure(grant: Grant, error: CommitError) -> FailAttempt:
    """Fail an attempt whose work is finished, but could not be committed."""
    return FailAttempt(
        grant=grant,
        reason=error.reason,
        output=error.output,
        salvage=error.saved_work and error.saved_work.model_copy(update={"is_finished": True}),
        final=error.final,
    )


def build_batch(
    env: GoalEnvironment,
    leader: BatchMember,
    waiting: Sequence[tuple[BatchMember, GoalView, Committer]],
) -> tuple[BatchMember, ...]:
    """Apply each waiting change on top of the previous ones, and omit any that conflicts."""
    members = [leader]
    for member, goal, committer in waiting:
        below, original = members[-1].work, goal.get_attempt(member.attempt)
        if not (below and original and original.candidate):
            continue
        layer = env.repository.store_bundle(below.commit)
        base = env.terms.base.model_copy(update={"commit": below.commit, "layer": layer})
        patches = [Patch(base=committer.terms.base, work=original.candidate)]
        moved = replace(committer, repository=env.repository.with_base(base))
        with contextlib.suppress(Conflict, CommitError):
            if work := _commit_patches(env, moved, patches, member.becomes):
                members.append(member.model_copy(update={"base": base, "work": work}))
    return tuple(members) if members[1:] else ()


def _commit_patches(
    env: GoalEnvironment, committer: Committer, patches: Sequence[Patch], attempt: AttemptId
) -> Snapshot | None:
    """As in git, a rebase or a revert runs no hooks. A join does, and so does a draft."""
    repository, commits = committer.repository, committer.terms.commits
    first, base = patches[0], repository.base.commit
    if not (first.joins or first.undo) and first.work.base == base:
        repository.receive(first.work)
        return finalize_draft(env, committer, first.work, attempt)

    tree = merge_patches_to_tree(repository, patches)
    if tree == repository.git.run_text("rev-parse", f"{base}^{{tree}}"):
        return None
    if not first.undo:  # The new base may have put one of the files under a filter.
        tree, refusals = apply_clean_filters(
            committer, base, tree, [patch.work.commit for patch in patches]
        )
        if refusals:
            raise CommitError(f"the change cannot be committed: {refusals[0]}")

    works = [patch.work for patch in patches if not patch.undo]
    is_draft = bool(commits.hooks_folder) and (first.joins or any(work.is_draft for work in works))
    updates = {"is_draft": is_draft, "agent_summary": _join_summaries(works)}
    large_files = {name for work in works for name in work.large_files}

    def with_message(text: str) -> Snapshot:
        message = messages.with_trailers(text, attempt)
        commit = committer.commit(tree, base, message, sign=commits.is_signed and not is_draft)
        work = repository.store_snapshot(commit, large_files).model_copy(update=updates)
        return finalize_draft(env, committer, work, attempt)

    *preferred, last = _list_messages(committer, patches)
    for text in preferred:
        with contextlib.suppress(CommitError):
            return with_message(text)
    return with_message(last)


def _list_messages(committer: Committer, patches: Sequence[Patch]) -> list[str]:
    """Return the messages to try. If a hook refuses a team's objective, its agents' own may do."""
    spec, first = committer.terms, patches[0]
    git = committer.repository.git
    own = "\n\n".join(
        messages.read_commit_messages(git, e.work.base, e.work.commit) for e in patches
    )
    if first.undo:
        subject = own.partition("\n")[0]
        return [f'Revert "{subject}"\n\nThis reverts commit {first.work.commit}.']
    if spec.message and (first.joins or first.work.is_draft):
        return [committer.clean_message(spec.message)]
    return [messages.from_prose(spec.objective), own] if first.joins else [own]


def _join_summaries(works: Sequence[Snapshot]) -> str:
    return truncate("\n\n".join(work.agent_summary for work in works if work.agent_summary), 8000)
