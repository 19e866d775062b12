"""Which writes to a forge Furrboard proposes, in what order, and with what text."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from purrallel import Refused, commands
from purrallel.domain.ferpa.principals import Principal
from purrallel.domain.furrboard import rules
from purrallel.domain.furrboard.goals import lifecycle
from purrallel.domain.furrboard.record import Context
from purrallel.domain.store.board.dispatch import TABLE
from purrallel.models.goals.forge import IssueLink, Repository
from purrallel.models.goals.resolved_spec import PullHead
from purrallel.models.results.effects import ExecutionReport, PullRequest, Push, Sample
from purrallel.models.states import Role, Step
from tests.support import samples

GOAL, ATTEMPT = "goal-1234", "goal-1234.1"
BILLS = Repository(api="https://api.github.com", repository="acme/bills")


def build_context(role):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    return Context(Principal("test", role.value, role), now, timedelta(seconds=20))


class Goal:
    def __init__(self, **more):
        link = IssueLink(repository=BILLS, number=7, gets_comment=True)
        resolved_spec = samples.make_spec(
            **{"pr": True, "into": "main", "github": BILLS, "closes": link} | more
        )
        self.record = lifecycle.open_goal(GOAL, resolved_spec, build_context(Role.OWNER))

    def execute(self, command, role):
        decision = rules.decide(
            TABLE[type(command)].rule, self.record, command, build_context(role)
        )
        self.record = decision.record
        return decision.result

    def take_lease(self, step, **about):
        return self.execute(commands.TakeLease(goal=GOAL, step=step, **about), step.role)

    def accept(self, work):
        baseline = commands.RecordBaseline(
            grant=self.take_lease(Step.BASELINE), baseline=samples.BASELINE
        )
        self.execute(baseline, Role.VALIDATOR)
        grant = self.execute(
            commands.Assign(goal=GOAL, attempt=ATTEMPT, nonce="a" * 32, host="h"), Role.PROPOSER
        )
        self.execute(commands.SubmitCandidate(grant=grant, work=work), Role.PROPOSER)
        grant, evidence = (
            self.take_lease(Step.VALIDATE, attempt=ATTEMPT),
            samples.make_evidence(work.commit),
        )
        self.execute(commands.RecordEvidence(grant=grant, evidence=evidence), Role.VALIDATOR)
        self.execute(
            commands.Accept(grant=self.take_lease(Step.PROMOTE), commit=work.commit), Role.PROMOTER
        )

    def try_comment(self, *, arrives):
        effect = self.record.effects[-1]
        grant, about = self.grant, {"effect": effect.id, "hash": effect.proposal.hash}
        number = self.execute(commands.BeginEffect(grant=grant, **about), Role.PROMOTER)
        lost = commands.AcknowledgeEffect(
            execution=number, report=ExecutionReport.UNANSWERED, **about
        )
        self.execute(lost, Role.PROMOTER)
        seen = Sample(found=(effect.proposal.digest,) * arrives)
        observation = commands.RecordObservation(
            grant=grant, effect=effect.id, samples=(seen, seen)
        )
        self.execute(observation, Role.PROMOTER)
        return self.record.get_effect(effect.id)

    def cancel_and_lease_comment(self):
        assert self.record.effects == []
        self.execute(commands.CancelGoal(goal=GOAL), Role.OWNER)
        self.grant = self.take_lease(Step.EFFECT, effect=self.record.effects[0].id)
        return self

    def revise(self, **more):
        def apply_revision(record, command, given):
            return lifecycle.revise(record, command, "goal-5678", given)

        command = commands.ReviseGoal(goal=GOAL, comment="More", **more)
        self.record = rules.decide(
            apply_revision, self.record, command, build_context(Role.OWNER)
        ).record


def test_a_comment_that_never_arrives_is_tried_three_times():
    goal = Goal().cancel_and_lease_comment()
    assert [goal.try_comment(arrives=False).due for _ in range(3)] == [*2 * ["execution"], None]
    goal.execute(commands.FinishEffect(grant=goal.grant), Role.PROMOTER)
    assert [effect.state for effect in goal.record.effects] == ["unknown"]


def test_a_comment_is_not_changed_while_it_is_being_written():
    goal = Goal().cancel_and_lease_comment()
    goal.record.goal.pull_request_note = "No rounds are left."
    assert goal.try_comment(arrives=True).state == "done"
    assert len(goal.record.effects) == 1

    goal.execute(commands.FinishEffect(grant=goal.grant), Role.PROMOTER)
    assert ["No rounds" in effect.proposal.body for effect in goal.record.effects] == [False, True]


def test_a_revised_goal_leaves_the_comment_to_its_revision():
    goal = Goal().cancel_and_lease_comment()
    goal.revise()
    assert [(effect.state, effect.due) for effect in goal.record.effects] == [("absent", None)]


def test_a_goal_with_no_pull_request_cannot_be_made_to_push_to_a_branch():
    goal, work = Goal().cancel_and_lease_comment(), samples.make_snapshot()
    pull = PullHead(head=work.commit, parent=work.commit)
    with pytest.raises(Refused, match="has no pull request"):
        goal.revise(pull=pull, work=work, terms=goal.record.goal.terms)


@pytest.mark.parametrize(
    "text", ["@all", "#1", "GH-1", "<img/src=x>", "a`@all`", "www.a.test", "``"]
)
def test_what_a_forge_would_act_on_is_only_ever_code(text):
    goal = Goal(objective=f"fixes {text}, or {text}", closes=None)
    goal.accept(samples.make_snapshot().model_copy(update={"agent_summary": f"```\nfixes {text}"}))
    (body,) = (e.proposal.body for e in goal.record.effects if isinstance(e.proposal, PullRequest))

    prose = re.sub(r"(?s)(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", body)
    assert (text in body, text in prose, "fixes , or " in prose) == (True, False, True)


def test_the_released_proposals_are_serialised_as_they_were():
    push = {"kind": "push", "repo": "/r", "remote": "origin", "branch": "b", "commit": "c" * 40}
    pull = {"kind": "pull_request", "api": BILLS.api, "repository": "acme/bills"}
    pull |= {"head": "b", "target": "main", "title": "t", "body": ""}
    assert [Push(**push).model_dump(), PullRequest(**pull).model_dump()] == [push, pull]
