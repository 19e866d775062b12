"""Changing the other goals of a merge batch, in the transaction that changes its leader."""

from dataclasses import replace

from purrallel.commands import Accept, RecordEvidence
from purrallel.domain.furrboard.delivery import acceptance, batches
from purrallel.domain.furrboard.record import Context, GoalRecord
from purrallel.domain.store.audit import journal
from purrallel.domain.store.board import records
from purrallel.domain.store.board.transaction import Transaction


async def accept_followers(tx: Transaction, command: Accept) -> None:
    """Each gets an `accept` event of its own in the audit log, under the leader's lease."""
    leader, waiting = tx.record, {record.goal.id: record for record in tx.context.queue}
    chosen = leader.get_attempt(leader.goal.chosen)
    for member in () if leader.delivery else chosen.batch[1:]:
        assert member.work is not None
        # Its own move is only possible from the batch's last commit, where it has nothing to do.
        own = Accept(grant=command.grant, commit=member.work.commit, onto=chosen.last_of_batch)
        operation = f"{tx.operation}/{member.goal}"
        inner = replace(tx, operation=operation, locked=waiting[member.goal], changes=[])
        inner.apply(acceptance.build_follower_rule(leader, member), own)
        await inner.save(new_revision=True, wake=False)
        await journal.write(
            tx.db, tx.context.principal, own, inner.build_receipt(own), inner.changes
        )


async def add_errors_to_followers(tx: Transaction, command: RecordEvidence) -> None:
    """If the command splits a batch, give its errors to each member that is still waiting."""
    if not (command.grant.attempt and command.evidence.errors) or command.batch:
        return
    followers = tx.record.get_attempt(command.grant.attempt).batch[1:]
    attempts = {member.goal: member.attempt for member in followers}

    def add_errors(record: GoalRecord, _command: RecordEvidence, _context: Context) -> None:
        batches.add_errors(record, attempts[record.goal.id], command.evidence.errors)

    for record in await records.lock_behind(tx.db, tx.record.goal) if followers else ():
        if record.goal.id in attempts:
            inner = replace(tx, locked=record, changes=[])
            inner.apply(add_errors, command)
            await inner.save(new_revision=True, wake=False)
