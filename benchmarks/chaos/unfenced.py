"""A board broken on purpose, to test the checker: it accepts writes under stale leases."""

from purrallel.domain.furrboard.attempts import leases
from purrallel.workers.board import service


def get_latest_lease(record, _context, grant, _step=None):
    return record.take_lease(
        leases.format_subject(record, grant.step, grant.attempt, grant.effect, grant.task)
    )


if __name__ == "__main__":
    from purrallel.support import logs

    logs.configure("replica")
    leases.require_held = get_latest_lease
    service.replica()
