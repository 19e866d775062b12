"""A state machine that gives Furrboard's rules any command, from anyone, at any time."""

from datetime import UTC, datetime, timedelta

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from purrallel import Refused, commands
from purrallel.domain.ferpa.principals import Principal
from purrallel.domain.furrboard import rules
from purrallel.domain.furrboard.goals import lifecycle
from purrallel.domain.furrboard.jobs import list_due_jobs
from purrallel.domain.furrboard.record import Context
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES
from purrallel.domain.store.board.dispatch import TABLE
from purrallel.models.results.effects import EffectState, Sample
from purrallel.models.results.evidence import Strength, Verdict
from purrallel.models.states import AttemptState, GoalState, Role, Step
from purrallel.models.views import Limit
from tests.support import samples

GOAL, LEASE_DURATION, SLOTS, TRIES = "goal-1234", timedelta(seconds=20), 2, 2
picks = st.integers(0, 20)
verdicts = st.sampled_from(Verdict)
strengths = st.sampled_from(Strength)


class Furrboard(RuleBasedStateMachine):
    reached = set()  # noqa: RUF012 (shared by all runs, to show that they get somewhere)

    def __init__(self):
        super().__init__()
        self.now, self.grants = datetime(2030, 1, 1, tzinfo=UTC), []

    def build_context(self, role, held=0):
        limits = (Limit(scope="project", name="bills", slots=SLOTS, held=held),)
        return Context(Principal("test", role.value, role), self.now, LEASE_DURATION, limits)

    def execute(self, command, role=None):
        """Returns the grant, True, or None for a refusal."""
        leased = isinstance(command, commands.LeasedCommand)
        before, role = (
            self.record,
            role or (command.grant.step.role if leased else min(command.roles - {Role.MEMBER})),
        )
        untouched = before.model_copy(deep=True)
        try:
            context = self.build_context(role, before.held_slot_count)
            decision = rules.decide(TABLE[type(command)].rule, before, command, context)
        except Refused:
            return None
        finally:
            assert before == untouched

        self.record = decision.record
        self.grants += [decision.result] * isinstance(decision.result, commands.Grant)
        self.check_step(before, command, role)
        return decision.result or True

    def check_step(self, before, command, role):
        after = self.record
        assert role in command.roles
        if isinstance(command, commands.LeasedCommand):
            grant = command.grant
            assert role is grant.step.role
            assert any(
                (lease.step, lease.attempt, lease.fence) == (grant.step, grant.attempt, grant.fence)
                and not lease.ended
                and lease.expires_at > self.now
                for lease in before.leases
            )
        if before.goal.state.ended:
            assert after.goal == before.goal
        if after.delivery and not before.delivery:
            assert isinstance(command, commands.Accept)
        self.reached.add(after.goal.state)

    def select_attempt(self, pick):
        return f"{GOAL}.{pick % (len(self.record.attempts) + 1) + 1}"

    def build_work(self, attempt):
        return samples.make_snapshot(int(attempt.rpartition(".")[2]) if attempt else 1)

    def build_final_commands(self, grant, verdict, strength):
        """The commands with which an honest worker ends a step."""
        commit = self.build_work(grant.attempt or self.record.goal.chosen).commit
        evidence = samples.make_evidence(commit, verdict, strength)
        return {
            Step.BASELINE: [commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)],
            Step.PROPOSE: [
                commands.SubmitCandidate(grant=grant, work=self.build_work(grant.attempt))
            ],
            Step.VALIDATE: [commands.RecordEvidence(grant=grant, evidence=evidence)],
            Step.PROMOTE: [
                commands.Accept(grant=grant, commit=commit, onto=samples.make_snapshot().base),
                commands.ConfirmDelivery(grant=grant, commit=commit),
            ],
        }[grant.step]

    def deliver(self, grant):
        for effect in self.record.delivery_effects:
            if effect.state is not EffectState.DONE:
                about = {"grant": grant, "effect": effect.id}
                seen = Sample(found=(effect.proposal.new,))
                assert self.execute(commands.BeginEffect(**about, hash=effect.proposal.hash))
                assert self.execute(commands.RecordObservation(**about, samples=(seen, seen)))

    @precondition(lambda self: self.record.goal.chosen)
    @rule(accepted=st.booleans())
    def move_target(self, accepted):
        grant = self.execute(commands.TakeLease(goal=GOAL, step=Step.PROMOTE), Role.PROMOTER)
        if grant and accepted:
            assert self.execute(self.build_final_commands(grant, Verdict.VALIDATED, None)[0])
            seen, last = Sample(found=("c" * 40,)), self.record.delivery_effects[-1].id
            self.execute(commands.RecordObservation(grant=grant, effect=last, samples=(seen, seen)))
        if grant:
            self.execute(commands.MoveBase(grant=grant, base=samples.make_spec().base))

    def begin(self, job):
        if job.attempt and self.record.get_attempt(job.attempt).state is AttemptState.QUEUED:
            return self.execute(
                commands.Assign(goal=GOAL, attempt=job.attempt, nonce="n", host="h")
            )
        step = Step.VALIDATE if job.attempt else job.step
        return self.execute(
            commands.TakeLease(goal=GOAL, step=step, attempt=job.attempt), step.role
        )

    @initialize(
        agents=st.integers(1, 3),
        head_start=st.sampled_from([3, 4, 1, 0]),
        verdict=verdicts,
        merge=st.booleans(),
    )
    def submit(self, agents, head_start, verdict, merge):
        resolved_spec = samples.make_spec(agents=agents, attempts=TRIES, merge=merge, into="main")
        self.record = lifecycle.open_goal(GOAL, resolved_spec, self.build_context(Role.OWNER))
        self.advance_workers(0, head_start, verdict, Strength.PROVED)

    @precondition(lambda self: list_due_jobs(self.record))
    @rule(pick=picks, steps=st.integers(0, 4), verdict=verdicts, strength=strengths)
    def advance_workers(self, pick, steps, verdict, strength):
        """Some whole steps, and then the start of one more."""
        for left in reversed(range(steps + 1)):
            jobs = list_due_jobs(self.record)
            grant = jobs and self.begin(jobs[pick % len(jobs)])
            for command in (
                self.build_final_commands(grant, verdict, strength) if grant and left else ()
            ):
                if isinstance(command, commands.ConfirmDelivery):
                    self.deliver(grant)
                assert self.execute(command)

    @precondition(lambda self: self.grants)
    @rule(pick=picks, kind=picks, verdict=verdicts, role=st.none() | st.sampled_from(Role))
    def send_leased_command(self, pick, kind, verdict, role):
        grant = self.grants[-1 - pick % len(self.grants)]
        options = [
            *self.build_final_commands(grant, verdict, Strength.PROVED),
            commands.Renew(grant=grant),
            commands.ReportFault(grant=grant, reason="why"),
            commands.FailAttempt(grant=grant, reason="why"),
            commands.Accept(grant=grant, commit=samples.make_snapshot(pick).commit),
        ]
        self.execute(options[kind % len(options)], role or grant.step.role)

    @precondition(lambda self: list_due_jobs(self.record))
    @rule(accepted=st.booleans())
    def report_blocking_error(self, accepted):
        self.advance_time(20, should_expire=True)
        if grant := list_due_jobs(self.record) and self.begin(list_due_jobs(self.record)[0]):
            if accepted and grant.step is Step.PROMOTE:
                assert self.execute(self.build_final_commands(grant, Verdict.VALIDATED, None)[0])
            assert self.execute(commands.ReportObstacle(grant=grant, obstacle="input", reason=""))

    @rule(pick=picks, kind=picks)
    def send_owner_command(self, pick, kind):
        commit = self.build_work(
            self.record.goal.chosen if pick % 3 else self.select_attempt(pick)
        ).commit
        options = [
            commands.Approve(goal=GOAL, commit=commit),
            commands.Reject(goal=GOAL, commit=commit),
            commands.RetryPromotion(goal=GOAL),
            commands.CancelAttempt(goal=GOAL, attempt=self.select_attempt(pick)),
            commands.CancelGoal(goal=GOAL),
        ]
        self.execute(options[kind % len(options)], Role.OWNER)

    @rule(pick=picks)
    def release_slot(self, pick):
        self.execute(commands.Release(goal=GOAL, attempt=self.select_attempt(pick), nonce="n"))

    @rule(seconds=st.sampled_from([5, 20]), should_expire=st.booleans())
    def advance_time(self, seconds, should_expire):
        self.now += timedelta(seconds=seconds)
        if should_expire:
            assert self.execute(commands.ExpireLeases(goal=GOAL))

    @invariant()
    def check_delivery(self):
        record = self.record
        accepted = [
            attempt.id for attempt in record.attempts if attempt.state is AttemptState.ACCEPTED
        ]
        assert accepted == [
            delivery.attempt for delivery in record.deliveries if not delivery.withdrawn
        ]
        assert len(accepted) <= 1
        assert bool(accepted) or record.goal.state is not GoalState.DELIVERED
        if delivery := record.delivery:
            evidence = record.find_evidence(delivery.attempt)
            done = [effect.state is EffectState.DONE for effect in record.delivery_effects]
            assert all(done) or record.goal.state is not GoalState.DELIVERED
            assert evidence.commit == delivery.commit
            assert record.goal.state not in (GoalState.CANCELLED, GoalState.FAILED)
            if evidence.verdict is not Verdict.VALIDATED:
                assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
                rebased = record.get_attempt(delivery.attempt).carries
                assert rebased or record.goal.approval.commit == delivery.commit
                assert record.goal.approval.patch == evidence.footprint.patch

    @invariant()
    def check_limits(self):
        assert self.record.held_slot_count <= SLOTS
        for agent in range(3):
            own = (attempt for attempt in self.record.attempts if not attempt.carries)
            states = [attempt.state for attempt in own if attempt.agent == agent]
            assert len(states) - states.count(AttemptState.LOST) <= TRIES
            assert sum(state in ACTIVE_STATES for state in states) <= 1

    @invariant()
    def check_due_work_and_leases(self):
        if self.record.goal.state is GoalState.RUNNING:
            assert list_due_jobs(self.record)
        else:
            assert all(lease.ended for lease in self.record.leases)


def test_no_order_of_commands_violates_an_invariant():
    run_state_machine_as_test(
        Furrboard,
        settings=settings(max_examples=120, stateful_step_count=20, phases=[Phase.generate]),
    )

    assert Furrboard.reached == set(GoalState) - {GoalState.ANSWERED}  # Only a question is.
