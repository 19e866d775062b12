"""Turning a draft into the commit that is validated, by running hooks and signing."""

from purrallel.models.ids import AttemptId
from purrallel.models.snapshots import Snapshot
from purrallel.sandbox.commits import messages
from purrallel.sandbox.commits.committer import CommitError, Committer
from purrallel.sandbox.commits.hooks import run_hooks
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.workspace.stamps import InvalidTreeError


def finalize_draft(
    env: GoalEnvironment, committer: Committer, draft: Snapshot, attempt: AttemptId
) -> Snapshot:
    """Return the finished commit, or raise `NotCommitted` with the draft."""
    if not draft.is_draft:
        return draft
    spec, repository = committer.terms, committer.repository
    git = repository.git
    tree, parent = git.run_text("rev-parse", f"{draft.commit}^{{tree}}", f"{draft.commit}^").split()
    user_message = spec.message and committer.clean_message(
        spec.message
    )  # A retry may have brought a new one.
    text = user_message or messages.read_commit_messages(git, parent, draft.commit)
    message = messages.with_trailers(text, attempt)

    # A tester's tests are meant to fail, a finding is not code, and a task's commit is squashed.
    has_hooks = spec.commits.hooks_folder and not (spec.awaits_tests or spec.investigation)
    is_signed = spec.commits.is_signed and not (spec.awaits_tests or spec.part)
    try:
        if has_hooks:
            tree, message = run_hooks(env, committer, tree, parent, message)
        message = messages.with_trailers(message, attempt)
        commit = committer.commit(tree, parent, message, sign=is_signed)
    except CommitError as commit_error:
        commit_error.saved_work = draft
        raise
    except InvalidTreeError as error:
        raise CommitError(f"what the commit hooks left cannot be kept: {error}", draft) from None
    work = repository.store_snapshot(commit, draft.large_files, draft.litter)
    return work.model_copy(
        update={"agent_summary": draft.agent_summary, "omissions": draft.omissions}
    )
