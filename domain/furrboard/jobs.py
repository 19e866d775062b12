"""Which workflows a goal needs. The outbox and the reconciler both go by this."""

from datetime import timedelta

from pydantic import Field

from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.record import Attempt, GoalRecord
from purrallel.domain.furrboard.state_machines import ACTIVE_STATES
from purrallel.models.agents import KINDS
from purrallel.models.ids import AttemptId, EffectId, GoalId, TaskId
from purrallel.models.states import AttemptState, GoalState, Role, Step, TaskKind
from purrallel.models.views import JobStatus
from purrallel.support.model import Model

IMAGES = "images"
"""In `Job.needs`, this stands for a container engine. Any other value is an agent's name."""


class Job(Model):
    """A workflow's whole input. It holds ids only: the rest is asked of the board."""

    step: Step
    """The workflow's first step."""
    goal: GoalId
    attempt: AttemptId | None = None
    effect: EffectId | None = None
    task: TaskId | None = None
    needs: dict[Role, str] = Field(default_factory=dict)
    """In a cluster, what each role's worker must have installed to take this job."""

    def get_queue_name(self, role: Role) -> str:
        return format_queue_name(role, self.needs.get(role))

    @property
    def workflow_id(self) -> str:
        of_task = f"-{self.task.partition('/')[2]}" if self.task else ""
        return self.attempt or self.effect or f"{self.goal}.{self.step}{of_task}"


def format_queue_name(role: Role, need: str | None) -> str:
    return f"{role}-{need}" if need else role.value


def list_due_jobs(record: GoalRecord) -> list[Job]:
    held = {lease.effect for lease in record.leases if not lease.ended}
    effects = (effect for effect in record.effects if effect.due or effect.id in held)
    jobs = (Job(step=Step.EFFECT, goal=effect.goal, effect=effect.id) for effect in effects)
    return [*_list_goal_jobs(record), *jobs]


def _list_goal_jobs(record: GoalRecord) -> list[Job]:
    goal = record.goal
    if goal.state not in (GoalState.RUNNING, GoalState.AWAITING_APPROVAL):
        return []
    if goal.baseline is None:
        return [Job(step=Step.BASELINE, goal=goal.id, needs=_get_requirements(record))]
    if goal.chosen:
        return [Job(step=Step.PROMOTE, goal=goal.id)]
    unbased = (e for e in record.list_tasks(TaskKind.PART) if e.is_open and e.baseline is None)
    active = (attempt for attempt in record.attempts if attempt.state in ACTIVE_STATES)
    return [
        *(
            Job(step=Step.BASELINE, goal=goal.id, task=task.id, needs=_get_requirements(record))
            for task in unbased
        ),
        *(
            Job(
                step=Step.PROPOSE,
                goal=goal.id,
                attempt=attempt.id,
                needs=_get_requirements(record, attempt),
            )
            for attempt in active
        ),
    ]


def describe_awaited_worker(record: GoalRecord, attempt: Attempt | None) -> str | None:
    """Say which kind of worker an attempt is waiting for, or with no attempt the baseline."""
    if attempt is None:
        role, is_due = Role.VALIDATOR, record.goal.baseline is None and not record.goal.ended_at
    else:
        role = Role.PROPOSER if attempt.state is AttemptState.QUEUED else Role.VALIDATOR
        is_due = attempt.state in (AttemptState.QUEUED, AttemptState.IN_REVIEW)
    need, name = (
        is_due and _get_requirements(record, attempt).get(role),
        attempt.id if attempt else None,
    )
    if not need or any(lease.attempt == name and not lease.ended for lease in record.leases):
        return None
    return f"waiting for a {role} that offers {need}"


def _get_requirements(record: GoalRecord, attempt: Attempt | None = None) -> dict[Role, str]:
    spec = record.goal.terms
    if spec.cluster and spec.image:
        return dict.fromkeys((Role.PROPOSER, Role.VALIDATOR), IMAGES)
    if not (spec.cluster and attempt):
        return {}
    agents = {
        Role.PROPOSER: None if attempt.carries else record.get_agent(attempt),
        Role.VALIDATOR: spec.reviewer,
    }
    return {role: e.kind for role, e in agents.items() if e and e.kind and KINDS[e.kind].package}


def get_job_status(record: GoalRecord, workflow_id: str, term: timedelta) -> JobStatus:
    job = next((item for item in list_due_jobs(record) if item.workflow_id == workflow_id), None)
    attempt = next((item for item in record.attempts if item.id == workflow_id), None)
    effect = next((item for item in record.effects if item.id == workflow_id), None)
    decision = (
        None if attempt and attempt.id != record.goal.chosen else (effect or record.goal).ruling
    )
    status = JobStatus(
        state=(attempt or effect or record.goal).state, risk=decision and decision.risk
    )
    if job is None:
        return status

    step = Step.VALIDATE if attempt and attempt.state is AttemptState.IN_REVIEW else job.step
    lease = record.take_lease(
        leases.format_subject(record, step, job.attempt, job.effect, job.task)
    )
    held = leases.build_grant(lease, term) if lease and lease.worker and not lease.ended else None
    rebases = bool(attempt and attempt.carries)
    return status.model_copy(update={"due": step, "held": held, "rebases": rebases})
