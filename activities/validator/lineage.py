"""The earlier attempts of a goal whose code a candidate contains."""

from collections.abc import Iterator

from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.results.evidence import Diagnostic
from purrallel.models.views import AttemptView, GoalView


def iter_source_errors(
    spec: ResolvedSpec, goal: GoalView, attempt: AttemptView
) -> Iterator[Diagnostic]:
    """Yield the errors of the work that `attempt` rebases, and of its team's tasks and tester."""
    patches = [*attempt.carries, *([spec.tests.carry] if spec.tests else [])]
    if attempt.task is None:
        patches += goal.collect_patches([task.id for task in goal.tasks])
    commits = {patch.work.commit for patch in patches}
    for earlier in goal.attempts:
        if earlier.validation and earlier.validation.commit in commits:
            yield from earlier.validation.errors
