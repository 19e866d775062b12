"""Furrboard's tables. A change here needs a migration, and a test compares the two."""

from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.dialects.postgresql import JSON, JSONB, TSVECTOR

from purrallel import knowledge
from purrallel.domain.furrboard import record
from purrallel.models.goals.schedules import Schedule

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_N_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ck": "%(table_name)s_%(constraint_name)s_ck",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
    }
)

Time = sa.DateTime(timezone=True)
Document = JSONB(none_as_null=True)


def required(name: str, kind: Any = sa.Text, *more: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *more, nullable=False, **options)


def optional(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind)


def link_to(parent: str, **options: Any) -> sa.Column[Any]:
    """Return a foreign key: `link_to("goal")` is the column `goal`, referring to `goals.id`."""
    return required(parent, sa.Text, sa.ForeignKey(f"{parent}s.id"), **options)


def link_to_project() -> tuple[sa.schema.SchemaItem, ...]:
    key = sa.ForeignKeyConstraint(["engagement", "project"], ["projects.engagement", "projects.id"])
    return required("engagement"), required("project"), key


def link_to_candidate() -> sa.ForeignKeyConstraint:
    """Evidence and deliveries belong to one exact commit."""
    return sa.ForeignKeyConstraint(
        ["attempt", "commit"], ["candidates.attempt", "candidates.commit"]
    )


def define_table(name: str, *given: Any, like: type[BaseModel] | None = None) -> sa.Table:
    """Declare a table with the `given` columns, constraints and indexes.

    Each field of the model `like` that is not among them gets a column of the field's type.
    """
    declared = {item.name for item in given if isinstance(item, sa.Column)}
    fields = like.model_fields if like else {}
    others = (
        _build_column(key, field.annotation) for key, field in fields.items() if key not in declared
    )
    return sa.Table(name, metadata, *others, *given)


def _build_column(name: str, kind: Any, nullable: bool = False) -> sa.Column[Any]:
    if get_origin(kind) in (Union, UnionType, Annotated):
        return _build_column(name, get_args(kind)[0], nullable or NoneType in get_args(kind))
    if isinstance(kind, NewType) or (isinstance(kind, type) and issubclass(kind, str)):
        return sa.Column(name, sa.Text, nullable=nullable)
    plain: dict[object, Any] = {int: sa.Integer, bool: sa.Boolean, datetime: Time}
    return sa.Column(name, plain.get(kind, Document), nullable=nullable)


engagements = define_table(
    "engagements",
    required("id", primary_key=True),
    required("revision", sa.BigInteger),
    required("audit_head"),
)

# A table of its own, because every command locks this row first, and the one in `engagements` last.
epochs = define_table(
    "epochs", link_to("engagement", primary_key=True), required("number", sa.Integer)
)

accounts = define_table(
    "accounts",
    link_to("engagement", primary_key=True),
    required("name", primary_key=True),
    required("roles", Document),
    required("built_in", sa.Boolean),
)

tokens = define_table(
    "tokens",
    required("fingerprint", primary_key=True),
    required("engagement"),
    required("account"),
    optional("attempt"),
    optional("epoch", sa.Integer),  # None for the stack's own tokens, which outlast every epoch.
    optional("expires_at", Time),
    optional("revoked_at", Time),
    sa.ForeignKeyConstraint(["engagement", "account"], ["accounts.engagement", "accounts.name"]),
)

signing_keys = define_table(
    "signing_keys",
    link_to("engagement", primary_key=True),
    required("role", primary_key=True),
    required("pem", primary_key=True),
    required("account"),
    required("at", Time),
)

# A link to the console, which becomes a session when it is opened.
sessions = define_table(
    "sessions",
    required("fingerprint", primary_key=True),
    required("sealed_token", sa.LargeBinary),
    required("opened", sa.Boolean),
    required("expires_at", Time),
)

projects = define_table(
    "projects",
    link_to("engagement", primary_key=True),
    required("id", primary_key=True),
    required("checkout"),
    optional("shell", Document),
    optional("policy"),
)

prices = define_table(
    "prices",
    link_to("engagement", primary_key=True),
    required("model", primary_key=True),
    required("price", Document),
)

authorisations = define_table(
    "authorisations",
    link_to("engagement", primary_key=True),
    required("name", primary_key=True),
    optional("project"),
    required("authorisation", Document),
    required("recorded_by"),
    required("recorded_at", Time),
    optional("revoked_by"),
    optional("revoked_at", Time),
    optional("last_request_at", Time),
)

limits = define_table(
    "limits",
    link_to("engagement", primary_key=True),
    required("scope", primary_key=True),
    required("name", primary_key=True),
    optional("slots", sa.Integer),
    optional("money", sa.BigInteger),
    optional("write_off", sa.Double),
)

schedules = define_table(
    "schedules",
    required("id", primary_key=True),
    *link_to_project(),
    required("terms", Document),
    sa.UniqueConstraint("engagement", "project", "file"),
    like=Schedule,
)

_TRIGGER = [f"(trigger ->> '{name}')" for name in ("source", "subject", "round")]
TRIGGER_SOURCE = _TRIGGER[0]
goals = define_table(
    "goals",
    required("id", primary_key=True),
    *link_to_project(),
    required("revision", sa.BigInteger),
    sa.Index(None, "engagement", "ended_at"),
    optional("pull_request_state"),
    sa.Index(None, "story"),
    sa.Index("goals_trigger_ix", "engagement", *map(sa.text, _TRIGGER), unique=True),
    sa.Index(None, "created_at", postgresql_where=sa.text("ended_at IS NULL")),
    sa.Index(None, "project", "queued_at", postgresql_where=sa.text("queued_at IS NOT NULL")),
    like=record.Goal,
)

tasks = define_table(
    "tasks", required("id", primary_key=True), link_to("goal", index=True), like=record.Task
)

attempts = define_table(
    "attempts",
    required("id", primary_key=True),
    link_to("goal", index=True),
    link_to("task"),
    required("applied_cursor", sa.BigInteger),
    sa.Index(None, "queued_at", postgresql_where=sa.text("state = 'queued'")),
    like=record.Attempt,
)

leases = define_table(
    "leases",
    link_to("goal", primary_key=True),
    required("subject", primary_key=True),
    sa.Index(None, "expires_at", postgresql_where=sa.text("NOT ended")),
    like=record.Lease,
)

# A trigger refuses a reservation that would exceed a limit on slots.
reservations = define_table(
    "reservations",
    link_to("attempt", primary_key=True),
    link_to("goal", index=True),
    *link_to_project(),
    sa.Index(None, "engagement", "project", postgresql_where=sa.text("released_at IS NULL")),
    like=record.Reservation,
)

# A trigger refuses to reserve money that would exceed a budget.
charges = define_table(
    "charges",
    link_to("attempt", primary_key=True),
    required("provider", primary_key=True),
    required("review", sa.Integer, primary_key=True),
    link_to("goal", index=True),
    *link_to_project(),
    *(required(amount, sa.BigInteger) for amount in ("known", "at_most", "reserved")),
    sa.Index(None, "engagement", "project"),
    like=record.Charge,
)

candidates = define_table(
    "candidates",
    link_to("attempt", primary_key=True),
    link_to("goal", index=True),
    sa.UniqueConstraint("attempt", "commit"),
    like=record.Candidate,
)

reviews = define_table(
    "reviews",
    required("attempt", primary_key=True),
    required("by_person", sa.Boolean, primary_key=True),
    link_to("goal", index=True),
    link_to_candidate(),
    like=record.Review,
)

deliveries = define_table(
    "deliveries",
    link_to("task", primary_key=True),
    link_to("goal", index=True),
    link_to_candidate(),
    like=record.Delivery,
)

UNSETTLED = "state IN ('proposed', 'unknown') OR due IS NOT NULL"
effects = define_table(
    "effects",
    required("id", primary_key=True),
    link_to("goal", index=True),
    required("proposal", JSON),  # Not JSONB, which would rewrite the numbers that were hashed.
    sa.Index(None, "state", postgresql_where=sa.text(UNSETTLED)),
    like=record.Effect,
)

applied_messages = define_table(
    "applied_messages",
    link_to("attempt", primary_key=True),
    required("position", sa.BigInteger, primary_key=True),
    link_to("goal", index=True),
    required("message", Document),
)

record_versions = define_table(
    "record_versions",
    *link_to_project(),
    required("latest", sa.Boolean),
    required("words", TSVECTOR),
    sa.PrimaryKeyConstraint("engagement", "id", "version"),
    sa.Index(None, "engagement", "project", "author"),
    sa.Index(None, "words", postgresql_using="gin"),
    like=knowledge.Record,
)

# A trigger refuses every update and deletion.
record_decisions = define_table(
    "record_decisions",
    required("engagement", primary_key=True),
    required("id", primary_key=True),
    required("at", Time, primary_key=True),
    sa.ForeignKeyConstraint(
        ["engagement", "id", "version"],
        ["record_versions.engagement", "record_versions.id", "record_versions.version"],
    ),
    like=knowledge.RecordDecision,
)

receipts = define_table(
    "receipts",
    link_to("engagement", primary_key=True),
    required("account", primary_key=True),
    required("operation", primary_key=True),
    required("request"),
    required("receipt", Document),
)

# A trigger refuses every update and deletion.
audit_events = define_table(
    "audit_events",
    link_to("engagement", primary_key=True),
    required("position", sa.BigInteger, primary_key=True),
    sa.Column("goal", sa.Text, index=True),
    required("event", JSON),  # Not JSONB, which would rewrite the numbers that were hashed.
)

outbox = define_table(
    "outbox",
    required("id", sa.BigInteger, sa.Identity(), primary_key=True),
    required("job", Document),
    required("wake", sa.Boolean),
)

link_outbox = define_table(
    "link_outbox",
    required("id", sa.BigInteger, sa.Identity(), primary_key=True),
    link_to("engagement"),
    required("revision", sa.BigInteger),
    required("news", Document),
)

log_chunks = define_table(
    "log_chunks",
    link_to("goal", primary_key=True),
    required("position", sa.BigInteger, sa.Identity(), primary_key=True),
    required("key", unique=True),
    required("source"),
    required("text"),
)

result_cache = define_table(
    "kept_runs",
    required("engagement", primary_key=True),
    required("project", primary_key=True),
    required("key", primary_key=True),
    optional("result"),
    optional("history"),
    required("made_at", Time),
    required("used_by", sa.ARRAY(sa.Text)),
    optional("holder"),
    optional("held_until", Time),
    sa.ForeignKeyConstraint(["engagement", "project"], ["projects.engagement", "projects.id"]),
)
