from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from woodlot_server.cli.commands.calling import AsJson, Force, Reference, Url, connect, query_of, table_of
from woodlot_server.cli.commands.showing import SCORES, local_time, say, show_json, show_model, show_table

if TYPE_CHECKING:
    from woodlot_client import Alias, Model, ModelSummary

AliasName = Annotated[str, Option(help="A bare name serves the alias production.")]


def models(
    model: Annotated[
        str | None, Argument(help="A name lists its versions; name@3 or name@alias describes one.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the models or the versions of one, or describe a version."""
    with connect(url, as_json) as client:
        if model is None:
            (show_json if as_json else _show_names)(client.models())
        elif "@" in model:
            (show_json if as_json else _show_version)(client.model(model))
        else:
            (show_json if as_json else _show_versions)(client.versions(model))


def promote(
    model: Annotated[str, Argument(help="name@3, name@alias, or name for its newest version.")],
    alias: AliasName = "production",
    force: Force = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Point an alias at a version."""
    with connect(url, as_json) as client:
        (show_json if as_json else _show_alias)(client.promote(model, alias, force=force))


def rollback(name: str, alias: AliasName = "production", as_json: AsJson = False, url: Url = None) -> None:
    """Undo an alias's last move."""
    with connect(url, as_json) as client:
        (show_json if as_json else _show_alias)(client.roll_back(name, alias))


def export(
    model: Reference,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, show_default="NAME-VERSION.FORMAT")
    ] = None,
    format: Annotated[
        Literal["woodlot", "onnx"] | None, Option(help="By default woodlot, unless the output ends in .onnx.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Save a version as a file, for another Woodlot or for an ONNX runtime."""
    with connect(url, as_json) as client:
        version = client.model(model)
        default = Path(f"{version.name}-{version.version}.{format or 'woodlot'}").name
        path = client.export(version, output or default, format)
        if as_json:
            show_json({"model": version.name, "version": version.version, "path": str(path)})
        else:
            say(f"Wrote {version.reference} to {path}", is_aside=True)


def import_model(
    name: Annotated[str, Argument(help="The model that gets a version.")],
    file: Annotated[Path, Argument(exists=True, dir_okay=False, allow_dash=True)],
    option: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="What the file does not say, such as classes=yes."),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Add a version from a Woodlot, LightGBM or XGBoost file."""
    options = query_of("--option", option) | ({"force": True} if force else {})
    with connect(url, as_json) as client:
        (show_json if as_json else show_model)(client.import_model(name, table_of(file), **options))


def _show_names(summaries: list["ModelSummary"]) -> None:
    if not summaries:
        say("There are no models yet. `woodlot train FILE --target COLUMN` makes one.", is_aside=True)
        return
    rows = [
        (each.name, each.latest_version, ", ".join(f"{alias}={to}" for alias, to in each.aliases.items()))
        for each in summaries
    ]
    show_table(["Model", "Newest", "Aliases"], rows)


def _show_versions(versions: list["Model"]) -> None:
    scores = [name for name in SCORES if any(name in (each.metrics or {}) for each in versions)]
    rows = [
        (
            *(each.reference, local_time(each.created_at), each.algorithm, each.n_trees),
            *map((each.metrics or {}).get, ["method", *scores]),
            ", ".join(each.aliases),
        )
        for each in versions
    ]
    labels = [SCORES[name] for name in scores]
    show_table(["Version", "Made", "Algorithm", "Trees", "Validation", *labels, "Aliases"], rows)


def _show_version(model: "Model") -> None:
    show_model(model)
    if params := [f"{name}={value}" for name, value in model.params.items() if value is not None]:
        say("")
        say(f"Parameters: {', '.join(params)}")
    for warning in model.warnings:
        say(f"Warning: {warning['message']}")


def _show_alias(alias: "Alias") -> None:
    say(f"{alias.name}@{alias.alias} is version {alias.version}")
