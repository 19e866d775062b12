"""What a rule is given: the record of one goal, each part of which is a row, and a context."""

from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import BaseModel

from purrallel.domain.ferpa.principals import Principal
from purrallel.models.agents import Agent, Provider
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.batches import BatchMember
from purrallel.models.goals.resolved_spec import (
    Origin,
    Patch,
    PresentedChange,
    ResolvedSpec,
    Revision,
)
from purrallel.models.goals.teamwork import Question
from purrallel.models.goals.triggers import PullRequestEnd, Trigger
from purrallel.models.ids import (
    AttemptId,
    Commit,
    Digest,
    EffectId,
    EngagementId,
    GoalId,
    ProjectId,
    TaskId,
)
from purrallel.models.policy_decisions import PolicyDecision
from purrallel.models.results.authorisations import AuthorisationRecord
from purrallel.models.results.effects import (
    DueAction,
    EffectState,
    Fact,
    FactKind,
    MoveRef,
    Proposal,
)
from purrallel.models.results.evidence import AgentInfo, Baseline, Evidence, RunProgress
from purrallel.models.snapshots import Base, Snapshot
from purrallel.models.states import (
    AttemptState,
    BlockingErrorKind,
    GoalState,
    Step,
    TaskKind,
    TaskState,
)
from purrallel.models.views import Approval, FollowUpRef, Limit, MandateView
from purrallel.support.text import format_suggestion, truncate


class Goal(BaseModel):
    id: GoalId
    engagement: EngagementId
    project: ProjectId
    terms: ResolvedSpec
    story: GoalId | None = None
    """For a revision, retry, merge or rollback, the goal with which the work began."""
    revises: Revision | None = None
    revised_as: GoalId | None = None
    handed: PresentedChange | None = None
    origin: Origin | None = None
    trigger: Trigger | None = None
    pull_request_state: PullRequestEnd | None = None
    pull_request_note: str | None = None
    mandate: MandateView | None = None
    sequels: tuple[FollowUpRef, ...] = ()
    submitted_by: str
    state: GoalState = GoalState.RUNNING
    reason: str | None = None
    obstacle: BlockingErrorKind | None = None
    baseline: Baseline | None = None
    chosen: AttemptId | None = None
    ruling: PolicyDecision | None = None
    """The policy decision on the chosen candidate."""
    approval: Approval | None = None
    queued_at: datetime | None = None
    """When it joined its target branch's merge queue."""
    revision: int = 0
    created_at: datetime
    ended_at: datetime | None = None
    expired_at: datetime | None = None

    @property
    def awaits_answer(self) -> bool:
        counts = self.baseline.checks if self.baseline and self.terms.asks_first else ()
        return any(check.per_test and check.failed for check in counts) and not self.ended_at

    @property
    def undoes(self) -> bool:
        return self.origin is not None and self.origin.carry.undo


class Task(BaseModel):
    """A unit of work. For the whole goal, `base`, `baseline` and `chosen` are kept in `Goal`."""

    id: TaskId
    goal: GoalId
    number: int
    kind: TaskKind
    name: str
    objective: str = ""
    checks: tuple[str, ...] = ()
    needs: tuple[TaskId, ...] = ()
    agents: tuple[int, ...] = ()
    paths: tuple[str, ...] = ()
    plan: TaskId | None = None
    state: TaskState = TaskState.WAITING
    reason: str | None = None
    base: Base | None = None
    conflicts: tuple[str, ...] = ()
    baseline: Baseline | None = None
    chosen: AttemptId | None = None

    @property
    def is_open(self) -> bool:
        return self.state in (TaskState.OPEN, TaskState.IN_REVIEW)


class Attempt(BaseModel):
    id: AttemptId
    goal: GoalId
    task: TaskId
    number: int
    lane: int
    """The index of the agent that began this line of attempts. After a handoff, `agent` differs."""
    agent: int
    heir: int | None = None
    """The index of the agent that this attempt was handed off to."""
    follows: AttemptId | None = None
    continues: AttemptId | None = None
    start: Snapshot | None = None
    carries: tuple[Patch, ...] = ()
    state: AttemptState = AttemptState.QUEUED
    reason: str | None = None
    output: str = ""
    salvage: Snapshot | None = None
    refused: tuple[str, ...] = ()
    pack: Digest | None = None
    questions: tuple[Question, ...] = ()
    applied_cursor: int = 0
    final: bool = False
    """Whether its agent gets no further try."""
    obstacle: BlockingErrorKind | None = None
    queued_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    batch: tuple[BatchMember, ...] = ()
    """For a rebase, the changes that are validated with this one, which is the first of them."""
    batch_limit: int | None = None
    """The most members that its batch may have, after a larger one has failed."""

    @property
    def last_of_batch(self) -> Commit | None:
        work = self.batch[-1].work if self.batch else None
        return work.commit if work else None


class Lease(BaseModel):
    """The latest lease on one step. Each new holder gets a higher fencing number."""

    goal: GoalId
    subject: str
    step: Step
    attempt: AttemptId | None
    effect: EffectId | None = None
    task: TaskId | None = None
    fence: int
    account: str
    expires_at: datetime
    ended: bool = False
    faults: int = 0
    worker: str | None = None
    progress: tuple[RunProgress, ...] | None = None
    """What its latest renewal said of the runs of checks under it."""


class Reservation(BaseModel):
    attempt: AttemptId
    goal: GoalId
    engagement: EngagementId
    project: ProjectId
    nonce: str
    host: str
    providers: tuple[Provider, ...]
    released_at: datetime | None = None
    released_by: str | None = None
    """The proposer that saw its processes end, a person who attested that, or the reconciler."""


class Charge(BaseModel):
    """An attempt's money with one provider. The amounts are those of `Spend`."""

    attempt: AttemptId
    provider: Provider
    review: int = 0
    """For a reviewing agent's money, the fencing number of its validation. Otherwise 0."""
    goal: GoalId
    engagement: EngagementId
    project: ProjectId
    known: int = 0
    at_most: int = 0
    unknown: bool = False
    reserved: int = 0


class Candidate(BaseModel):
    attempt: AttemptId
    goal: GoalId
    commit: Commit
    work: Snapshot
    proposer: str
    maker: AgentInfo | None = None


class Review(BaseModel):
    """A validator's review, which has evidence, or a person's, which has none."""

    attempt: AttemptId
    goal: GoalId
    commit: Commit
    by_person: bool
    reviewer: str
    passed: bool
    evidence: Evidence | None = None
    checkpoint: Digest | None = None
    at: datetime


class Delivery(BaseModel):
    task: TaskId
    goal: GoalId
    attempt: AttemptId
    commit: Commit
    branch: str
    promoter: str
    accepted_at: datetime
    withdrawn: bool = False
    """Whether its merge was shown not to have happened, and can no longer happen."""
    confirmed_at: datetime | None = None
    decision: Digest | None = None


class Effect(BaseModel):
    """A change outside Purrallel. `EffectView` explains the fields."""

    id: EffectId
    goal: GoalId
    number: int
    proposal: Proposal
    key: str
    state: EffectState = EffectState.PROPOSED
    due: DueAction | None = None
    ruling: PolicyDecision | None = None
    delivers: AttemptId | None = None
    facts: tuple[Fact, ...] = ()

    def get_facts(self, kind: FactKind) -> list[Fact]:
        return [fact for fact in self.facts if fact.kind is kind]


class GoalRecord(BaseModel):
    goal: Goal
    tasks: list[Task] = []
    attempts: list[Attempt] = []
    leases: list[Lease] = []
    reservations: list[Reservation] = []
    charges: list[Charge] = []
    candidates: list[Candidate] = []
    reviews: list[Review] = []
    deliveries: list[Delivery] = []
    effects: list[Effect] = []

    def copy_mutable(self) -> GoalRecord:
        """Return a copy that a rule may change. Field values are immutable, so they are shared."""
        parts = {name: list(map(copy, rows)) for name, rows in self if name != "goal"}
        return self.model_copy(update=parts | {"goal": copy(self.goal)})

    def get_effect(self, name: EffectId | None) -> Effect:
        for effect in self.effects:
            if effect.id == name:
                return effect
        hint = f" `purrallel effects {self.goal.id}` lists them."
        raise Refused(Code.NOT_FOUND, f"There is no effect {truncate(str(name), 80)}.{hint}")

    def get_attempt(self, name: AttemptId | None) -> Attempt:
        for attempt in self.attempts:
            if attempt.id == name:
                return attempt
        hint = format_suggestion(name or "", [attempt.id for attempt in self.attempts])
        raise Refused(Code.NOT_FOUND, f"There is no attempt {truncate(str(name), 80)}.{hint}")

    @property
    def whole(self) -> Task:
        return self.tasks[0]

    def task(self, name: TaskId | None) -> Task:
        """Return the task with this id. With None, return the task that is the whole goal."""
        for task in self.tasks:
            if name in (None, task.id):
                return task
        raise Refused(Code.NOT_FOUND, f"There is no task {truncate(str(name), 80)}.")

    def add_task(self, kind: TaskKind, name: str) -> Task:
        taken, stem = {task.id for task in self.tasks}, f"{self.goal.id}/{name}"
        ids = (TaskId(f"{stem}-{n}" if n > 1 else stem) for n in range(1, len(taken) + 2))
        free = next(task_id for task_id in ids if task_id not in taken)
        self.tasks.append(Task(id=free, goal=self.goal.id, number=len(taken), kind=kind, name=name))
        return self.tasks[-1]

    def list_tasks(self, kind: TaskKind) -> list[Task]:
        """Return the tasks of this kind that are not abandoned, each after those that it needs."""
        return [e for e in self.tasks if e.kind is kind and e.state is not TaskState.ABANDONED]

    def list_attempts(self, task: Task) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.task == task.id]

    def get_subtask_id(self, attempt: Attempt) -> TaskId | None:
        """Return the attempt's task, or None if that is the whole goal."""
        return None if attempt.task == self.whole.id else attempt.task

    def get_agent(self, attempt: Attempt) -> Agent:
        return self.goal.terms.all_agents[attempt.agent]

    def enqueue(
        self, task: Task, lane: int, now: datetime, patches: tuple[Patch, ...] = ()
    ) -> Attempt:
        earlier = [attempt for attempt in self.list_attempts(task) if attempt.lane == lane]
        last, number = earlier[-1] if earlier else None, len(self.attempts) + 1
        self.attempts.append(
            Attempt(
                id=self.next_attempt,
                goal=self.goal.id,
                task=task.id,
                number=number,
                lane=lane,
                agent=lane if last is None else last.agent if last.heir is None else last.heir,
                follows=last.id if last else None,
                carries=patches,
                queued_at=now,
            )
        )
        return self.attempts[-1]

    @property
    def next_attempt(self) -> AttemptId:
        return AttemptId(f"{self.goal.id}.{len(self.attempts) + 1}")

    def take_lease(self, subject: str) -> Lease | None:
        return next((lease for lease in self.leases if lease.subject == subject), None)

    def find_reservation(self, attempt: AttemptId) -> Reservation | None:
        return next((row for row in self.reservations if row.attempt == attempt), None)

    def find_candidate(self, attempt: AttemptId | None) -> Candidate | None:
        return next((row for row in self.candidates if row.attempt == attempt), None)

    def find_review(self, attempt: AttemptId | None, *, by_person: bool = False) -> Review | None:
        matches = (review for review in self.reviews if review.attempt == attempt)
        return next((review for review in matches if review.by_person == by_person), None)

    def find_evidence(self, attempt: AttemptId | None) -> Evidence | None:
        review = self.find_review(attempt)
        return review.evidence if review else None

    @property
    def delivery(self) -> Delivery | None:
        return next((row for row in self.deliveries if not row.withdrawn), None)

    @property
    def delivery_effects(self) -> list[Effect]:
        """The effects that perform the delivery, in execution order."""
        delivery = self.delivery
        return [
            effect for effect in self.effects if delivery and effect.delivers == delivery.attempt
        ]

    @property
    def branches(self) -> dict[Commit, str]:
        """The branches that have been made for this goal, by their commits."""
        done = (effect.proposal for effect in self.effects if effect.state is EffectState.DONE)
        return {e.new: e.branch for e in done if isinstance(e, MoveRef) and e.old is None}

    @property
    def to_review(self) -> bool:
        goal = self.goal
        sampled = goal.state is GoalState.DELIVERED and goal.ruling and goal.ruling.sampled
        undone = any(follow_up.undo for follow_up in goal.sequels)
        return bool(sampled and not undone and not self.find_review(goal.chosen, by_person=True))

    @property
    def held_slot_count(self) -> int:
        return sum(row.released_at is None for row in self.reservations)


@dataclass(frozen=True)
class Context:
    """What a rule may know besides the goal's record."""

    principal: Principal
    now: datetime
    lease_duration: timedelta
    limits: tuple[Limit, ...] = ()
    """The limits of the goal's engagement and project, and of every provider."""
    policy: str = ""
    """The project's own Cedar rules."""
    queue_head: GoalId | None = None
    """The goal at the head of this goal's merge queue, unless that is this goal."""
    authorisation: AuthorisationRecord | None = None
    """For an investigation, what the target's owner allows."""
    queue: tuple[GoalRecord, ...] = ()
    """The goals that wait behind this one in its merge queue."""
