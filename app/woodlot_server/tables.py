"""Every table of the database."""

from woodlot_server.access import orm as access
from woodlot_server.core import idempotency, objects
from woodlot_server.datasets import orm as datasets
from woodlot_server.jobs import orm as jobs
from woodlot_server.models import orm as models

__all__ = ["access", "datasets", "idempotency", "jobs", "models", "objects"]
