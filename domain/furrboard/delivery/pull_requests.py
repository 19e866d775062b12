"""What has become of a goal's pull request since it was opened."""

from purrallel.commands import RecordPullRequest
from purrallel.domain.furrboard.projection import to_goal_view
from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.domain.furrboard.state_machines import build_state_error


def record_state(record: GoalRecord, command: RecordPullRequest, _context: Context) -> None:
    goal = record.goal
    if to_goal_view(record).pull_request is None:
        raise build_state_error(goal, "and has no pull request.")
    if goal.pull_request_state != "merged":  # A closed one can be opened again, but not this.
        goal.pull_request_state, goal.pull_request_note = command.state, command.note
