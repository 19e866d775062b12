"""The command table: for each command, what the board locks and reads, and what applies it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Flag, auto
from typing import Any

from purrallel import commands as c
from purrallel.domain.furrboard.attempts import handoff, proposals, reviews, spending, steps
from purrallel.domain.furrboard.delivery import acceptance, merge_queue, pull_requests
from purrallel.domain.furrboard.effects import callers, executors
from purrallel.domain.furrboard.goals import investigations, lifecycle
from purrallel.domain.furrboard.rules import Result, Rule
from purrallel.domain.furrboard.teams import plans, teamwork, tests_first
from purrallel.domain.store.accounts import accounts
from purrallel.domain.store.artifacts import retention
from purrallel.domain.store.board import (
    authorisations,
    batches,
    inboxes,
    knowledge,
    limits,
    new_goals,
    projects,
    schedules,
)
from purrallel.domain.store.board.transaction import Transaction


class Needs(Flag):
    """What the board locks or reads for a command. Locks are always taken in this order."""

    NOTHING = 0
    GOAL = auto()
    """Lock `command.goal`. The caller's role is the one that it has in that goal's project."""
    NEW_GOAL = auto()
    """The caller's role is the one that it has in the project of `command.terms`."""
    KNOWLEDGE = auto()
    """Lock `command.record`. The caller's role is the one that it has in `command.project`."""
    SCHEDULE = auto()
    """Lock `command.schedule`. The caller's role is the one that it has in its project."""
    AUTHORISATION = auto()
    """If the goal is an investigation, lock its authorisation and check that it still holds."""
    WAITING_GOALS = auto()
    """If the goal is in a merge queue, lock those behind it and give them to the rule."""
    LIMITS = auto()
    """Lock the limits on slots and money, and give them to the rule."""
    POLICY = auto()
    """Lock the project's policy. Every rule can read it, but this keeps it from changing."""
    MERGE_QUEUE = auto()
    """Tell the rule which goal is ahead of this one in the merge queue."""
    PROJECT = auto()
    """Refuse a `command.project` that does not exist."""


GOAL, NEW_GOAL, KNOWLEDGE, SCHEDULE, AUTHORISATION, *_OTHERS = Needs
WAITING_GOALS, LIMITS, POLICY, MERGE_QUEUE, PROJECT = _OTHERS


@dataclass(frozen=True)
class Row:
    needs: Needs
    rule: Rule[Result] | None = None
    """The pure function that changes the locked goal's record."""
    write: Callable[[Transaction, Any], Awaitable[None]] | None = None
    """Writes whatever lies outside that record. It runs after the rule."""
    _: KW_ONLY
    wakes: bool = True
    """False for a workflow's own step, of which the goal's workflows need not be told."""
    recorded: bool = True
    """False if the command leaves no receipt, no audit event and no new revision."""


TABLE: Mapping[type[c.Command], Row] = {
    # Goals
    c.SubmitGoal: Row(NEW_GOAL | AUTHORISATION, write=new_goals.submit),
    c.ReviseGoal: Row(GOAL | AUTHORISATION, write=new_goals.revise),
    c.FollowUp: Row(GOAL, write=new_goals.open_follow_up),
    c.AnswerAboutFailures: Row(GOAL, lifecycle.record_known_failures),
    c.CancelGoal: Row(GOAL, lifecycle.cancel),
    c.RecordPullRequest: Row(GOAL, pull_requests.record_state),
    # Schedules
    c.SaveSchedule: Row(NEW_GOAL | AUTHORISATION, write=schedules.save),
    c.PauseSchedule: Row(SCHEDULE, write=schedules.pause),
    c.RemoveSchedule: Row(SCHEDULE, write=schedules.remove),
    c.RunSchedule: Row(SCHEDULE, write=schedules.run),
    # Leases
    c.TakeLease: Row(GOAL | MERGE_QUEUE, steps.acquire_lease, wakes=False),
    c.Renew: Row(GOAL, steps.renew, wakes=False, recorded=False),
    c.ReportFault: Row(GOAL, steps.report_fault, wakes=False),
    c.ReportObstacle: Row(GOAL, steps.report_blocker, wakes=False),
    c.ExpireLeases: Row(GOAL, steps.expire),
    # Attempts
    c.Assign: Row(
        GOAL | WAITING_GOALS | LIMITS, proposals.assign, accounts.issue_for_attempt, wakes=False
    ),
    c.ReserveMoney: Row(GOAL | LIMITS, spending.reserve, wakes=False),
    c.AdmitRequest: Row(
        GOAL | AUTHORISATION, investigations.admit, authorisations.record_request, wakes=False
    ),
    c.SubmitCandidate: Row(GOAL, proposals.submit, wakes=False),
    c.AnswerQuestion: Row(GOAL, proposals.record_answer),
    c.FailAttempt: Row(GOAL, proposals.fail, wakes=False),
    c.GiveUp: Row(GOAL, proposals.record_give_up),
    c.Release: Row(GOAL, proposals.release),
    c.AttestStopped: Row(GOAL, proposals.record_attestation),
    c.HandOff: Row(GOAL, handoff.transfer_attempt),
    c.CancelAttempt: Row(GOAL, lifecycle.cancel_attempt),
    # Reviews and delivery
    c.RecordBaseline: Row(GOAL, reviews.record_baseline, wakes=False),
    c.RecordEvidence: Row(
        GOAL, reviews.record_evidence, batches.add_errors_to_followers, wakes=False
    ),
    c.Approve: Row(GOAL, reviews.decide),
    c.Reject: Row(GOAL, reviews.decide),
    c.ApplyPolicy: Row(GOAL, acceptance.apply_policy, wakes=False),
    c.MoveBase: Row(GOAL, merge_queue.move_base, wakes=False),
    c.Accept: Row(
        GOAL | WAITING_GOALS | POLICY, acceptance.accept, batches.accept_followers, wakes=False
    ),
    c.ConfirmDelivery: Row(GOAL, acceptance.confirm, wakes=False),
    c.RetryPromotion: Row(GOAL, acceptance.retry),
    # Effects
    c.ProposeEffect: Row(GOAL, callers.propose),
    c.DispatchEffect: Row(GOAL | POLICY, callers.dispatch),
    c.ApproveEffect: Row(GOAL | POLICY, callers.approve),
    c.ConfirmEffect: Row(GOAL, callers.confirm),
    c.ObserveEffect: Row(GOAL, callers.request_observation),
    c.SettleEffect: Row(GOAL, callers.resolve),
    c.BeginEffect: Row(GOAL, executors.begin, wakes=False),
    c.AcknowledgeEffect: Row(GOAL, executors.acknowledge, wakes=False),
    c.RecordObservation: Row(GOAL, executors.observe, wakes=False),
    c.FinishEffect: Row(GOAL, executors.finish, wakes=False),
    # Teams and knowledge
    c.GrantMandate: Row(GOAL, plans.grant),
    c.RevokeMandate: Row(GOAL, plans.revoke),
    c.ProposePlan: Row(GOAL, plans.propose),
    c.DecidePlan: Row(GOAL, plans.decide),
    c.EndPlanning: Row(GOAL, proposals.end_planning, wakes=False),
    c.KeepPack: Row(GOAL, teamwork.save_pack, wakes=False),
    c.AskForHelp: Row(GOAL, teamwork.request_help),
    c.DisputeTest: Row(GOAL, tests_first.record_dispute),
    c.ApplyMessage: Row(GOAL, teamwork.apply_message, inboxes.save),
    c.WriteRecord: Row(KNOWLEDGE, write=knowledge.write),
    c.DecideRecord: Row(KNOWLEDGE, write=knowledge.decide),
    # Administration, for which the caller's role is the one that it has in the whole engagement
    c.AddProject: Row(Needs.NOTHING, write=lambda tx, command: projects.add(tx, command.checkout)),
    c.SetLimit: Row(PROJECT, write=limits.set_limit),
    c.SetPrice: Row(Needs.NOTHING, write=projects.set_price),
    c.SetPolicy: Row(PROJECT, write=projects.set_policy),
    c.RecordAuthorisation: Row(PROJECT, write=authorisations.record),
    c.RevokeAuthorisation: Row(Needs.NOTHING, write=authorisations.revoke),
    c.ApplyRetention: Row(Needs.NOTHING, write=retention.expire),
    c.SetRole: Row(PROJECT, write=accounts.set_role),
    c.IssueToken: Row(Needs.NOTHING, write=accounts.issue),
    c.RevokeTokens: Row(Needs.NOTHING, write=accounts.revoke),
    c.BeginEpoch: Row(Needs.NOTHING, write=accounts.begin_epoch),
    c.RegisterKey: Row(Needs.NOTHING, write=accounts.register_key),
}
