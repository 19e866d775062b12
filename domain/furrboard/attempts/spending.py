"""An attempt's slot and money: reserved before use, and freed once its processes are gone."""

from collections.abc import Collection, Iterable

from purrallel.commands import ReserveMoney
from purrallel.domain.furrboard.attempts import leases
from purrallel.domain.furrboard.record import Attempt, Charge, Context, GoalRecord
from purrallel.models.agents import Provider
from purrallel.models.money import Allowance, Spend, Traffic, format_usd, to_micros
from purrallel.models.states import Step
from purrallel.models.views import Limit
from purrallel.support.text import format_count

INITIAL_RESERVATION = 100_000
"""The first reservation of an attempt, in millionths of a dollar. Its gateway asks for more."""


def open_charge(record: GoalRecord, attempt: Attempt, context: Context) -> None:
    agent = record.get_agent(attempt)
    if agent.providers:
        charge = _ensure_charge(record, attempt, agent.providers[0])
        charge.unknown = agent.subscription
        charge.reserved = compute_allowance(
            record, context.limits, charge, INITIAL_RESERVATION
        ).granted


def reserve(record: GoalRecord, command: ReserveMoney, context: Context) -> Allowance:
    lease = leases.require_held(record, context, command.grant)
    review = 0 if lease.step is Step.PROPOSE else lease.fence
    charge = _ensure_charge(record, record.get_attempt(lease.attempt), command.provider, review)
    spent, reserved = charge.known + charge.at_most, charge.reserved
    _record_spend(charge, command.spend)
    charge.reserved = min(command.keep, reserved)

    more_spent, more_reserved = charge.known + charge.at_most - spent, charge.reserved - reserved
    limits = (
        limit.model_copy(
            update={"spent": limit.spent + more_spent, "reserved": limit.reserved + more_reserved}
        )
        for limit in context.limits
    )
    allowed = compute_allowance(record, limits, charge, command.want)
    charge.reserved += allowed.granted
    return allowed


def close_charges(
    record: GoalRecord, attempt: Attempt, traffic: Traffic | None, review: int = 0
) -> None:
    """Close an attempt's charges. With no `traffic`, all that was reserved may have been spent."""
    for provider, spend in traffic.spends.items() if traffic else ():
        _record_spend(_ensure_charge(record, attempt, provider, review), spend)
    for charge in record.charges:
        if (charge.attempt, charge.review) == (attempt.id, review):
            if traffic is None:
                charge.at_most += charge.reserved
                charge.unknown = True
            charge.reserved = 0
    if traffic:
        attempt.refused = tuple(dict.fromkeys((*attempt.refused, *traffic.refused)))


def close_lost_review_charges(record: GoalRecord) -> None:
    """Close the charges of reviewing agents whose validation lease ended without a report."""
    live = {
        (lease.attempt, lease.fence)
        for lease in record.leases
        if lease.step is Step.VALIDATE and not lease.ended
    }
    for charge in record.charges:
        if charge.review and charge.reserved and (charge.attempt, charge.review) not in live:
            close_charges(record, record.get_attempt(charge.attempt), None, charge.review)


def _record_spend(charge: Charge, spend: Spend) -> None:
    """Record reported spending. A report holds totals, so a late or repeated one does no harm."""
    charge.known = max(charge.known, spend.known)
    charge.at_most = max(charge.at_most, spend.at_most)
    charge.unknown |= spend.unknown


def _ensure_charge(
    record: GoalRecord, attempt: Attempt, provider: Provider, review: int = 0
) -> Charge:
    for charge in record.charges:
        if (charge.attempt, charge.provider, charge.review) == (attempt.id, provider, review):
            return charge
    goal = record.goal
    where = {"goal": goal.id, "engagement": goal.engagement, "project": goal.project}
    record.charges.append(Charge(attempt=attempt.id, provider=provider, review=review, **where))
    return record.charges[-1]


def filter_limits(limits: Iterable[Limit], providers: Collection[Provider]) -> list[Limit]:
    return [limit for limit in limits if limit.scope != "provider" or limit.name in providers]


def describe_shortage(limits: Iterable[Limit], providers: Collection[Provider]) -> str | None:
    """Say which limit an attempt that calls `providers` must wait for, or None if it can start."""
    for limit in filter_limits(limits, providers):
        about = f"the {limit.scope} {limit.name}"
        if limit.slots is not None and limit.held >= limit.slots:
            slots = format_count(limit.slots, "slot")
            return f"waiting for a slot: {about} has {slots}, and {limit.held} in use"
        # A batch's budget is never raised, so an attempt does not wait for it: it starts and fails.
        if (
            providers
            and limit.money is not None
            and _get_remaining(limit) <= 0
            and limit.scope != "batch"
        ):
            return (
                f"waiting for money: {about} has {format_usd(limit.money)}, "
                f"with {format_usd(limit.spent)} spent "
                f"and {format_usd(limit.reserved)} reserved"
            )
    return None


def compute_allowance(
    record: GoalRecord, limits: Iterable[Limit], charge: Charge, requested: int
) -> Allowance:
    """Grant `charge` up to `requested` more. `record` and `limits` must include its amounts."""
    bounds = [
        limit for limit in filter_limits(limits, [charge.provider]) if limit.money is not None
    ]
    mandate = record.goal.mandate
    spent = sum(item.known + item.at_most for item in record.charges)
    reserved = sum(item.reserved for item in record.charges)
    bounds += [
        Limit(scope=scope, name="", money=to_micros(budget), spent=spent, reserved=reserved)
        for scope, budget in {
            "goal": record.goal.terms.budget,
            "mandate": mandate.limits.budget if mandate else None,
        }.items()
        if budget is not None
    ]
    if not bounds:
        return Allowance(granted=requested, limit=None, left=None, held_elsewhere=0)

    # Name the budget that would have the least left even if every reservation were freed.
    last = min(bounds, key=lambda limit: _get_remaining(limit) + limit.reserved)
    available = max(min(map(_get_remaining, bounds)), 0)
    owner = f"the {last.scope} {last.name}".rstrip() + "'s"
    return Allowance(
        granted=min(requested, available),
        limit=f"{owner} budget of {format_usd(last.money or 0)}",
        left=max(available - requested, 0),
        held_elsewhere=max(_get_remaining(last) + last.reserved - charge.reserved - available, 0),
    )


def _get_remaining(limit: Limit) -> int:
    return (limit.money or 0) - limit.spent - limit.reserved
