"""The command table has a row for every command, and each row fits its command."""

import pytest

from purrallel import commands
from purrallel.domain.store.board.dispatch import TABLE, Needs


def test_every_command_has_a_row():
    assert set(TABLE) == set(commands.COMMANDS.values())


@pytest.mark.parametrize("command", TABLE, ids=lambda command: command.name)
def test_a_row_locks_what_its_command_names(command):
    row, names = TABLE[command], {*command.model_fields, *dir(command)}

    assert row.rule or row.write
    assert (Needs.GOAL in row.needs) == ("goal" in names)
    assert (Needs.NEW_GOAL in row.needs) == ("terms" in names and "goal" not in names)
    assert (Needs.KNOWLEDGE in row.needs) == ("record" in names)
    assert (Needs.SCHEDULE in row.needs) == ("schedule" in names)
    assert bool(row.needs & (Needs.PROJECT | Needs.KNOWLEDGE)) == ("project" in names)
    if row.rule or row.needs & (Needs.LIMITS | Needs.POLICY | Needs.MERGE_QUEUE):
        assert Needs.GOAL in row.needs
