"""Candidate selection after a pseudo-tested candidate."""

from datetime import UTC, datetime, timedelta

import pytest

from purrallel import commands
from purrallel.domain.ferpa.principals import Principal
from purrallel.domain.furrboard import rules
from purrallel.domain.furrboard.goals import lifecycle
from purrallel.domain.furrboard.record import Context
from purrallel.domain.store.board.dispatch import TABLE
from purrallel.models.results.evidence import Strength
from purrallel.models.states import GoalState, Role, Step
from tests.support import samples

GOAL = "goal-1234"
PROVED, UNTESTED = {"strength": Strength.PROVED}, {"strength": Strength.NO_REGRESSION}
PSEUDO_TESTED = UNTESTED | {"hollow": True}


def build_context(role):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    return Context(Principal("test", role.value, role), now, timedelta(seconds=20), ())


def run_attempts(tries, merge):
    resolved_spec = samples.make_spec(attempts=2, merge=merge, into="main")
    record = lifecycle.open_goal(GOAL, resolved_spec, build_context(Role.OWNER))

    def execute(command, role=Role.VALIDATOR):
        nonlocal record
        decision = rules.decide(TABLE[type(command)].rule, record, command, build_context(role))
        record = decision.record
        return decision.result

    grant = execute(commands.TakeLease(goal=GOAL, step=Step.BASELINE))
    execute(commands.RecordBaseline(grant=grant, baseline=samples.BASELINE))
    for number, fields in enumerate(tries, 1):
        about, work = {"goal": GOAL, "attempt": f"{GOAL}.{number}"}, samples.make_snapshot(number)
        grant = execute(commands.Assign(**about, nonce="n", host="h"), Role.PROPOSER)
        execute(commands.SubmitCandidate(grant=grant, work=work), Role.PROPOSER)
        grant = execute(commands.TakeLease(**about, step=Step.VALIDATE))
        evidence = samples.make_evidence(work.commit).model_copy(update=fields)
        execute(commands.RecordEvidence(grant=grant, evidence=evidence))
    return record.goal


@pytest.mark.parametrize(
    ("tries", "merge", "winner", "waits"),
    [
        ([PSEUDO_TESTED, PROVED], True, 2, False),
        ([PSEUDO_TESTED, PSEUDO_TESTED], True, 1, True),
        ([PSEUDO_TESTED, UNTESTED], True, 1, True),
        ([PSEUDO_TESTED, PSEUDO_TESTED], False, 1, False),
        ([UNTESTED], True, 1, False),
    ],
)
def test_a_pseudo_tested_change_is_tried_again_and_never_merged_unasked(
    tries, merge, winner, waits
):
    goal = run_attempts(tries, merge)

    assert goal.chosen == f"{GOAL}.{winner}"
    assert (goal.state is GoalState.AWAITING_APPROVAL) == waits
