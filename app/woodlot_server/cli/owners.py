"""What each stored object belongs to, in the words of the API."""

from sqlalchemy import select

from woodlot_server.core.database import Database
from woodlot_server.datasets.orm import DatasetRow
from woodlot_server.datasets.service import object_key, original_key
from woodlot_server.jobs.orm import JobRow
from woodlot_server.models.orm import VersionRow
from woodlot_server.models.service import findings_key


def owners(database: Database) -> dict[str, str]:
    """By key. It reads only columns that every revision of the database has."""
    found: dict[str, str] = {}
    with database.read() as session:
        for id, name in session.execute(select(DatasetRow.id, DatasetRow.name)):
            found |= dict.fromkeys((object_key(id), original_key(id)), f"dataset {id} ({name})")
        for key, name, number in session.execute(
            select(VersionRow.object_key, VersionRow.name, VersionRow.number)
        ):
            found |= dict.fromkeys((key, findings_key(key)), f"model {name}@{number}")
        for output_key, id in session.execute(select(JobRow.output_key, JobRow.id)):
            if output_key:
                found[output_key] = f"job {id}"
    return found
