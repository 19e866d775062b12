"""What Furrboard answers. A `GoalView` is also what `--json` prints."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from purrallel.models.goals.batches import BatchMember
from purrallel.models.goals.resolved_spec import (
    AcceptedTests,
    Origin,
    Patch,
    PresentedChange,
    Revision,
)
from purrallel.models.goals.spec import Mandate
from purrallel.models.goals.teamwork import Question
from purrallel.models.goals.triggers import PullRequestEnd, Trigger, TriggeredGoal
from purrallel.models.ids import AttemptId, Commit, Digest, EffectId, GoalId, ProjectId, TaskId
from purrallel.models.money import Allowance, Micros
from purrallel.models.policy_decisions import PolicyDecision
from purrallel.models.results.effects import EffectView
from purrallel.models.results.evidence import (
    AgentInfo,
    Baseline,
    Evidence,
    Prover,
    RunProgress,
    Strength,
)
from purrallel.models.scope import Scope
from purrallel.models.snapshots import Base, Snapshot
from purrallel.models.states import (
    AttemptState,
    BlockingErrorKind,
    DeliveryMode,
    GoalState,
    Risk,
    Role,
    Step,
    TaskKind,
    TaskState,
)
from purrallel.support.model import Model, add_field


class Grant(Model):
    """The fencing number of a lease, which every write under it carries."""

    goal: GoalId
    step: Step
    attempt: AttemptId | None = None
    effect: EffectId | None = None
    task: TaskId | None = None
    """The task that this belongs to, or None for the goal as a whole."""
    fence: int
    term: float
    """The seconds for which the lease lasts after each renewal."""
    holder: str = ""
    worker: Annotated[str, Field(min_length=1, max_length=255)] | None = add_field(None)
    """The process that holds the lease, by the name of its own task queue."""


class View(Model):
    """A later board may add fields, so a view ignores those that it does not know."""

    model_config = ConfigDict(extra="ignore")


class Receipt(View):
    """The stored result of an operation. It does not prove that a lease or role still holds."""

    operation: str
    command: str
    account: str
    at: datetime
    revision: int | None
    """The operation's place in the audit log. A renewal has none."""
    goal: GoalId | None = None
    grant: Grant | None = None
    allowance: Allowance | None = None
    effect: EffectId | None = None
    execution: int | None = None


class JobStatus(View):
    """What Furrboard tells a workflow of its job."""

    due: Step | None = None
    """None once there is nothing left for the workflow to do."""
    held: Grant | None = None
    """The lease for that step, if a worker holds it already."""
    rebases: bool = False
    """Whether the job is an attempt that applies finished work to another base, with no agent."""
    state: str | None = None
    """That of the job's attempt or effect, or else of its goal."""
    risk: Risk | None = None
    asked_by: str | None = None
    """The worker that runs the workflow, which adds its own name."""
    has_room: bool = False
    """Whether that worker could take the lease for the step itself. It adds this too."""


class Cost(View):
    usd: float
    """What is known to have been spent."""
    unknown: bool
    """Whether more was spent that could not be metered."""
    at_most: float | None = add_field(None)
    """If some is unknown, the most that all of it can be. None if nothing bounds it."""


class AttemptView(View):
    id: AttemptId
    state: AttemptState
    reason: str | None
    agent: int
    """An index into the goal's `agents`."""
    task: TaskId | None = None
    """The task that this belongs to, or None for the goal as a whole."""
    follows: AttemptId | None = None
    """The earlier attempt that this one follows."""
    continues: AttemptId | None = None
    """Like `follows`, but only if that attempt was interrupted or handed off, and not judged."""
    has_an_heir: bool = False
    """Whether a fallback agent can take over if this attempt's provider fails."""
    start: Snapshot | None = None
    """The work that its workspace begins with."""
    carries: tuple[Patch, ...] = ()
    """The patches that it applies to the base, instead of running an agent."""
    batch: tuple[BatchMember, ...] = ()
    """The changes from the merge queue that are validated with this one, which is the first."""
    maker: AgentInfo | None = None
    proposer: str | None = None
    checkpoint: Digest | None = None
    output: str
    """The end of what the agent, or the check that failed it, printed."""
    candidate: Snapshot | None
    salvage: Snapshot | None
    validation: Evidence | None
    cost: Cost
    refused: tuple[str, ...]
    """The requests that the attempt's gateway refused."""
    pack: Digest | None = None
    """The hash of its context pack."""
    questions: tuple[Question, ...] = ()
    applied_cursor: int = 0
    """The position of the last message that it has saved."""
    progress: tuple[RunProgress, ...] = ()
    """The runs of checks that are validating it now."""
    holds_slot: bool
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def work(self) -> Snapshot | None:
        return self.candidate or self.salvage

    @property
    def proposed(self) -> Snapshot | None:
        """The attempt's own work, or else the work that it failed to apply to the base."""
        return self.work or next((patch.work for patch in self.carries), None)


class TaskStatus(View):
    """One task of a team's goal, or one round of its Chief's planning."""

    id: TaskId
    kind: TaskKind
    name: str
    objective: str
    """The task's objective; or for a round of planning, the failure that made it necessary."""
    checks: tuple[str, ...]
    needs: tuple[TaskId, ...]
    agents: tuple[int, ...]
    plan: TaskId | None
    """The round of planning that produced this task."""
    state: TaskState
    reason: str | None
    base: Base | None
    baseline: Baseline | None
    chosen: AttemptId | None


class MandateView(View):
    limits: Mandate
    granted_by: str
    expires_at: datetime
    revoked_by: str | None = None


class Approval(View):
    """A person's approval of one commit. It survives a rebase that does not change the patch."""

    commit: Commit
    patch: Digest | None
    rules: tuple[str, ...]
    """The policy's rules that asked for the approval."""
    by: str
    at: datetime
    note: str = add_field("")


class FollowUpRef(View):
    """A goal that was opened to merge this one, or to roll it back."""

    goal: GoalId
    undo: bool


class GoalView(View):
    goal: GoalId
    state: GoalState
    attempts: tuple[AttemptView, ...]
    commit: Commit | None
    branch: str | None
    evidence: Strength | None
    proved_by: Prover | None = None
    is_question: bool = False
    answer: str | None = None
    """For a question, the agent's answer, which nobody has checked."""
    agent_summary: str | None = None
    """The agent's summary of its work, which is unverified."""
    risk: Risk | None
    checkpoint: str | None = None
    """The path of this machine's copy of the checkpoint."""
    cost: Cost

    objective: str
    reason: str | None
    obstacle: BlockingErrorKind | None
    project: ProjectId
    repo: str
    base: Commit
    agents: tuple[str, ...]
    scope: Scope
    known_failing: tuple[str, ...]
    baseline: Baseline | None
    progress: tuple[RunProgress, ...] = ()
    """The runs of checks that are under way and belong to no attempt, such as the baseline."""
    chosen: AttemptId | None
    """The attempt whose candidate is delivered, or is about to be."""
    tasks: tuple[TaskStatus, ...] = ()
    mandate: MandateView | None = None
    tests: AcceptedTests | None = None
    """What the goal's tester wrote, once that is accepted."""
    way: DeliveryMode = DeliveryMode.BRANCH
    into: str | None = None
    """The branch that it is merged into, or that its pull request is for."""
    pull_request: str | None = None
    pull_request_state: PullRequestEnd | None = None
    """Set once `purrallel watch` has seen the pull request merged or closed."""
    pull_request_note: str | None = None
    """Why `watch` gives the pull request no further revision, though one is called for."""
    trigger: Trigger | None = None
    """What opened the goal, if no person did."""
    ruling: PolicyDecision | None = None
    approval: Approval | None = None
    to_review: bool = False
    """Whether the delivery was sampled for a later review, which is still pending."""
    decision: Digest | None = None
    effects: tuple[EffectView, ...] = ()
    submitted_by: str = ""
    story: GoalId | None = None
    """For a revision, retry, merge or rollback, the goal with which the work began."""
    origin: Origin | None = None
    sequels: tuple[FollowUpRef, ...] = ()
    expired_at: datetime | None = None
    """When the goal's logs and artifacts were deleted."""
    revises: Revision | None
    revised_as: GoalId | None = None
    """The latest goal that revised or retried this one."""
    handed: PresentedChange | None = None
    awaits_answer: bool = False
    """Whether its agents are waiting to hear which of the base's failing tests they must fix."""
    revision: int
    """A number that grows whenever the goal changes."""
    created_at: datetime
    ended_at: datetime | None

    def get_attempt(self, attempt: str | None) -> AttemptView | None:
        return next((item for item in self.attempts if item.id == attempt), None)

    def task(self, task: str | None) -> TaskStatus | None:
        return next((item for item in self.tasks if item.id == task), None)

    @property
    def plan_to_approve(self) -> TaskId | None:
        if self.state is not GoalState.AWAITING_APPROVAL or self.chosen:
            return None
        return next((e.id for e in reversed(self.tasks) if e.kind is TaskKind.PLAN), None)

    @property
    def to_approve(self) -> AttemptView | None:
        """The attempt whose candidate awaits approval: the chosen one, or else the tester's."""
        if self.state is not GoalState.AWAITING_APPROVAL:
            return None
        testers = (task.chosen for task in self.tasks if task.kind is TaskKind.TESTS)
        return self.get_attempt(self.chosen or next(testers, None))

    def collect_patches(self, tasks: Collection[TaskId]) -> tuple[Patch, ...]:
        """Return the accepted work of these tasks, ready to be merged."""
        parts = ((task, self.get_attempt(task.chosen)) for task in self.tasks if task.id in tasks)
        return tuple(
            Patch(base=task.base, work=chosen.candidate, joins=True)
            for task, chosen in parts
            if task.base and chosen and chosen.candidate
        )

    def is_submitted(self, work: Snapshot) -> bool:
        """Return whether `work` was handed in as the whole change, and so is not partial work."""
        attempts = (attempt for attempt in self.attempts if attempt.task is None)
        return any(
            work == attempt.candidate
            or (work == attempt.salvage and work.is_finished)
            or any(work == patch.work and not patch.joins for patch in attempt.carries)
            for attempt in attempts
        )

    @property
    def result(self) -> AttemptView | None:
        """The chosen attempt, or else the latest one that left any work."""
        worked = (attempt for attempt in reversed(self.attempts) if attempt.work)
        return self.get_attempt(self.chosen) or next(worked, None)


class WatchState(View):
    """All that `purrallel watch` remembers."""

    triggered: tuple[TriggeredGoal, ...]
    """The goals for the repository's issues and pull requests, from any clone of it."""
    issues: frozenset[int]
    """The issues that have, or are about to have, a pull request from this project."""
    pull_requests: tuple[GoalView, ...]
    """The latest goal of each of the caller's pull requests that is open, or was closed lately."""


class TaskView(View):
    """All that an agent's own token can read."""

    goal: GoalId
    attempt: AttemptId
    objective: str
    comments: tuple[str, ...]
    checks: tuple[str, ...]
    known_failing: tuple[str, ...]
    may_edit: tuple[str, ...]
    scope: Scope


class Limit(View):
    scope: str
    """`engagement`, `project` or `provider`."""
    name: str
    slots: int | None = None
    held: int = 0
    money: Micros | None = None
    spent: int = 0
    """What was spent, including the worst case of every request whose usage is unknown."""
    reserved: int = 0
    write_off: float | None = None


class TokenView(View):
    id: str
    expires_at: datetime | None
    ended: str | None


class AccountView(View):
    name: str
    roles: dict[str, Role]
    """The role in each project. The key `*` stands for the whole engagement."""
    built_in: bool
    tokens: tuple[TokenView, ...]


class Holder(View):
    """The account that a token belongs to, and its roles."""

    account: str
    roles: dict[str, Role]


class SigningKey(View):
    role: Literal["validator", "promoter", "board"]
    account: str
    pem: str


class LogChunk(View):
    """A piece of what an agent or a check printed."""

    position: int
    source: str
    """The id of the attempt that printed it, or the goal's id for the baseline."""
    text: str


class AuditEvent(View):
    position: int
    at: datetime
    account: str
    role: Role
    operation: str
    command: str
    goal: GoalId | None
    arguments: dict[str, Any]
    previous: str
    hash: str


class AuditHead(View):
    """The last event of an audit log, as its board signs it."""

    engagement: str
    position: int
    hash: str


class SweepResult(View):
    artifacts: int
    bytes: int
