"""Which worker holds each lease, so that a workflow that starts anew can find it."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("leases", sa.Column("worker", sa.Text()))
