"""The `woodlot` command."""

import os
from typing import Annotated

import typer
import uvicorn
from pydantic import ValidationError

from app.access.guard import is_loopback
from app.access.key import stored_key
from app.core.process import configure_logging
from app.core.settings import Settings

DRAIN_SECONDS = 5

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@cli.callback()
def main() -> None:
    """Train and serve decision trees, forests and boosters over HTTP."""


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Server processes. Each runs one job at a time.")] = 1,
) -> None:
    """Migrate the database, serve the API and run jobs. Settings are WOODLOT_* environment variables."""
    configure_logging()
    settings = _read_settings()
    # The server's processes read their settings from the environment.
    if settings.api_key is None and not is_loopback(host):
        os.environ["WOODLOT_API_KEY"] = stored_key(settings.data_dir)
    os.environ.setdefault("POLARS_MAX_THREADS", str(settings.threads))
    uvicorn.run(
        "app.main:create_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        timeout_worker_healthcheck=60,  # Parsing a very large JSON body holds the GIL for seconds.
    )


def _read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"WOODLOT_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise SystemExit("\n".join(faults)) from None
