"""The commands that call a server. They import the client only when they run, and never the engine."""

import typer

from woodlot_server.cli.commands.jobs import jobs
from woodlot_server.cli.commands.models import export, import_model, models, promote, rollback
from woodlot_server.cli.commands.predict import predict
from woodlot_server.cli.commands.train import train

commands = typer.Typer()
for command in (train, predict, models, jobs, promote, rollback, export, import_model):
    name = command.__name__.removesuffix("_model")
    commands.command(name, rich_help_panel="Use a server")(command)
