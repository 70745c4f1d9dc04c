"""The `woodlot` command. Each command imports what it needs, so that the others start fast."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from woodlot_server.cli.commands import commands

if TYPE_CHECKING:
    from woodlot_server.core.backend import Backend
    from woodlot_server.core.backup import Losses
    from woodlot_server.core.settings import Settings

# Nothing wakes a worker that has no API beside it, and it has no requests to disturb.
LONE_POLL_SECONDS = 0.1
OPEN_FILES = 65_536

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
cli.add_typer(commands)


@cli.callback()
def main() -> None:
    """Train and serve decision trees, forests and boosters over HTTP."""


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535)] = 8000,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Server processes, usually one. Each runs its own jobs.")
    ] = None,
    worker: Annotated[bool, typer.Option(help="Run jobs too, or leave them to `woodlot worker`.")] = True,
) -> None:
    """Migrate the database, serve the API and run jobs. Settings are WOODLOT_* environment variables."""
    settings = _start()
    import uvicorn

    from woodlot_server.access.guard import is_loopback
    from woodlot_server.access.key import KEY_FILE, stored_key
    from woodlot_server.core.counters import FOLDER_VARIABLE

    with _backend(settings) as backend:
        _check_address(host, port)
        backend.database.migrate()
        # The server's processes read their settings from the environment.
        if settings.api_key is None and (not is_loopback(host) or (settings.data_dir / KEY_FILE).exists()):
            os.environ["WOODLOT_API_KEY"] = stored_key(settings.data_dir)
    workers = workers or settings.workers
    os.environ["WOODLOT_WORKERS"] = str(workers)  # They share the memory.
    _allow_open_files()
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
    """Migrate the database and run jobs, with no API."""
    settings = _start()
    import logging
    import signal
    from queue import SimpleQueue

    from woodlot_server.core.sweeper import keep_sweeping
    from woodlot_server.jobs.worker import Worker
    from woodlot_server.tasks import EXPIRIES, TASKS

    with _backend(settings) as backend:
        backend.database.migrate()
        keep_sweeping(backend, EXPIRIES)
        signals = SimpleQueue[int]()  # Unlike an Event, it is safe in a signal handler.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: signals.put(number))
        running = Worker(backend, TASKS, poll_seconds=LONE_POLL_SECONDS)
        logging.getLogger(__name__).info("The worker is waiting for jobs.")
        signals.get()
        running.stop()


@cli.command()
def backup(folder: Annotated[Path, typer.Argument(help="New, empty, or with an incomplete backup.")]) -> None:
    """Copy the database and every stored object into a folder. Servers may keep running."""
    settings = _start()
    from woodlot_server.core.backup import back_up

    with _backend(settings) as backend:
        losses = back_up(backend, folder)
        _report(backend, losses, f"Everything else was backed up to {folder}")
    typer.echo(f"Backed up to {folder}")


@cli.command()
def restore(folder: Annotated[Path, typer.Argument(help="Made by `woodlot backup`.")]) -> None:
    """Fill an empty database, and the object store, from a backup."""
    settings = _start()
    from woodlot_server.core import backup

    with _backend(settings) as backend:
        _report(backend, backup.restore(folder, backend), f"Everything else was restored from {folder}")
    typer.echo(f"Restored from {folder}")


@cli.command()
def check() -> None:
    """Read every stored object, and list those that are damaged or missing. Servers may keep running."""
    settings = _start()
    from woodlot_server.core.backup import check_objects

    with _backend(settings) as backend:
        losses, n_objects, n_unproven = check_objects(backend)
        if n_unproven:
            typer.echo(f"Objects that have no checksum yet, and could only be read: {n_unproven:,}.")
        _report(backend, losses, f"Objects checked: {n_objects:,}.")
    typer.echo(f"Objects checked: {n_objects:,}. None is damaged or missing.")


def _report(backend: "Backend", losses: "Losses", otherwise: str) -> None:
    """Ends the command if there are any."""
    if losses:
        from woodlot_server.cli.owners import owners

        known = owners(backend.database)
        for key, fault in sorted(losses.items()):
            typer.echo(f"{fault}\t{key}\t{known.get(key, '')}")
        raise SystemExit(f"Objects damaged or missing: {len(losses):,}. {otherwise}")


def _check_address(host: str, port: int) -> None:
    """Uvicorn would find the port taken only after starting, which may mean compiling every kernel."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, TypeError) as error:  # The second is for a name that cannot be encoded.
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SystemExit(f"--host {host} --port {port} cannot be listened on: {reason}.") from None


def _allow_open_files() -> None:
    """Each connection takes a descriptor, and shells and systemd start a program with room for 1,024."""
    import resource  # Windows lacks it, and can still run the commands that call a server.

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS may allow fewer than its hard limit says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))


def _start() -> "Settings":
    from woodlot_server.core.logs import configure_logging
    from woodlot_server.core.settings import SetupError, read_settings

    try:
        settings = read_settings()
    except SetupError as error:
        raise SystemExit(str(error)) from None
    configure_logging(settings.log_level)
    os.environ.setdefault("POLARS_MAX_THREADS", str(settings.threads))  # Read when Polars is imported.
    return settings


@contextmanager
def _backend(settings: "Settings") -> Iterator["Backend"]:
    """Ends the command with one sentence when the surroundings are at fault."""
    from obstore.exceptions import BaseError as BucketError
    from sqlalchemy.exc import DBAPIError

    from woodlot_server.core import bucket
    from woodlot_server.core.backend import Backend
    from woodlot_server.core.backup import BackupError
    from woodlot_server.core.settings import SetupError

    try:
        with ExitStack() as stack:
            backend = Backend(settings)
            stack.callback(backend.database.engine.dispose)
            backend.storage.check()
            yield backend
    except DBAPIError as error:
        place = "of WOODLOT_DATABASE_URL" if settings.database_url else "in WOODLOT_DATA_DIR"
        reason = " ".join(str(error.orig).partition("\n")[0].split()).rstrip(".")
        raise SystemExit(f"The database {place} cannot be used: {reason}.") from None
    except BucketError as error:
        raise SystemExit(str(bucket.unusable(error))) from None
    except (BackupError, OSError, SetupError) as error:
        raise SystemExit(str(error)) from None
