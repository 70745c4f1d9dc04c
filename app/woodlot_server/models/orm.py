from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, ForeignKeyConstraint, func, select
from sqlalchemy.orm import Mapped, column_property, foreign, mapped_column, relationship

from woodlot_server.core.database import Base, now


class VersionRow(Base):
    __tablename__ = "versions"

    name: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    object_key: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    # The fields of `schemas.Details`.
    details: Mapped[dict[str, Any]]

    aliases: Mapped[list["AliasRow"]] = relationship(order_by="AliasRow.alias", viewonly=True)


class AliasRow(Base):
    __tablename__ = "aliases"
    __table_args__ = (ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),)

    name: Mapped[str] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]


class MoveRow(Base):
    """One entry of an alias's history. It outlives the alias and the version."""

    __tablename__ = "alias_moves"

    name: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    # The name's revision, which orders the moves.
    revision: Mapped[int] = mapped_column(primary_key=True)
    action: Mapped[str]
    version: Mapped[int | None]
    previous_version: Mapped[int | None]
    moved_by: Mapped[str]
    moved_at: Mapped[datetime] = mapped_column(default=now)


class ModelRow(Base):
    """A name. It outlives its versions, so that their numbers are never used again."""

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int] = mapped_column(default=0)
    # Rises with every change to the name's versions or aliases.
    revision: Mapped[int] = mapped_column(default=0)

    latest_number: Mapped[int] = column_property(
        select(func.max(VersionRow.number)).where(VersionRow.name == name).scalar_subquery(), deferred=True
    )
    aliases: Mapped[list[AliasRow]] = relationship(
        primaryjoin=lambda: ModelRow.name == foreign(AliasRow.name), viewonly=True
    )
