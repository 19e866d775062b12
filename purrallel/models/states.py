"""The states, steps and roles that appear in commands and views."""

from enum import StrEnum


class GoalState(StrEnum):
    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    BLOCKED = "blocked"
    DELIVERED = "delivered"
    ANSWERED = "answered"  # A question has its answer, which nobody validates.
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (GoalState.RUNNING, GoalState.AWAITING_APPROVAL, GoalState.BLOCKED)


class AttemptState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    IN_REVIEW = "in_review"
    VALIDATED = "validated"  # It passed, and waits for its rivals, a person or the promoter.
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    FAILED = "failed"  # The agent gave no candidate.
    LOST = "lost"  # Purrallel itself failed. This uses up none of the agent's tries.
    SUPERSEDED = "superseded"
    CANCELLED = "cancelled"
    PLANNED = "planned"  # An attempt by the Chief, whose plan was admitted.
    ANSWERED = "answered"
    HANDED_OFF = "handed_off"  # Another agent carries on. This uses up no try either.


class TaskKind(StrEnum):
    WHOLE = "whole"  # The goal itself. In a team, it integrates the parts.
    PLAN = "plan"
    PART = "part"
    TESTS = "tests"  # A tester writes the tests, before the whole is worked on.


class TaskState(StrEnum):
    WAITING = "waiting"
    OPEN = "open"
    IN_REVIEW = "in_review"
    DONE = "done"
    FAILED = "failed"
    ABANDONED = "abandoned"


class BlockingErrorKind(StrEnum):
    """Why a goal could not be worked on at all."""

    INPUT = "input"
    ENVIRONMENT = "environment"


class Risk(StrEnum):
    R0 = "R0"  # It only reads.
    R1 = "R1"  # A new local branch or file.
    R2 = "R2"  # It changes something outside Purrallel, and can be undone.
    R3 = "R3"  # A person approves this digest first.


class DeliveryMode(StrEnum):
    """How a goal is delivered. Each begins with a new branch."""

    BRANCH = "branch"
    MERGE = "merge"
    PULL_REQUEST = "pull_request"


class Role(StrEnum):
    OWNER = "owner"
    MEMBER = "member"
    VIEWER = "viewer"
    AGENT = "agent"
    PROPOSER = "proposer"
    VALIDATOR = "validator"
    PROMOTER = "promoter"
    RECONCILER = "reconciler"


class Step(StrEnum):
    """What a lease is for."""

    BASELINE = "baseline"
    PROPOSE = "propose"
    VALIDATE = "validate"
    PROMOTE = "promote"
    EFFECT = "effect"

    @property
    def role(self) -> Role:
        """The only role that may take this step."""
        if self in (Step.PROMOTE, Step.EFFECT):
            return Role.PROMOTER
        return Role.PROPOSER if self is Step.PROPOSE else Role.VALIDATOR
