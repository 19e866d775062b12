"""The pages that report on all goals at once: the audit log, and the statistics."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response

from purrallel.commands import WORKERS
from purrallel.domain.store.queries import statistics
from purrallel.models.results.stats import Day
from purrallel.models.views import Cost
from purrallel.support.text import truncate
from purrallel.transport.console.session import SignedIn

router = APIRouter()

_PAGE_SIZE = 50


@router.get("/audit")
async def show_audit_log(
    session: SignedIn,
    before: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
    goal: Annotated[str, Query(max_length=200)] = "",
    by: Annotated[str, Query(max_length=200)] = "",
) -> Response:
    filters = {"goal": goal.strip(), "by": by.strip()}
    events = await session.read.list_latest_events(_PAGE_SIZE + 1, before, *filters.values())
    accounts = await session.read.list_accounts()
    rows = [
        (event, truncate(json.dumps(event.arguments, indent=2, ensure_ascii=False), 8000))
        for event in events[:_PAGE_SIZE]
    ]
    return await session.render_page(
        "audit.html",
        events=rows,
        asked=filters,
        people=[
            account.name for account in accounts if not WORKERS.intersection(account.roles.values())
        ],
        workers=[
            account.name for account in accounts if WORKERS.intersection(account.roles.values())
        ],
        more=len(events) > _PAGE_SIZE,
    )


@router.get("/stats")
async def show_stats(session: SignedIn, days: Annotated[int, Query(ge=1, le=366)] = 14) -> Response:
    report = await statistics.get_stats(session.read, days)
    by_date = {entry.day: entry for entry in report.by_day}
    today, zero_cost = datetime.now(UTC).date(), Cost(usd=0, unknown=False)
    calendar = [
        by_date.get(day) or Day(day=day, delivered=0, failed=0, cancelled=0, open=0, cost=zero_cost)
        for day in (today - timedelta(ago) for ago in reversed(range(days)))
    ]
    return await session.render_page("stats.html", stats=report, calendar=calendar)
