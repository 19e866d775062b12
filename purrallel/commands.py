"""Every command that Furrboard takes, and who may give it.

Declaring a command here gives it an API route and makes it usable with `Core.execute`.
"""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from purrallel.knowledge import Claim, RecordId, RecordState
from purrallel.models.agents import Provider
from purrallel.models.goals.batches import MAX_BATCH_SIZE, BatchMember
from purrallel.models.goals.recurrence import Recurrence
from purrallel.models.goals.resolved_spec import (
    AbsolutePath,
    KeyringName,
    Patch,
    PullHead,
    ResolvedSpec,
)
from purrallel.models.goals.schedules import ScheduleId
from purrallel.models.goals.spec import (
    Mandate,
    Pattern,
    Patterns,
    Prose,
    Seconds,
    ShellCommand,
    Tasks,
)
from purrallel.models.goals.teamwork import ReceivedMessage
from purrallel.models.goals.triggers import PullRequestEnd, Trigger, TriggerLimits
from purrallel.models.ids import (
    AttemptId,
    Commit,
    Digest,
    EffectId,
    GoalId,
    ProjectId,
    TaskId,
    derive_project_id,
    get_goal_id,
)
from purrallel.models.money import Dollars, Micros, Price, Spend, Traffic
from purrallel.models.results.authorisations import Authorisation, Method, Url
from purrallel.models.results.effects import EffectState, ExecutionReport, Sample
from purrallel.models.results.evidence import AgentInfo, Baseline, Evidence, RunProgress
from purrallel.models.snapshots import Base, Snapshot
from purrallel.models.states import BlockingErrorKind, Role, Step
from purrallel.models.views import Grant
from purrallel.support.model import DisplayText, Model, add_field
from purrallel.support.text import escape_unprintable
from purrallel.support.units import parse_duration

WORKERS = frozenset({Role.PROPOSER, Role.VALIDATOR, Role.PROMOTER})
SUBMITTERS = frozenset({Role.OWNER, Role.MEMBER})
READERS = SUBMITTERS | WORKERS | {Role.VIEWER}
ANSWER_TIMEOUT = timedelta(minutes=10)
"""How long agents wait for `AnswerAboutFailures`. After that, every test must pass."""
COMMANDS: dict[str, type[Command]] = {}
"""The commands by name, such as `submit-goal`."""

Name = Annotated[str, Field(min_length=1, max_length=255)]
AccountName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.@+-]{0,63}$")]


class Command(Model):
    name: ClassVar[str]
    roles: ClassVar[frozenset[Role]]

    def __init_subclass__(cls, *, by: Role | frozenset[Role] | None = None) -> None:
        super().__init_subclass__()
        if by is not None:
            cls.name = re.sub(r"(?<!^)(?=[A-Z])", "-", cls.__name__).lower()
            cls.roles = frozenset({by}) if isinstance(by, Role) else by
            COMMANDS[cls.name] = cls


class GoalCommand(Command):
    goal: GoalId


class LeasedCommand(Command):
    grant: Grant

    @property
    def goal(self) -> GoalId:
        return self.grant.goal


class EffectCommand(Command):
    effect: Annotated[EffectId, Field(max_length=200)]

    @property
    def goal(self) -> GoalId:
        return get_goal_id(self.effect)


class OpeningCommand(Command):
    trigger: Trigger | None = add_field(None)
    """What asks for the goal, if no person does. A second goal for it is refused."""
    pace: TriggerLimits | None = add_field(None)
    """The limits on the goals of the trigger's source. A goal that could pass them is refused."""


class ScheduleCommand(Command):
    schedule: ScheduleId


class SubmitGoal(OpeningCommand, by=SUBMITTERS):
    """Open a goal. Its baseline is taken before any agent starts."""

    terms: ResolvedSpec
    work: Patch | None = add_field(None)
    """A patch that is validated before any agent runs."""


class ReviseGoal(OpeningCommand, GoalCommand, by=SUBMITTERS):
    """Open a follow-up goal from this one's work, with a comment for the agent.

    With no comment, that work is first validated unchanged.
    """

    comment: Prose | None = None
    keyring: KeyringName | None = None
    providers: tuple[Provider, ...] = ()
    terms: ResolvedSpec | None = add_field(None)
    """The new resolved spec, if it is not this goal's with `keyring` and `providers`."""
    work: Snapshot | None = add_field(None)
    """The work to start from, if not the goal's latest. Its base is the goal's."""
    pull: PullHead | None = add_field(None)
    """With this, it is pushed to this goal's pull request, and `work` lies on the new base."""
    merge: bool = add_field(False)
    """Whether the caller asks to merge the revision unread. Otherwise it inherits no merge of a
    change that a person has been given."""


class AnswerAboutFailures(GoalCommand, by=SUBMITTERS):
    """Say which of the tests that fail on the base may go on failing, and let the agents start."""

    known_failing: Patterns = ()


class FollowUp(GoalCommand, by=SUBMITTERS):
    """Open a goal that merges this delivered one, or with `undo` reverts it, on a new base."""

    undo: bool = False
    into: Pattern
    base: Base
    after: GoalId | None = None
    """The latest follow-up that the caller saw, so that two requests at once open only one."""
    fresh: bool = add_field(False)
    work: Patch | None = add_field(None)
    """What the goal's branch holds, where a person has committed on it."""
    keyring: KeyringName | None = None
    providers: tuple[Provider, ...] = ()


class RecordPullRequest(GoalCommand, by=SUBMITTERS):
    """Say what the forge shows of the goal's pull request. With no `state`, it is open."""

    state: PullRequestEnd | None = None
    note: DisplayText | None = None
    """Why it gets no further revision, though one is called for."""


class SaveSchedule(Command, by=SUBMITTERS):
    """Open a goal from this resolved spec at regular times. This replaces the file's schedule."""

    file: Pattern
    when: Pattern
    branch: Pattern
    terms: ResolvedSpec

    @model_validator(mode="after")
    def _check_recurrence(self) -> Self:
        Recurrence.parse(self.when)
        return self


class PauseSchedule(ScheduleCommand, by=SUBMITTERS):
    """Pause a schedule, or let it go on. The runs that it misses meanwhile are not made up for."""

    paused: bool = True


class RemoveSchedule(ScheduleCommand, by=SUBMITTERS):
    """Delete a schedule. The goals that it opened stay."""


class RunSchedule(ScheduleCommand, by=Role.PROMOTER):
    """Open the goal of a schedule that is due, unless its last goal is still open."""

    base: Base | None = None
    """The schedule's branch as it is now."""
    obstacle: DisplayText = ""
    """Why there is no base."""


class CancelGoal(GoalCommand, by=SUBMITTERS):
    """Stop a goal and its agents, unless its candidate has been accepted."""


class Approve(GoalCommand, by=Role.OWNER):
    """Let exactly this commit be promoted, or note that a sampled delivery was looked at."""

    commit: Commit
    note: DisplayText = add_field("")


class Reject(GoalCommand, by=Role.OWNER):
    """Refuse the commit that awaits approval."""

    commit: Commit
    reason: DisplayText = ""


class GrantMandate(GoalCommand, by=SUBMITTERS):
    """Replace the limits within which the goal's Chief may plan."""

    mandate: Mandate


class RevokeMandate(GoalCommand, by=SUBMITTERS):
    """Stop the Chief. No further plan is admitted, but tasks already admitted go on."""


class ProposePlan(GoalCommand, by=Role.AGENT):
    """Propose a plan, as the Chief. Either all of its tasks are admitted, or none."""

    tasks: Annotated[Tasks, Field(min_length=1)]


class EndPlanning(LeasedCommand, by=Role.PROPOSER):
    """Report that the Chief has stopped, which lets its plan begin."""

    output: DisplayText = ""
    traffic: Traffic = Traffic()


class AnswerQuestion(LeasedCommand, by=Role.PROPOSER):
    """Hand in an agent's answer to a question, which ends the goal and delivers nothing."""

    answer: Annotated[
        str, Field(min_length=1, max_length=100_000), AfterValidator(escape_unprintable)
    ]
    traffic: Traffic = Traffic()


class DecidePlan(GoalCommand, by=Role.OWNER):
    """Let exactly this plan begin, or send it back to the Chief with a reason."""

    plan: TaskId
    approve: bool
    reason: DisplayText = ""


class HandOff(GoalCommand, by=SUBMITTERS):
    """Stop an attempt, and have another agent continue from its work."""

    attempt: AttemptId
    to: ShellCommand | None = None
    """The agent that takes over. By default, the goal's next fallback."""
    note: DisplayText = ""


class RetryPromotion(GoalCommand, by=SUBMITTERS):
    """Try again to deliver a blocked goal."""


class AttestStopped(GoalCommand, by=frozenset({Role.OWNER, Role.RECONCILER})):
    """Free the slot of an attempt whose host is silent. Its reserved money is unknown spend."""

    attempt: AttemptId


class AddProject(Command, by=Role.OWNER):
    """Make a repository known before its first goal, so that it can have limits and members."""

    checkout: AbsolutePath


class SetLimit(Command, by=Role.OWNER):
    """Change the limits of a project, a provider, or else the engagement."""

    project: ProjectId | None = None
    provider: Provider | None = None
    slots: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """How many agents may run at once."""
    budget: Dollars | None = None
    """The most that may ever be spent, what has been spent so far included."""
    write_off: Seconds | None = None
    """For a project: the seconds after which a lost attempt on a silent host loses its slot."""
    remove: tuple[Literal["slots", "budget", "write_off"], ...] = ()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.project and self.provider:
            raise ValueError("a limit is for a project or for a provider, and not both")
        if self.write_off and not self.project:
            raise ValueError("only a project can write slots off")
        if (self.slots, self.budget, self.write_off, self.remove) == (None, None, None, ()):
            raise ValueError("it changes nothing")
        return self


class SetPrice(Command, by=Role.OWNER):
    """Set a model's price, for the attempts that start from now on. None removes it."""

    model: Name
    price: Price | None


class SetPolicy(Command, by=Role.OWNER):
    """Replace a project's own Cedar rules. With no text, only the defaults are left."""

    project: ProjectId
    text: Annotated[str, Field(max_length=65_536)]


class RecordAuthorisation(Command, by=Role.OWNER):
    """Record what a target's owner allows, for the investigations of one project or of all."""

    authorisation: Authorisation
    project: ProjectId | None = None


class RevokeAuthorisation(Command, by=Role.OWNER):
    """End the authorisation with this name. No request is admitted under it from here on."""

    of: Name


class AdmitRequest(LeasedCommand, by=frozenset({Role.PROPOSER, Role.VALIDATOR})):
    """Ask to send one request to an investigation's target, within the authorised rate."""

    method: Method
    target: Url
    path: Annotated[str, Field(max_length=2048)]


class ApplyRetention(Command, by=Role.OWNER):
    """Delete the logs and artifacts of the goals that ended more than `period` seconds ago."""

    period: Annotated[float, Field(ge=0, le=100 * 366 * 24 * 3600), BeforeValidator(parse_duration)]


class SetRole(Command, by=Role.OWNER):
    """Give an account a role in a project, or else in the engagement. None takes it away."""

    account: AccountName
    role: (
        Literal[Role.OWNER, Role.MEMBER, Role.VIEWER, Role.PROPOSER, Role.VALIDATOR, Role.PROMOTER]
        | None
    )
    project: ProjectId | None = None


class IssueToken(Command, by=Role.OWNER):
    """Make the token with this fingerprint valid for an account, for `lifetime` seconds."""

    account: AccountName
    fingerprint: Digest
    lifetime: Annotated[float, Field(gt=0, le=366 * 24 * 3600), BeforeValidator(parse_duration)]


class RevokeTokens(Command, by=Role.OWNER):
    """End the token with this id, or every token of the account with this name."""

    of: Name


class BeginEpoch(Command, by=Role.OWNER):
    """Revoke every token that has been issued so far, except the stack's own."""


class RegisterKey(Command, by=frozenset({Role.VALIDATOR, Role.PROMOTER})):
    """Publish the public key with which this worker signs."""

    pem: Annotated[str, Field(max_length=1000)]


class Assign(GoalCommand, by=Role.PROPOSER):
    """Take an attempt's lease and reserve its slot. `nonce` names the one run that may use them."""

    attempt: AttemptId
    nonce: Name
    host: Name
    worker: Name | None = add_field(None)
    token: Digest | None = None
    """The fingerprint of the attempt's own token, which dies with the lease."""


class ReserveMoney(LeasedCommand, by=frozenset({Role.PROPOSER, Role.VALIDATOR})):
    """Report what an agent has spent, keep part of its reservation, and ask for more."""

    provider: Provider
    spend: Spend
    keep: Micros
    want: Micros


class GiveUp(GoalCommand, by=Role.AGENT):
    """Say, as the agent, that the task cannot be done. That agent gets no further try."""

    reason: DisplayText


class SubmitCandidate(LeasedCommand, by=Role.PROPOSER):
    """Put the agent's work in review. The agent has stopped, so the lease and the slot end."""

    work: Snapshot
    batch: Annotated[tuple[BatchMember, ...], Field(max_length=MAX_BATCH_SIZE)] = add_field(())
    maker: AgentInfo | None = None
    traffic: Traffic = Traffic()


class FailAttempt(LeasedCommand, by=Role.PROPOSER):
    """Report that the agent has stopped without a candidate. This uses up a try."""

    reason: DisplayText
    output: DisplayText = ""
    salvage: Snapshot | None = None
    traffic: Traffic = Traffic()
    final: bool = False
    """Whether another try by this agent would end the same way."""
    obstacle: BlockingErrorKind | None = None


class Release(GoalCommand, by=Role.PROPOSER):
    """Report that an attempt's processes are gone, and keep its work. This needs no lease."""

    attempt: AttemptId
    nonce: Name
    salvage: Snapshot | None = None
    traffic: Traffic = Traffic()


class CancelAttempt(GoalCommand, by=SUBMITTERS | {Role.PROPOSER, Role.RECONCILER}):
    """Stop one attempt. Its agent gets no further try."""

    attempt: AttemptId


class TakeLease(GoalCommand, by=frozenset({Role.VALIDATOR, Role.PROMOTER})):
    """Take the lease for a baseline, a validation, a promotion or an effect."""

    step: Literal[Step.BASELINE, Step.VALIDATE, Step.PROMOTE, Step.EFFECT]
    attempt: AttemptId | None = None
    effect: EffectId | None = None
    task: TaskId | None = None
    worker: Name | None = add_field(None)


MAX_PROGRESS_ENTRIES = 16


class Renew(LeasedCommand, by=WORKERS):
    """Extend a lease by its term. This stores no receipt."""

    progress: Annotated[tuple[RunProgress, ...], Field(max_length=MAX_PROGRESS_ENTRIES)] = (
        add_field(())
    )
    """The runs of checks that are under way."""


class ReportFault(LeasedCommand, by=WORKERS):
    """Release a lease because Purrallel itself failed. The step is retried a few times."""

    reason: DisplayText


class ReportObstacle(LeasedCommand, by=WORKERS):
    """Release a lease because of an error that only a user can fix."""

    obstacle: BlockingErrorKind
    reason: DisplayText


class RecordBaseline(LeasedCommand, by=Role.VALIDATOR):
    """Store how the checks do on the base, which lets the agents start."""

    baseline: Baseline
    base: Base | None = None
    """For a task: the goal's base, merged with the work of the tasks that it needs."""
    conflicts: tuple[DisplayText, ...] = ()


class RecordEvidence(LeasedCommand, by=Role.VALIDATOR):
    """Store the judgement of a candidate."""

    evidence: Evidence
    checkpoint: Digest | None = None
    batch: Annotated[tuple[BatchMember, ...], Field(max_length=MAX_BATCH_SIZE)] = add_field(())
    """The attempt's batch, with evidence for each member. Without that, the batch is split."""
    traffic: Traffic = Traffic()
    """The reviewing agent's traffic."""


class ApplyPolicy(LeasedCommand, by=Role.PROMOTER):
    """Give the lease back, and apply the project's current policy to the goal."""


class MoveBase(LeasedCommand, by=Role.PROMOTER):
    """Report that the target has moved. The candidate is rebased, and validated again."""

    base: Base
    batch_limit: Annotated[int, Field(ge=1)] | None = add_field(None)
    """The most changes in the rebase's batch, if a later one is based on what the target lacks."""


class Accept(LeasedCommand, by=Role.PROMOTER):
    """Make this commit the goal's one delivery. From here on, a cancel is too late."""

    commit: Commit
    onto: Commit | None = None
    """For a merge, the tip of the target branch."""


class ConfirmDelivery(LeasedCommand, by=Role.PROMOTER):
    """End a goal whose delivery's effects are all done."""

    commit: Commit
    decision: Digest | None = None


class ProposeEffect(GoalCommand, by=SUBMITTERS | {Role.AGENT}):
    """Record a call of a tool that acts outside the sandbox. This does not execute it."""

    tool: Name
    arguments: dict[str, JsonValue]


class DispatchEffect(EffectCommand, by=SUBMITTERS | {Role.AGENT}):
    """Have a proposal carried out, unless that could make it happen twice."""

    hash: Digest


class ApproveEffect(EffectCommand, by=Role.OWNER):
    """Let exactly this proposal be carried out, and dispatch it."""

    hash: Digest
    note: DisplayText = add_field("")


class BeginEffect(LeasedCommand, by=Role.PROMOTER):
    """Say, as the executor and before acting, that this proposal is about to be carried out."""

    effect: EffectId
    hash: Digest


class AcknowledgeEffect(EffectCommand, by=Role.PROMOTER):
    """Report an execution's outcome. This needs no lease, since a late report is still true."""

    hash: Digest
    execution: int
    report: ExecutionReport
    output: DisplayText = ""


class ConfirmEffect(EffectCommand, by=SUBMITTERS | {Role.AGENT}):
    """Say, as the caller, that the executor's acknowledgement has arrived."""

    hash: Digest


class ObserveEffect(EffectCommand, by=SUBMITTERS):
    """Have an observer look at an effect's destination."""


class RecordObservation(LeasedCommand, by=Role.PROMOTER):
    """Pass on an observer's two samples. Furrboard compares them with the proposal."""

    effect: EffectId
    samples: tuple[Sample, Sample]


class FinishEffect(LeasedCommand, by=Role.PROMOTER):
    """Give back the lease on an effect."""


class SettleEffect(EffectCommand, by=Role.OWNER):
    """Say what became of an effect that is unknown, or refuse one that awaits approval."""

    state: Literal[EffectState.DONE, EffectState.ABSENT]
    note: DisplayText = ""


class KeepPack(LeasedCommand, by=Role.PROPOSER):
    """Record an attempt's context pack, before its agent starts."""

    pack: Digest


class AskForHelp(GoalCommand, by=Role.AGENT):
    """Put a question to the goal's people. The agent goes on meanwhile."""

    question: DisplayText


class DisputeTest(GoalCommand, by=Role.AGENT):
    """Say, as an author, that a tester's test is wrong. A person will decide."""

    test: DisplayText
    reason: DisplayText


class ApplyMessage(GoalCommand, by=Role.AGENT):
    """Save a message for this attempt, and move its applied cursor to it: both or neither."""

    message: ReceivedMessage


class KnowledgeCommand(Command):
    record: RecordId
    version: Annotated[int, Field(ge=1, le=1000)] = 1


class WriteRecord(KnowledgeCommand, by=SUBMITTERS | {Role.AGENT}):
    """Propose a claim: as a new record, or as the version that follows a record's latest."""

    checkout: AbsolutePath
    claim: Claim
    only_for: GoalId | None = None

    @property
    def project(self) -> ProjectId:
        return derive_project_id(self.checkout)


class DecideRecord(KnowledgeCommand, by=SUBMITTERS):
    """Verify, dispute or retire a record's latest version."""

    project: ProjectId
    state: RecordState
    reason: DisplayText = ""


class ExpireLeases(GoalCommand, by=Role.RECONCILER):
    """End the goal's leases whose deadline has passed."""
