"""Lists, a page at a time."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from woodlot_server.core.errors import ApiError

Item = TypeVar("Item")
Row = TypeVar("Row")


class Paging(BaseModel):
    limit: int = Field(default=100, ge=1, le=1000, description="The most items on a page.")
    cursor: str | None = Field(default=None, pattern=r"^[\w-]{1,64}$", description="`next` of the last page.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page; null on the last one.")


def read_page(
    session: Session,
    query: Select[Row],
    key: InstrumentedAttribute[Any],
    paging: Paging,
    describe: Callable[[Row], Item],
    *,
    descending: bool = False,
) -> Page[Item]:
    """The cursor is the last key seen, so rows that come or go between pages shift nothing."""
    if paging.cursor is not None:
        last = _parse_cursor(paging.cursor, key)
        query = query.where(key < last if descending else key > last)
    rows = session.scalars(query.order_by(key.desc() if descending else key).limit(paging.limit + 1)).all()
    shown = rows[: paging.limit]
    cursor = str(getattr(shown[-1], key.key)) if len(rows) > len(shown) else None
    return Page(items=[describe(row) for row in shown], next=cursor)


def _parse_cursor(cursor: str, key: InstrumentedAttribute[Any]) -> int | str:
    if key.type.python_type is not int:
        return cursor
    if not cursor.isdecimal() or int(cursor) >= 2**31:
        raise ApiError(422, "invalid_request", "The cursor is not the `next` of a page of this list.")
    return int(cursor)
