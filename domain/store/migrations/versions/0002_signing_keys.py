"""The workers' public keys, and an index of the goals that are open."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "signing_keys",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("pem", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["engagement"], ["engagements.id"], name="signing_keys_engagement_fk"
        ),
        sa.PrimaryKeyConstraint("engagement", "role", "pem", name="signing_keys_pk"),
    )
    op.create_index(
        "goals_created_at_ix", "goals", ["created_at"], postgresql_where="ended_at IS NULL"
    )
