from pydantic import BaseModel

from ml.table.profile import ColumnProfile


class Profile(BaseModel):
    n_rows: int
    columns: list[ColumnProfile]
