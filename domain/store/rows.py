"""Writing rows to several tables in one statement, which is one round trip to Postgres."""

import json
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

Rows = Mapping[str, Sequence[Mapping[str, object]]]
"""Rows in their JSON form, under the names of their tables."""


class Writer:
    def __init__(self, *, inserts: Sequence[sa.Table] = (), upserts: Sequence[sa.Table] = ()):
        steps = {table.name: _format_insert(table) for table in inserts}
        steps |= {
            table.name: f"{_format_insert(table)} {_format_on_conflict(table)}" for table in upserts
        }
        listed = ", ".join(f"into_{name} AS ({step})" for name, step in steps.items())
        self._names, self._statement = list(steps), sa.text(f"WITH {listed} SELECT")

    async def write(self, db: AsyncConnection, rows: Rows) -> None:
        await db.execute(self._statement, {e: json.dumps(rows.get(e, [])) for e in self._names})


def _format_insert(table: sa.Table) -> str:
    columns = ", ".join(f'"{column.name}"' for column in table.c if column.identity is None)
    source = (
        f"json_populate_recordset(NULL::{table.name}, CAST(CAST(:{table.name} AS text) AS json))"
    )
    return f"INSERT INTO {table.name} ({columns}) SELECT {columns} FROM {source}"


def _format_on_conflict(table: sa.Table) -> str:
    changes = (f'"{e.name}" = excluded."{e.name}"' for e in table.c if not e.primary_key)
    return f"ON CONFLICT ON CONSTRAINT {table.name}_pk DO UPDATE SET {', '.join(changes)}"
