from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from woodlot_server.core.database import Base, now


class KeyRow(Base):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    scope: Mapped[str]
    # SHA-256 is enough: a key is 256 random bits, not a password that could be guessed.
    digest: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
