"""Settings, read from `WOODLOT_*` environment variables."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from woodlot.compute.threads import available_threads

YEAR = 365 * 86_400


class Settings(BaseSettings):
    """docs/reference/operations.md describes each of these."""

    model_config = SettingsConfigDict(env_prefix="WOODLOT_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("woodlot"))
    database_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = Field(default=None, pattern="^(file|s3)://")
    threads: int = Field(default_factory=available_threads, ge=1)
    api_key: SecretStr | None = None
    job_lease_seconds: float = Field(default=10, ge=2)
    job_niceness: int = Field(default=10, ge=0, le=19)
    max_queued_jobs: int = Field(default=1000, ge=1)
    drain_seconds: int = Field(default=25, ge=1)
    # Longer than load balancers keep theirs, or they send requests down connections that we have just closed.
    keep_alive_seconds: int = Field(default=75, ge=1, le=YEAR)
    orphan_seconds: float = Field(default=3600, ge=1)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    model_cache_bytes: ByteSize = Field(default=ByteSize(2 * 2**30), gt=0)
    max_upload_bytes: ByteSize = ByteSize(8 * 2**30)
    max_prediction_bytes: ByteSize = ByteSize(512 * 2**20)
    max_prediction_rows: int = Field(default=2_000_000, ge=1)
    dask_scheduler: str | None = None
    dask_min_rows: int = Field(default=1_000_000, ge=0)

    @field_validator("dask_scheduler")
    @classmethod
    def _needs_dask(cls, address: str | None) -> str | None:
        if address and not find_spec("distributed"):
            raise ValueError("Dask is not installed. Install woodlot[dask]")
        return address
