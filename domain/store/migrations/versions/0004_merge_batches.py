"""The changes that an attempt rebases and validates together with its own."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("attempts", sa.Column("batch", JSONB, nullable=False, server_default="[]"))
    op.alter_column("attempts", "batch", server_default=None)
    op.add_column("attempts", sa.Column("batch_limit", sa.Integer()))
