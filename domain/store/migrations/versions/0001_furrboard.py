"""Furrboard's first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSON, JSONB, TSVECTOR

revision = "0001"
down_revision = None

_WITHIN_LIMITS = """
CREATE FUNCTION refuse_excess() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    bound limits;
BEGIN
    FOR bound IN
        SELECT * FROM limits
        WHERE engagement = NEW.engagement
            AND (scope = 'engagement' OR name = NEW.project OR NEW.providers ? name)
        ORDER BY scope, name FOR UPDATE
    LOOP
        IF bound.slots < (
            SELECT count(*) FROM reservations
            WHERE engagement = NEW.engagement AND released_at IS NULL
                AND (bound.scope = 'engagement' OR project = bound.name OR providers ? bound.name)
        ) THEN
            RAISE check_violation USING MESSAGE = 'no slot is free in ' || bound.name;
        END IF;
    END LOOP;
    RETURN NULL;
END $$
"""

_WITHIN_BUDGETS = """
CREATE FUNCTION refuse_overdraft() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    bound limits;
BEGIN
    FOR bound IN
        SELECT * FROM limits
        WHERE engagement = NEW.engagement AND money IS NOT NULL
            AND NEW.reserved > coalesce(OLD.reserved, 0)
            AND (scope = 'engagement' OR name IN (NEW.project, NEW.provider))
        ORDER BY scope, name FOR UPDATE
    LOOP
        IF bound.money < (
            SELECT sum(known + at_most + reserved) FROM charges
            WHERE engagement = NEW.engagement
                AND (bound.scope = 'engagement' OR bound.name IN (project, provider))
        ) THEN
            RAISE check_violation USING MESSAGE = 'no money is left in ' || bound.name;
        END IF;
    END LOOP;
    RETURN NULL;
END $$
"""

_APPEND_ONLY = """
CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE check_violation USING MESSAGE = TG_TABLE_NAME || ' is append-only';
END $$
"""


def upgrade() -> None:
    op.create_table(
        "engagements",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("audit_head", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="engagements_pk"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("job", JSONB(), nullable=False),
        sa.Column("wake", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="outbox_pk"),
    )
    op.create_table(
        "accounts",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", JSONB(), nullable=False),
        sa.Column("built_in", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["engagement"], ["engagements.id"], name="accounts_engagement_fk"),
        sa.PrimaryKeyConstraint("engagement", "name", name="accounts_pk"),
    )
    op.create_table(
        "audit_events",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=True),
        sa.Column("event", JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["engagement"], ["engagements.id"], name="audit_events_engagement_fk"
        ),
        sa.PrimaryKeyConstraint("engagement", "position", name="audit_events_pk"),
    )
    op.create_index("audit_events_goal_ix", "audit_events", ["goal"])
    op.create_table(
        "sessions",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("sealed_token", sa.LargeBinary(), nullable=False),
        sa.Column("opened", sa.Boolean(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("fingerprint", name="sessions_pk"),
    )
    op.create_table(
        "authorisations",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=True),
        sa.Column("authorisation", JSONB(), nullable=False),
        sa.Column("recorded_by", sa.Text(), nullable=False),
        sa.Column("recorded_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_by", sa.Text(), nullable=True),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("last_request_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["engagement"], ["engagements.id"], name="authorisations_engagement_fk"
        ),
        sa.PrimaryKeyConstraint("engagement", "name", name="authorisations_pk"),
    )
    op.create_table(
        "epochs",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["engagement"], ["engagements.id"], name="epochs_engagement_fk"),
        sa.PrimaryKeyConstraint("engagement", name="epochs_pk"),
    )
    op.create_table(
        "limits",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=True),
        sa.Column("money", sa.BigInteger(), nullable=True),
        sa.Column("write_off", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["engagement"], ["engagements.id"], name="limits_engagement_fk"),
        sa.PrimaryKeyConstraint("engagement", "scope", "name", name="limits_pk"),
    )
    op.create_table(
        "prices",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("price", JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["engagement"], ["engagements.id"], name="prices_engagement_fk"),
        sa.PrimaryKeyConstraint("engagement", "model", name="prices_pk"),
    )
    op.create_table(
        "projects",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("checkout", sa.Text(), nullable=False),
        sa.Column("shell", JSONB(), nullable=True),
        sa.Column("policy", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["engagement"], ["engagements.id"], name="projects_engagement_fk"),
        sa.PrimaryKeyConstraint("engagement", "id", name="projects_pk"),
    )
    op.create_table(
        "receipts",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("receipt", JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["engagement"], ["engagements.id"], name="receipts_engagement_fk"),
        sa.PrimaryKeyConstraint("engagement", "account", "operation", name="receipts_pk"),
    )
    op.create_table(
        "goals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("terms", JSONB(), nullable=False),
        sa.Column("revises", JSONB(), nullable=True),
        sa.Column("origin", JSONB(), nullable=True),
        sa.Column("mandate", JSONB(), nullable=True),
        sa.Column("sequels", JSONB(), nullable=False),
        sa.Column("submitted_by", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("obstacle", sa.Text(), nullable=True),
        sa.Column("baseline", JSONB(), nullable=True),
        sa.Column("chosen", sa.Text(), nullable=True),
        sa.Column("ruling", JSONB(), nullable=True),
        sa.Column("approval", JSONB(), nullable=True),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("expired_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["engagement", "project"],
            ["projects.engagement", "projects.id"],
            name="goals_engagement_project_fk",
        ),
        sa.PrimaryKeyConstraint("id", name="goals_pk"),
    )
    op.create_index("goals_engagement_ended_at_ix", "goals", ["engagement", "ended_at"])
    op.create_index(
        "goals_project_queued_at_ix",
        "goals",
        ["project", "queued_at"],
        postgresql_where=sa.text("queued_at IS NOT NULL"),
    )
    op.create_table(
        "tokens",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Text(), nullable=True),
        sa.Column("epoch", sa.Integer(), nullable=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["engagement", "account"],
            ["accounts.engagement", "accounts.name"],
            name="tokens_engagement_account_fk",
        ),
        sa.PrimaryKeyConstraint("fingerprint", name="tokens_pk"),
    )
    op.create_table(
        "effects",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("proposal", JSON(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("due", sa.Text(), nullable=True),
        sa.Column("ruling", JSONB(), nullable=True),
        sa.Column("delivers", sa.Text(), nullable=True),
        sa.Column("facts", JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="effects_goal_fk"),
        sa.PrimaryKeyConstraint("id", name="effects_pk"),
    )
    op.create_index("effects_goal_ix", "effects", ["goal"])
    op.create_index(
        "effects_state_ix",
        "effects",
        ["state"],
        postgresql_where=sa.text("state IN ('proposed', 'unknown') OR due IS NOT NULL"),
    )
    op.create_table(
        "leases",
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Text(), nullable=True),
        sa.Column("effect", sa.Text(), nullable=True),
        sa.Column("task", sa.Text(), nullable=True),
        sa.Column("fence", sa.Integer(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended", sa.Boolean(), nullable=False),
        sa.Column("faults", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="leases_goal_fk"),
        sa.PrimaryKeyConstraint("goal", "subject", name="leases_pk"),
    )
    op.create_index(
        "leases_expires_at_ix", "leases", ["expires_at"], postgresql_where=sa.text("NOT ended")
    )
    op.create_table(
        "link_outbox",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("news", JSONB(), nullable=False),
        sa.ForeignKeyConstraint(
            ["engagement"], ["engagements.id"], name="link_outbox_engagement_fk"
        ),
        sa.PrimaryKeyConstraint("id", name="link_outbox_pk"),
    )
    op.create_table(
        "log_chunks",
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="log_chunks_goal_fk"),
        sa.PrimaryKeyConstraint("goal", "position", name="log_chunks_pk"),
        sa.UniqueConstraint("key", name="log_chunks_key_uq"),
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("objective", sa.Text(), nullable=False),
        sa.Column("checks", JSONB(), nullable=False),
        sa.Column("needs", JSONB(), nullable=False),
        sa.Column("agents", JSONB(), nullable=False),
        sa.Column("paths", JSONB(), nullable=False),
        sa.Column("plan", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("base", JSONB(), nullable=True),
        sa.Column("conflicts", JSONB(), nullable=False),
        sa.Column("baseline", JSONB(), nullable=True),
        sa.Column("chosen", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="tasks_goal_fk"),
        sa.PrimaryKeyConstraint("id", name="tasks_pk"),
    )
    op.create_index("tasks_goal_ix", "tasks", ["goal"])
    op.create_table(
        "attempts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("lane", sa.Integer(), nullable=False),
        sa.Column("agent", sa.Integer(), nullable=False),
        sa.Column("heir", sa.Integer(), nullable=True),
        sa.Column("follows", sa.Text(), nullable=True),
        sa.Column("continues", sa.Text(), nullable=True),
        sa.Column("start", JSONB(), nullable=True),
        sa.Column("carries", JSONB(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("salvage", JSONB(), nullable=True),
        sa.Column("refused", JSONB(), nullable=False),
        sa.Column("pack", sa.Text(), nullable=True),
        sa.Column("questions", JSONB(), nullable=False),
        sa.Column("applied_cursor", sa.BigInteger(), nullable=False),
        sa.Column("final", sa.Boolean(), nullable=False),
        sa.Column("obstacle", sa.Text(), nullable=True),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="attempts_goal_fk"),
        sa.ForeignKeyConstraint(["task"], ["tasks.id"], name="attempts_task_fk"),
        sa.PrimaryKeyConstraint("id", name="attempts_pk"),
    )
    op.create_index("attempts_goal_ix", "attempts", ["goal"])
    op.create_index(
        "attempts_queued_at_ix",
        "attempts",
        ["queued_at"],
        postgresql_where=sa.text("state = 'queued'"),
    )
    op.create_table(
        "candidates",
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("work", JSONB(), nullable=False),
        sa.Column("proposer", sa.Text(), nullable=False),
        sa.Column("maker", JSONB(), nullable=True),
        sa.ForeignKeyConstraint(["attempt"], ["attempts.id"], name="candidates_attempt_fk"),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="candidates_goal_fk"),
        sa.PrimaryKeyConstraint("attempt", name="candidates_pk"),
        sa.UniqueConstraint("attempt", "commit", name="candidates_attempt_commit_uq"),
    )
    op.create_index("candidates_goal_ix", "candidates", ["goal"])
    op.create_table(
        "charges",
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=False),
        sa.Column("review", sa.Integer(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("known", sa.BigInteger(), nullable=False),
        sa.Column("at_most", sa.BigInteger(), nullable=False),
        sa.Column("unknown", sa.Boolean(), nullable=False),
        sa.Column("reserved", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["attempt"], ["attempts.id"], name="charges_attempt_fk"),
        sa.ForeignKeyConstraint(
            ["engagement", "project"],
            ["projects.engagement", "projects.id"],
            name="charges_engagement_project_fk",
        ),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="charges_goal_fk"),
        sa.PrimaryKeyConstraint("attempt", "provider", "review", name="charges_pk"),
    )
    op.create_index("charges_engagement_project_ix", "charges", ["engagement", "project"])
    op.create_index("charges_goal_ix", "charges", ["goal"])
    op.create_table(
        "reservations",
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("providers", JSONB(), nullable=False),
        sa.Column("released_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("released_by", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["attempt"], ["attempts.id"], name="reservations_attempt_fk"),
        sa.ForeignKeyConstraint(
            ["engagement", "project"],
            ["projects.engagement", "projects.id"],
            name="reservations_engagement_project_fk",
        ),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="reservations_goal_fk"),
        sa.PrimaryKeyConstraint("attempt", name="reservations_pk"),
    )
    op.create_index(
        "reservations_engagement_project_ix",
        "reservations",
        ["engagement", "project"],
        postgresql_where=sa.text("released_at IS NULL"),
    )
    op.create_index("reservations_goal_ix", "reservations", ["goal"])
    op.create_table(
        "deliveries",
        sa.Column("task", sa.Text(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("promoter", sa.Text(), nullable=False),
        sa.Column("accepted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("withdrawn", sa.Boolean(), nullable=False),
        sa.Column("confirmed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("decision", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["attempt", "commit"],
            ["candidates.attempt", "candidates.commit"],
            name="deliveries_attempt_commit_fk",
        ),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="deliveries_goal_fk"),
        sa.ForeignKeyConstraint(["task"], ["tasks.id"], name="deliveries_task_fk"),
        sa.PrimaryKeyConstraint("task", name="deliveries_pk"),
    )
    op.create_index("deliveries_goal_ix", "deliveries", ["goal"])
    op.create_table(
        "reviews",
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("by_person", sa.Boolean(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("reviewer", sa.Text(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("evidence", JSONB(), nullable=True),
        sa.Column("checkpoint", sa.Text(), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["attempt", "commit"],
            ["candidates.attempt", "candidates.commit"],
            name="reviews_attempt_commit_fk",
        ),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="reviews_goal_fk"),
        sa.PrimaryKeyConstraint("attempt", "by_person", name="reviews_pk"),
    )
    op.create_index("reviews_goal_ix", "reviews", ["goal"])

    op.create_table(
        "applied_messages",
        sa.Column("attempt", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("goal", sa.Text(), nullable=False),
        sa.Column("message", JSONB(), nullable=False),
        sa.ForeignKeyConstraint(["attempt"], ["attempts.id"], name="applied_messages_attempt_fk"),
        sa.ForeignKeyConstraint(["goal"], ["goals.id"], name="applied_messages_goal_fk"),
        sa.PrimaryKeyConstraint("attempt", "position", name="applied_messages_pk"),
    )
    op.create_index("applied_messages_goal_ix", "applied_messages", ["goal"])

    op.create_table(
        "record_versions",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("latest", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("claim", JSONB(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made_in", sa.Text(), nullable=True),
        sa.Column("only_for", sa.Text(), nullable=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("words", TSVECTOR(), nullable=False),
        sa.ForeignKeyConstraint(
            ["engagement", "project"],
            ["projects.engagement", "projects.id"],
            name="record_versions_engagement_project_fk",
        ),
        sa.PrimaryKeyConstraint("engagement", "id", "version", name="record_versions_pk"),
    )
    op.create_index(
        "record_versions_engagement_project_author_ix",
        "record_versions",
        ["engagement", "project", "author"],
    )
    op.create_index(
        "record_versions_words_ix", "record_versions", ["words"], postgresql_using="gin"
    )

    op.create_table(
        "record_decisions",
        sa.Column("engagement", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["engagement", "id", "version"],
            ["record_versions.engagement", "record_versions.id", "record_versions.version"],
            name="record_decisions_engagement_id_version_fk",
        ),
        sa.PrimaryKeyConstraint("engagement", "id", "at", name="record_decisions_pk"),
    )

    op.execute(_WITHIN_LIMITS)
    op.execute(
        "CREATE TRIGGER within_limits AFTER INSERT ON reservations "
        "FOR EACH ROW EXECUTE FUNCTION refuse_excess()"
    )
    op.execute(_WITHIN_BUDGETS)
    op.execute(
        "CREATE TRIGGER within_budgets AFTER INSERT OR UPDATE ON charges "
        "FOR EACH ROW EXECUTE FUNCTION refuse_overdraft()"
    )
    op.execute(_APPEND_ONLY)
    for table in ("audit_events", "receipts", "record_decisions"):
        op.execute(
            f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "EXECUTE FUNCTION refuse_change()"
        )
