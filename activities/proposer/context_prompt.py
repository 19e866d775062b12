"""The part of an agent's prompt that others wrote: its context pack, and what it inherits."""

import asyncio
from collections.abc import Sequence

from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.agents.prompts.quoting import (
    UNTRUSTED,
    get_message_fields,
    get_record_fields,
    quote_entries,
)
from purrallel.client.worker import WorkerClient
from purrallel.commands import KeepPack
from purrallel.domain.purrmind import packs
from purrallel.git.citations import list_cited_paths, read_blob_ids
from purrallel.knowledge import BlobIds, Pack, Record
from purrallel.models.ids import Commit
from purrallel.models.snapshots import Snapshot
from purrallel.models.views import AttemptView, GoalView
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.support.text import format_count

_MAX_MESSAGES, _MAX_MESSAGE_LENGTH = 8, 2000
_STATES = "`verified` was confirmed by a person besides its author. `proposed` is only a claim."


async def build_context_prompt(
    env: GoalEnvironment,
    lease: HeldLease,
    agent_core: WorkerClient,
    goal: GoalView,
    attempt: AttemptView,
) -> str:
    """Record the attempt's context pack on the board, and return that part of its prompt.

    An attempt that continues earlier ones gets their pack, and also their notes and messages.
    """
    earlier = _list_continued(goal, attempt)
    artifacts = lease.core.artifacts(goal.project)
    ranked = await agent_core.knowledge.list_task_records()
    if digest := next((previous.pack for previous in earlier if previous.pack), None):
        pack = Pack.model_validate_json(await artifacts.get(digest))
    else:
        start, files = await _read_start_files(env, attempt.start, ranked)
        lineage = packs.get_lineage(goal.goal, goal.revises)
        pack = packs.select(ranked, goal.project, lineage, start, files)
        digest = await artifacts.put(pack.encoded)
    await lease.report(KeepPack(grant=lease.grant, pack=digest))

    inherited = await _format_inherited(env, lease.core, attempt.start, earlier, ranked)
    return "".join(f"\n{part}\n" for part in (*_format_pack(pack, digest), *inherited))


def _list_continued(goal: GoalView, attempt: AttemptView) -> list[AttemptView]:
    """The attempts whose work this one continues, latest first."""
    earlier = goal.get_attempt(attempt.continues)
    return [earlier, *_list_continued(goal, earlier)] if earlier else []


async def _read_start_files(
    env: GoalEnvironment, work: Snapshot | None, records: Sequence[Record]
) -> tuple[Commit, BlobIds]:
    """The commit that the agent starts from, and what the cited files hold there."""
    commit, paths = (work or env.terms.base).commit, list_cited_paths(records)

    def read_files() -> BlobIds:
        if work:
            env.repository.receive(work)
        return read_blob_ids(env.repository.git, commit, paths)

    return commit, await asyncio.to_thread(read_files) if paths else {}


def _format_pack(pack: Pack, digest: str) -> list[str]:
    parts = []
    if pack.records:
        parts.append(f"What others have recorded about this project. {UNTRUSTED} {_STATES}")
        parts.append(quote_entries(get_record_fields(record, []) for record in pack.records))
    if pack.stale:
        parts.append(f"Left out, because files that they cite have changed: {len(pack.stale)}.")
    if pack.no_room:
        parts.append(f"There was no room for {format_count(pack.no_room, 'more record')}.")
    if pack.stale or pack.no_room:
        parts[-1] += " The tool `search_knowledge` finds them."
    return [f"# Knowledge (context pack {digest})", *parts] if parts else []


async def _format_inherited(
    env: GoalEnvironment,
    core: WorkerClient,
    start: Snapshot | None,
    earlier: Sequence[AttemptView],
    ranked: Sequence[Record],
) -> list[str]:
    authors, parts = {attempt.id for attempt in earlier}, []
    if notes := packs.select_within_limit(record for record in ranked if record.author in authors):
        _, files = await _read_start_files(env, start, notes)
        parts += ["# Notes of the attempts that you continue", f"{UNTRUSTED} {_STATES}"]
        parts.append(
            quote_entries(
                get_record_fields(record, record.claim.changed(files)) for record in notes
            )
        )

    recipients = [attempt for attempt in reversed(earlier) if attempt.applied_cursor]
    if messages := [
        message for attempt in recipients for message in await core.applied_messages(attempt.id)
    ]:
        latest = messages[-_MAX_MESSAGES:]
        parts += ["# Messages to the attempts that you continue", UNTRUSTED]
        parts.append(
            quote_entries(get_message_fields(message, _MAX_MESSAGE_LENGTH) for message in latest)
        )
        if len(messages) > len(latest):
            parts.append(f"Those are the last {len(latest)} of {len(messages)}.")
    return parts
