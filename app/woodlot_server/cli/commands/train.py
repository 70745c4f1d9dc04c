import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from woodlot_server.cli.commands.calling import (
    AsJson,
    Force,
    ReadOptions,
    TableFile,
    Url,
    connect,
    fields_of,
    pairs,
    query_of,
    table_of,
)
from woodlot_server.cli.commands.showing import say, show_json, show_model

COLUMN, PAIR = "COLUMN", "NAME=VALUE"
NAME_LENGTH = 64
Repeated = list[str] | None


def train(
    file: TableFile,
    target: Annotated[str, Option(metavar=COLUMN, help="The column to predict.")],
    name: Annotated[
        str | None, Option(show_default="FILE-TARGET", help="The model that gets a version.")
    ] = None,
    algorithm: Literal["boosting", "random_forest", "bagging", "tree"] = "boosting",
    task: Annotated[
        Literal["regression", "classification"] | None, Option(help="By default the target's type decides.")
    ] = None,
    feature: Annotated[Repeated, Option(metavar=COLUMN, help="Learn only from this. Repeat it.")] = None,
    ignore: Annotated[Repeated, Option(metavar=COLUMN, help="Do not learn from this. Repeat it.")] = None,
    categorical: Annotated[Repeated, Option(metavar=COLUMN, help="Its numbers are codes. Repeat it.")] = None,
    weight: Annotated[str | None, Option(metavar=COLUMN, help="Row weights.")] = None,
    param: Annotated[Repeated, Option(metavar=PAIR, help="Such as max_depth=4. Repeat it.")] = None,
    validation: Annotated[Repeated, Option(metavar=PAIR, help="Such as method=cv. Repeat it.")] = None,
    tune: Annotated[Repeated, Option(metavar=PAIR, help="Such as trials=20.")] = None,
    description: Annotated[str | None, Option(help="Any text to keep with the version.")] = None,
    tag: Annotated[Repeated, Option(metavar=PAIR, help="Such as team=risk. Repeat it.")] = None,
    read: ReadOptions = None,
    force: Force = False,
    wait: Annotated[bool, Option(help="Wait for the model, or only print the job's id.")] = True,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Train the next version of a model on a file, and show how good it is. Ctrl-C cancels the job."""
    read_options = query_of("--read", read)
    fields: dict[str, Any] = {
        "name": default_name(file, target) if name is None else name,
        "algorithm": algorithm,
        "task": task,
        "features": feature or None,
        "ignore": ignore,
        "categorical": categorical,
        "weight": weight,
        "params": fields_of("--param", param),
        "validation": fields_of("--validation", validation),
        "tune": fields_of("--tune", tune),
        "description": description,
        "tags": dict(pairs("--tag", tag)) or None,
        "force": force or None,
    }
    with connect(url, as_json) as client:
        if wait:
            model = client.train(table_of(file), target, read_options=read_options, **fields)
            show_json(model) if as_json else show_model(model)
        else:
            dataset = client.upload(table_of(file), **{"temporary": True, **read_options})
            job = client.start_training(dataset, target, **fields)
            show_json(job) if as_json else say(job.id)


def default_name(file: Path, target: str) -> str:
    """With the target, since a new version takes over the name and must answer the same question."""
    words = f"{file.name.partition('.')[0]}-{target}"
    name = re.sub(r"[^A-Za-z0-9_]+", "-", words).strip("-")
    loses_letters = any(letter.isalnum() and not letter.isascii() for letter in words)
    if (
        not file.is_file()
        or loses_letters
        or len(name := re.sub("^(?![A-Za-z])", "model-", name)) > NAME_LENGTH
    ):
        raise typer.BadParameter(
            "No name can be made from this file and target: give one.", param_hint="--name"
        )
    return name
