"""Schedules, what triggered each goal, and what became of its pull request."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("goals", sa.Column("trigger", JSONB))
    op.add_column("goals", sa.Column("pull_request_state", sa.Text()))
    op.add_column("goals", sa.Column("pull_request_note", sa.Text()))
    parts = (sa.text(f"(trigger ->> '{name}')") for name in ("source", "subject", "round"))
    op.create_index("goals_trigger_ix", "goals", ["engagement", *parts], unique=True)

    texts = ("engagement", "project", "file", "when", "branch", "objective", "submitted_by")
    op.create_table(
        "schedules",
        sa.Column("id", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("terms", JSONB, nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("next_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_at", sa.DateTime(timezone=True)),
        sa.Column("last_goal", sa.Text()),
        sa.Column("skipped", sa.Text()),
        sa.UniqueConstraint(
            "engagement", "project", "file", name="schedules_engagement_project_file_uq"
        ),
        sa.ForeignKeyConstraint(["engagement", "project"], ["projects.engagement", "projects.id"]),
    )
