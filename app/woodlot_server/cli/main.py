"""The `woodlot` command. Each command imports what it needs, so that the others start fast."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from woodlot_server.cli.commands import commands

if TYPE_CHECKING:
    from woodlot_server.core.backend import Backend
    from woodlot_server.core.settings import Settings

# Nothing wakes a worker that has no API beside it, and it has no requests to disturb.
LONE_POLL_SECONDS = 0.1

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cli.add_typer(commands)


@cli.callback()
def main() -> None:
    """Train and serve decision trees, forests and boosters over HTTP."""


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Server processes. Each runs one job at a time.")] = 1,
    worker: Annotated[bool, typer.Option(help="Run jobs too, or leave them to `woodlot worker`.")] = True,
) -> None:
    """Migrate the database, serve the API and run jobs. Settings are WOODLOT_* environment variables."""
    settings = _start()
    import uvicorn

    from woodlot_server.access.guard import is_loopback
    from woodlot_server.access.key import KEY_FILE, stored_key
    from woodlot_server.core.counters import FOLDER_VARIABLE

    with _backend(settings) as backend:
        # Uvicorn would find the port taken only after starting, which may mean compiling every kernel.
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        backend.database.migrate()
    # The server's processes read their settings from the environment.
    if settings.api_key is None and (not is_loopback(host) or (settings.data_dir / KEY_FILE).exists()):
        os.environ["WOODLOT_API_KEY"] = stored_key(settings.data_dir)
    with ExitStack() as stack:
        if workers > 1:
            os.environ[FOLDER_VARIABLE] = stack.enter_context(TemporaryDirectory(prefix="woodlot-counters-"))
        uvicorn.run(
            "woodlot_server.main:create_app" if worker else "woodlot_server.main:create_app_without_worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            http="woodlot_server.core.connections:HttpProtocol",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=settings.keep_alive_seconds,
            timeout_graceful_shutdown=settings.drain_seconds,
            timeout_worker_healthcheck=60,  # Parsing a very large JSON body holds the GIL for seconds.
        )


@cli.command()
def worker() -> None:
    """Migrate the database and run jobs, one at a time, with no API."""
    settings = _start()
    import logging
    import signal
    from queue import SimpleQueue

    from woodlot_server.core.sweeper import keep_sweeping
    from woodlot_server.jobs.worker import Worker
    from woodlot_server.tasks import TASKS

    with _backend(settings) as backend:
        backend.database.migrate()
        keep_sweeping(backend)
        signals = SimpleQueue[int]()  # Unlike an Event, it is safe in a signal handler.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: signals.put(number))
        running = Worker(backend, TASKS, poll_seconds=LONE_POLL_SECONDS)
        logging.getLogger(__name__).info("The worker is waiting for jobs.")
        signals.get()
        running.stop()


@cli.command()
def backup(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Copy the database and every stored object into a folder. Servers may keep running."""
    settings = _start()
    from woodlot_server import tables  # noqa: F401
    from woodlot_server.core.backup import back_up

    with _backend(settings) as backend:
        back_up(backend, folder)
    typer.echo(f"Backed up to {folder}")


@cli.command()
def restore(folder: Annotated[Path, typer.Argument(help="Made by `woodlot backup`.")]) -> None:
    """Fill an empty database, and the object store, from a backup."""
    settings = _start()
    from woodlot_server import tables  # noqa: F401
    from woodlot_server.core import backup

    with _backend(settings) as backend:
        backup.restore(folder, backend)
    typer.echo(f"Restored from {folder}")


def _start() -> "Settings":
    from pydantic import ValidationError

    from woodlot_server.core.logs import configure_logging
    from woodlot_server.core.settings import Settings

    try:
        settings = Settings()
    except ValidationError as error:
        faults = (f"WOODLOT_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors())
        raise SystemExit("\n".join(faults)) from None
    configure_logging(settings.log_level)
    os.environ.setdefault("POLARS_MAX_THREADS", str(settings.threads))  # Read when Polars is imported.
    return settings


@contextmanager
def _backend(settings: "Settings") -> Iterator["Backend"]:
    """Ends the command with one sentence when the surroundings are at fault."""
    from obstore.exceptions import BaseError as BucketError
    from sqlalchemy.exc import ArgumentError, OperationalError

    from woodlot_server.core.backend import Backend
    from woodlot_server.core.backup import BackupError

    try:
        backend = Backend(settings)
        yield backend
        backend.database.engine.dispose()
    except ArgumentError:
        raise SystemExit("WOODLOT_DATABASE_URL must begin with sqlite:/// or postgresql://") from None
    except OperationalError as error:
        raise SystemExit(f"The database cannot be used: {error.orig}") from None
    except (BackupError, BucketError, OSError) as error:
        raise SystemExit(str(error)) from None
