"""Give each version its training request, where the job that made it is still listed."""

from alembic import op
from sqlalchemy import JSON, Integer, String, column, select, table, update

revision = "0002"
down_revision = "0001"

jobs = table("jobs", column("kind"), column("status"), column("payload", JSON), column("result", JSON))
versions = table("versions", column("name", String), column("number", Integer), column("details", JSON))


def upgrade() -> None:
    connection = op.get_bind()
    trainings = select(jobs.c.payload, jobs.c.result).filter_by(kind="training", status="succeeded")
    for request, result in connection.execute(trainings).all():
        is_its_version = (versions.c.name == result["model"]) & (versions.c.number == result["version"])
        if details := connection.scalar(select(versions.c.details).where(is_its_version)):
            connection.execute(
                update(versions).where(is_its_version).values(details=details | {"request": request})
            )
