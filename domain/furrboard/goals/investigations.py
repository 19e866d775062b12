"""What an authorisation lets an investigation do: start, and send one request after another."""

from datetime import datetime, timedelta

from purrallel.commands import AdmitRequest
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.models.errors import Code, Refused
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import PERSON
from purrallel.models.ids import derive_project_id
from purrallel.models.results.authorisations import AuthorisationRecord

_HINT = "An owner can record one with `purrallel authorisation record FILE`."


def require_covered(
    spec: ResolvedSpec, recorded: AuthorisationRecord | None, now: datetime
) -> AuthorisationRecord:
    """Return the authorisation as it stands at `now`, provided that it allows this goal."""
    investigation = spec.investigation
    assert investigation is not None
    if recorded is None or recorded.project not in (None, derive_project_id(spec.checkout)):
        name = investigation.authorisation
        raise Refused(Code.UNAUTHORISED, f"This project has no authorisation {name}. {_HINT}")
    recorded = recorded.model_copy(update={"now": now})
    if recorded.inactive_reason:
        raise Refused(
            Code.UNAUTHORISED, f"{recorded.inactive_reason} Nothing runs without a current one."
        )

    authorisation = recorded.authorisation
    if reason := authorisation.find_scope_violation(
        "GET", investigation.target, investigation.revision_at
    ):
        raise Refused(
            Code.UNAUTHORISED,
            f"The investigation needs GET "
            f"{investigation.target}{investigation.revision_at}, and {reason}. "
            "`purrallel authorisation` lists what is covered.",
        )
    if authorisation.evidence.person and spec.review != PERSON:
        raise Refused(
            Code.UNAUTHORISED,
            f"{authorisation.name} requires that a person approves each finding. Add: "
            f'review = "person"',
        )
    return recorded


def admit(record: GoalRecord, command: AdmitRequest, context: Context) -> None:
    """Allow one request to the target, if it is within the authorisation's scope and rate."""
    leases.require_held(record, context, command.grant)
    if context.authorisation is None:
        raise Refused(Code.UNAUTHORISED, f"{record.goal.id} is not an investigation.")
    authorisation, last = context.authorisation.authorisation, context.authorisation.last_request_at
    if reason := authorisation.find_scope_violation(command.method, command.target, command.path):
        raise Refused(Code.OUT_OF_SCOPE, reason)
    if last and context.now < last + timedelta(seconds=authorisation.interval):
        raise Refused(
            Code.TOO_FAST,
            f"{authorisation.name} allows {authorisation.requests_per_minute} a minute",
        )
