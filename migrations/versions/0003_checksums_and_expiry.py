"""Checksums of objects, what orders the queue, and the expiry of temporary datasets and jobs.

Older objects get their checksums later, from the program: a migration cannot reach the object store.
"""

from alembic import op
from sqlalchemy import Column, DateTime, Double, String

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("objects", Column("checksum", String))
    op.add_column("jobs", Column("expected_seconds", Double))
    op.add_column("jobs", Column("series", String))
    op.add_column("jobs", Column("keep_seconds", Double))
    for table in ("datasets", "jobs"):
        op.add_column(table, Column("expires_at", DateTime))
        op.create_index(f"ix_{table}_expires_at", table, ["expires_at"])
