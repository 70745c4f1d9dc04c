from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from woodlot_server.core.database import PRINTABLE
from woodlot_server.core.scopes import KeyScope


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: str = Field(min_length=1, max_length=64, pattern=PRINTABLE, description="Who or what it is for.")
    scope: KeyScope = Field(description="`train` may also predict, and `admin` may do everything.")


class Key(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    name: str
    scope: KeyScope
    created_at: datetime


class NewKey(Key):
    key: str = Field(description="The secret. Only its hash is stored, so it is never shown again.")
