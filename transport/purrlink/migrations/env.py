"""Alembic's entry point for Purrlink. `purrallel.domain.postgres` hands it an open transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
