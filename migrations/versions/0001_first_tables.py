"""Every table of the first release."""

from alembic import op
from sqlalchemy import JSON, Column, DateTime, Double, ForeignKey, ForeignKeyConstraint, Integer, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("id", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("sha256", String, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("details", JSON, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", String, primary_key=True),
        Column("kind", String, nullable=False),
        Column("payload", JSON, nullable=False),
        Column("uses", JSON, nullable=False),
        Column("status", String, nullable=False),
        Column("progress", Double, nullable=False),
        Column("curve", JSON, nullable=False),
        Column("result", JSON),
        Column("output_key", String),
        Column("error", JSON),
        Column("attempt", Integer, nullable=False),
        Column("lease_ends_at", DateTime),
        Column("n_crashes", Integer, nullable=False),
        Column("n_lost_leases", Integer, nullable=False),
        Column("request_id", String),
        Column("created_at", DateTime, nullable=False),
        Column("started_at", DateTime),
        Column("ended_at", DateTime),
    )
    op.create_index("ix_jobs_status_id", "jobs", ["status", "id"])
    op.create_table(
        "models",
        Column("name", String, primary_key=True),
        Column("last_number", Integer, nullable=False),
        Column("revision", Integer, nullable=False),
    )
    op.create_table(
        "versions",
        Column("name", String, ForeignKey("models.name"), primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("object_key", String, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("details", JSON, nullable=False),
    )
    op.create_table(
        "aliases",
        Column("name", String, primary_key=True),
        Column("alias", String, primary_key=True),
        Column("number", Integer, nullable=False),
        ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),
    )
    op.create_table(
        "alias_moves",
        Column("name", String, ForeignKey("models.name"), primary_key=True),
        Column("alias", String, primary_key=True),
        Column("revision", Integer, primary_key=True),
        Column("action", String, nullable=False),
        Column("version", Integer),
        Column("previous_version", Integer),
        Column("moved_by", String, nullable=False),
        Column("moved_at", DateTime, nullable=False),
    )
    op.create_table(
        "api_keys",
        Column("id", String, primary_key=True),
        Column("name", String, nullable=False),
        Column("scope", String, nullable=False),
        Column("digest", String, nullable=False),
        Column("created_at", DateTime, nullable=False),
    )
    op.create_table(
        "objects",
        Column("key", String, primary_key=True),
        Column("state", String, nullable=False, index=True),
        Column("created_at", DateTime, nullable=False),
    )
    op.create_table(
        "idempotency_keys",
        Column("key", String, primary_key=True),
        Column("fingerprint", String, nullable=False),
        Column("outcome", String, nullable=False),
        Column("created_at", DateTime, nullable=False, index=True),
    )
