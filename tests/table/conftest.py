from types import SimpleNamespace

import pytest

from woodlot.io import delimited
from woodlot.io.read import Limits, ReadOptions, read_table
from woodlot.io.table import Table


@pytest.fixture(scope="session")
def upload(tmp_path_factory):
    """Reads text or bytes as an uploaded file."""
    folder = tmp_path_factory.mktemp("uploads")

    def read(content, limits=None, **options):
        source, destination = folder / "source", folder / "table.parquet"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        info = read_table(source, destination, ReadOptions(**options), limits or Limits())
        table = Table.open(destination)
        frame = table.read(list(table.types))
        return SimpleNamespace(
            table=table,
            types=table.types,
            columns=frame.to_dict(as_series=False),
            guesses=info.guesses,
            warnings={warning.code: warning.message for warning in info.warnings},
        )

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few lines take the path of a large one."""
    monkeypatch.setattr(delimited, "_EDGE_BYTES", 40)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 200)
