import csv
import sys
from itertools import islice
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Option

from woodlot_server.cli.commands.calling import (
    AsJson,
    ReadOptions,
    Reference,
    TableFile,
    Url,
    connect,
    query_of,
    table_of,
)
from woodlot_server.cli.commands.showing import say, show_json, show_table

SHOWN_ROWS = 20


def predict(
    model: Reference,
    file: TableFile,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="A CSV file to write, or a .parquet one.")
    ] = None,
    interval: Annotated[
        float | None, Option(help="Such as 0.9: add a range, or classes, that hold the truth this often.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this beside the predictions. Repeat it.")
    ] = None,
    batch: Annotated[
        bool, Option("--batch", help="Predict in a job, for a file too large for a request.")
    ] = False,
    read: ReadOptions = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Predict each row of a file. A terminal gets the first rows as a table, and a pipe all as CSV."""
    from woodlot_client.bodies import OTHER, file_body
    from woodlot_client.files import replacing

    read_options = query_of("--read", read)
    if output and output.exists() and file.exists() and output.samefile(file):
        raise typer.BadParameter(
            "The predictions would replace the file that is read.", param_hint="--output"
        )
    if output and output.suffix.lower() in (".xlsx", ".json", ".jsonl", ".arrow", ".gz", ".tsv"):
        raise typer.BadParameter("Predictions are written as .csv or .parquet.", param_hint="--output")
    with connect(url, as_json) as client, TemporaryDirectory() as folder:
        table, path = table_of(file), output or Path(folder, "predictions.csv")
        if batch or keep or path.suffix == ".parquet" or file_body(table).media_type == OTHER:
            if as_json and not output:
                raise typer.BadParameter(
                    "This takes a batch job, which writes a file: add --output.", param_hint="--json"
                )
            client.predict_batch(
                model, table, path, keep=keep or [], read_options=read_options, interval=interval
            )
        elif as_json and not output:
            show_json(client.predict(model, table, interval=interval, **read_options).to_dict())
            return
        else:
            with replacing(path) as written:
                written.write(client.predict_csv(model, table, interval=interval, **read_options))

        if output:
            show_json({"path": str(output)}) if as_json else say(f"Wrote {output}", is_aside=True)
        elif sys.stdout.isatty():
            _show_first_rows(path, len(keep or []))
        else:
            with path.open("rb") as written:
                copyfileobj(written, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _show_first_rows(path: Path, n_kept: int) -> None:
    csv.field_size_limit(2**31 - 1)
    with path.open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file)
        header, *rows = islice(reader, 1 + SHOWN_ROWS)
        n_more = sum(1 for _ in reader)
    is_classifier = any(name.startswith("probability_") for name in header[n_kept:])

    def shown(place: int, cell: str) -> object:
        if place >= n_kept and header[place].startswith("probability_"):
            return round(float(cell), 4)
        return cell if place < n_kept or is_classifier or not cell else float(cell)

    show_table(header, ([shown(place, cell) for place, cell in enumerate(row)] for row in rows))
    if n_more:
        say(f"… and {n_more:,} more. --output FILE writes them all.", is_aside=True)
