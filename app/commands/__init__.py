"""The commands that call a server. They import the client only when they run, and never the engine."""

import typer

from app.commands.jobs import jobs
from app.commands.models import export, import_model, models, promote, rollback
from app.commands.predict import predict
from app.commands.train import train

commands = typer.Typer()
for command in (train, predict, models, jobs, promote, rollback, export, import_model):
    name = command.__name__.removesuffix("_model")
    commands.command(name, rich_help_panel="Use a server")(command)
