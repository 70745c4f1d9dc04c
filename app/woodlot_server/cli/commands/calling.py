"""What the commands share: options, the connection, and exit codes."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from woodlot_server.cli.commands.showing import say

if TYPE_CHECKING:
    from woodlot_client import Client

# Typer itself exits with 2 for wrong usage, and with 130 for Ctrl-C.
REFUSED, NO_SERVER, JOB_FAILED = 1, 3, 4

Url = Annotated[
    str | None,
    typer.Option(
        envvar="WOODLOT_URL",
        show_default="http://127.0.0.1:8000",
        help="The server. Its key, if it needs one, goes in WOODLOT_API_KEY.",
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Even if the name now serves another target or task.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, errors too.")]
Reference = Annotated[
    str, typer.Argument(help="name@3, name@alias, or name: its production alias, else its newest version.")
]
TableFile = Annotated[
    Path,
    typer.Argument(
        exists=True,
        dir_okay=False,
        allow_dash=True,
        help="CSV, xlsx, JSON, Parquet or Arrow, gzipped or not; - for standard input.",
    ),
]
ReadOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--read",
        metavar="NAME=VALUE",
        help="Override a guess about the file: separator, decimal, encoding, header_row, sheet, date_order, "
        "missing or types. Repeat it for several.",
    ),
]


@contextmanager
def connect(url: str | None, as_json: bool) -> Iterator["Client"]:
    """Ends the command with the server's message and an exit code when a call fails."""
    import woodlot_client as woodlot

    def fail(exit_code: int, code: str, detail: str) -> NoReturn:
        say(f"Error: {detail}", is_aside=True)
        if as_json:
            print(json.dumps({"error": {"code": code, "detail": detail}}))
        raise typer.Exit(exit_code)

    def warn(warning: woodlot.WarningMessage) -> None:
        say(f"Warning: {warning['message']}", is_aside=True)

    try:
        with woodlot.Client(url, on_warning=warn) as client:
            yield client
    except woodlot.WoodlotError as error:
        match error:
            case woodlot.UnreachableError() | woodlot.UnavailableError():
                fail(NO_SERVER, error.code, error.detail)
            case woodlot.JobError():
                fail(JOB_FAILED, error.code, error.detail)
            case woodlot.AccessDeniedError(status=401):
                fail(REFUSED, error.code, "The server needs a valid API key. Put one in WOODLOT_API_KEY.")
        fail(REFUSED, error.code, error.detail)
    except BrokenPipeError:
        raise  # As in `| head`. Typer ends quietly.
    except OSError as error:
        fail(REFUSED, "file_error", f"{error.filename}: {error.strerror}" if error.filename else str(error))


def table_of(file: Path) -> Path | bytes:
    if str(file) == "-":
        return sys.stdin.buffer.read()
    return file if file.is_file() else file.read_bytes()  # A pipe can be read only once.


def pairs(option: str, given: list[str] | None) -> Iterator[tuple[str, str]]:
    for pair in given or []:
        name, sign, value = pair.partition("=")
        if not (name and sign):
            raise typer.BadParameter(f"{pair!r} must look like NAME=VALUE.", param_hint=option)
        yield name, value


def query_of(option: str, given: list[str] | None) -> dict[str, Any]:
    """A name may come several times."""
    query: dict[str, list[str]] = {}
    for name, value in pairs(option, given):
        if name in (
            "table",
            "model",
            "file",
            "name",
            "interval",
        ):  # The client would take it for an argument.
            raise typer.BadParameter(f"There is no option {name!r}.", param_hint=option)
        query.setdefault(name, []).append(value)
    return query


def fields_of(option: str, given: list[str] | None) -> dict[str, Any] | None:
    """A value is JSON if it can be, and else text."""
    return {name: _value(text) for name, text in pairs(option, given)} or None


def _value(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
