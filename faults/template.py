"""The process that servers and workers are forked from, which spares each restart seconds of imports."""

import os
from importlib import import_module
from pathlib import Path

from woodlot.predict.warm import warm_up
from woodlot_server.cli.main import cli

for _module in ("woodlot_server.main", "psycopg", "uvicorn"):
    import_module(_module)
warm_up()


def woodlot(arguments: list[str], environment: dict[str, str], log: Path) -> None:
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 2)
    cli(arguments)
