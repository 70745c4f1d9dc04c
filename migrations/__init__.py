"""Alembic revisions. The service applies them when it starts."""
