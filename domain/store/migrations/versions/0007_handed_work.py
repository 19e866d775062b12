"""What a person was handed of each goal, and which goal revised it."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("goals", sa.Column("handed", JSONB))
    op.add_column("goals", sa.Column("revised_as", sa.Text()))
    op.execute("""
        UPDATE goals SET revised_as = latest.id
        FROM (
            SELECT DISTINCT ON (revises->>'goal') revises->>'goal' AS revised, id
            FROM goals ORDER BY revises->>'goal', created_at DESC
        ) AS latest
        WHERE goals.id = latest.revised
    """)
