"""For each revision, retry, merge and rollback, the goal with which its work began."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("goals", sa.Column("story", sa.Text()))
    op.create_index("goals_story_ix", "goals", ["story"])
    op.execute("""
        WITH RECURSIVE stories AS (
            SELECT id, id AS first FROM goals WHERE revises IS NULL AND origin IS NULL
            UNION ALL
            SELECT goals.id, stories.first
            FROM goals JOIN stories ON stories.id = coalesce(revises->>'goal', origin->>'goal')
        )
        UPDATE goals SET story = first FROM stories
        WHERE goals.id = stories.id AND goals.id != first
    """)
