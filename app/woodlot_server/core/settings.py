"""Settings, read from `WOODLOT_*` environment variables."""

import os
import re
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from woodlot.compute.resources import available_memory, available_threads

PREFIX = "WOODLOT_"
YEAR = 365 * 86_400
# What a server process and its job process take between them before any work.
RESTING_BYTES = 800 * 2**20
REQUESTS_SHARE, MODELS_SHARE = 1 / 2, 1 / 4  # Jobs get the rest.
MIN_SHARE_BYTES = 256 * 2**20
MAX_CACHE_BYTES = ByteSize(2 * 2**30)


def share_of_memory(fraction: float, n_bytes: float) -> ByteSize:
    """Of what a server process has to spare, if it and its children may take `n_bytes`."""
    return ByteSize(max(MIN_SHARE_BYTES, int(fraction * (n_bytes - RESTING_BYTES))))


class SetupError(Exception):
    """Woodlot cannot start as it is set up. The text is a sentence that names the setting to change."""


class Settings(BaseSettings):
    """docs/reference/operations.md describes each of these."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("woodlot"))
    database_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = None
    workers: int = Field(default=1, ge=1)
    threads: int = Field(default_factory=available_threads, ge=1, le=4096)
    api_key: SecretStr | None = None
    job_lease_seconds: float = Field(default=10, ge=2, le=YEAR)
    job_niceness: int = Field(default=19, ge=0, le=19)
    max_helpers: int = Field(default=2, ge=1, le=256)
    max_queued_jobs: int = Field(default=1000, ge=1)
    drain_seconds: int = Field(default=25, ge=1, le=YEAR)
    # Longer than load balancers keep theirs, or they send requests down connections that we have just closed.
    keep_alive_seconds: int = Field(default=75, ge=1, le=YEAR)
    stall_seconds: float = Field(default=30, ge=0.1, le=YEAR)
    orphan_seconds: float = Field(default=3600, ge=1, le=YEAR)
    temporary_seconds: float = Field(default=86_400, ge=1, le=YEAR)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    model_cache_bytes: ByteSize = Field(
        default_factory=lambda known: min(
            MAX_CACHE_BYTES, share_of_memory(MODELS_SHARE, available_memory() / known["workers"])
        ),
        gt=0,
    )
    request_memory_bytes: ByteSize = Field(
        default_factory=lambda known: share_of_memory(REQUESTS_SHARE, available_memory() / known["workers"]),
        gt=0,
    )
    max_upload_bytes: ByteSize = Field(default=ByteSize(8 * 2**30), gt=0)
    max_prediction_bytes: ByteSize = Field(default=ByteSize(512 * 2**20), gt=0)
    max_prediction_rows: int = Field(default=2_000_000, ge=1)
    dask_scheduler: str | None = None
    dask_min_rows: int = Field(default=1_000_000, ge=0)

    @field_validator("storage_url")
    @classmethod
    def _names_a_store(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"file://(localhost)?/.*|s3://[\w.-]+(/.*)?", url):
            raise ValueError("It must be file:///folder or s3://bucket/prefix")
        return url

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value() if key else ""
        if text != text.strip() or not text.isprintable():
            raise ValueError("No caller could send a key that has a line break, or a space at either end")
        return key

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: str) -> str:
        return level.lower()

    @field_validator("dask_scheduler")
    @classmethod
    def _needs_dask(cls, address: str | None) -> str | None:
        if address and not find_spec("distributed"):
            raise ValueError("It needs Dask, which comes with woodlot[dask]")
        if address and not re.fullmatch(r"((tcp|tls|wss?|ucxx?)://)?[^/\s]+/?", address):
            raise ValueError("It must be a scheduler's address, such as tcp://host:8786")
        return address


def read_settings() -> Settings:
    """No error quotes a value, since a password may have been put in the wrong variable."""
    known = [name.upper() for name in Settings.model_fields]
    for variable in filter(lambda variable: variable.startswith(PREFIX), os.environ):
        # Only near misses: the client and Kubernetes also set variables with our prefix.
        name = variable.removeprefix(PREFIX).upper()
        if name not in known and (near := get_close_matches(name, known, n=1, cutoff=0.9)):
            raise SetupError(f"{variable} is not a setting: did you mean {PREFIX}{near[0]}?")
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").replace("Input", "It", 1)
        if fault["type"].startswith("byte_size"):
            reason = "It must be a size, such as 500MB or 2GiB"
        variable = PREFIX + str(fault["loc"][0]).upper()
        raise SetupError(f"{variable} is wrong: {reason[0].lower()}{reason[1:]}.") from None
