"""Purrlink's first tables."""

from alembic import op

revision = "0001"
down_revision = None

_TABLES = [
    """
    CREATE TABLE counters (
        engagement text COLLATE "C" PRIMARY KEY,
        head bigint NOT NULL DEFAULT 0,   -- The last position that was given out.
        floor bigint NOT NULL DEFAULT 0,  -- The last position that is no longer kept.
        fence bigint NOT NULL DEFAULT 0   -- The position of the last revocation.
    )
    """,
    """
    CREATE TABLE entries (
        position bigint NOT NULL,
        at timestamptz NOT NULL DEFAULT now(),
        revision bigint,                  -- For a revocation: the board's.
        engagement text COLLATE "C" NOT NULL,
        key bytea NOT NULL UNIQUE,        -- A hash of the engagement, the sender and its id.
        digest bytea NOT NULL,            -- A hash of what was sent under that id.
        audience text NOT NULL,           -- Topics, with spaces between them.
        content bytea NOT NULL,
        PRIMARY KEY (engagement, position)
    )
    """,
    "CREATE INDEX revocations ON entries (engagement, revision) WHERE revision IS NOT NULL",
    """
    CREATE UNLOGGED TABLE nodes (
        id text PRIMARY KEY,
        seen_at timestamptz NOT NULL,
        present bytea NOT NULL
    )
    """,
]


def upgrade() -> None:
    for statement in _TABLES:
        op.execute(statement)
