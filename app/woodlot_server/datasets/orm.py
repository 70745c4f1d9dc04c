from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from woodlot_server.core.database import Base


class DatasetRow(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    # Of the file as it was uploaded.
    sha256: Mapped[str]
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime | None] = mapped_column(index=True)
    # The other fields of `schemas.Dataset`.
    details: Mapped[dict[str, Any]]
