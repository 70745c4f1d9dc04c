"""A table that is too large for memory is stored as a small one is."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.table.files import parquet
from woodlot.io import columnar, dates, records, spill, table
from woodlot.io.read import read_table

ROWS = np.arange(300)
FRAME = pl.DataFrame(
    {
        "widens": ROWS**4,
        "late_fraction": [*map(str, ROWS[1:]), "0.5"],
        "late_text": [*map(str, ROWS[1:] % 5), "007"],
        "padded": [f" a level longer than a view {row % 7}" if row % 9 else None for row in ROWS],
        "day": [f"{1 + row % 28}/01/2024" for row in ROWS],
        "gaps": np.where(ROWS % 3, ROWS / 7, np.nan),
    }
)


@pytest.mark.parametrize(
    "content",
    [
        FRAME.write_csv().encode(),
        FRAME.fill_nan(None).write_ndjson().encode(),
        parquet(FRAME, row_group_size=70),
        FRAME.write_ipc(None, record_batch_size=40, compression="zstd").getvalue(),
    ],
    ids=["csv", "json", "parquet", "arrow"],
)
def test_a_spilled_table_is_the_same_and_is_stored_in_row_groups(content, tmp_path, monkeypatch, request):
    source = tmp_path / "source"
    source.write_bytes(content)
    held = read_table(source, tmp_path / "held")

    request.getfixturevalue("small_blocks")
    monkeypatch.setattr(spill, "MEMORY_BYTES", 2_000)
    monkeypatch.setattr(spill, "_WINDOW_BYTES", 10_000)
    monkeypatch.setattr(columnar, "_PART_CELLS", 500)
    monkeypatch.setattr(records, "BLOCK_CELLS", 500)
    monkeypatch.setattr(dates, "_PIECE_ROWS", 120)
    monkeypatch.setattr(table, "_GROUP_CELLS", 600)
    assert read_table(source, tmp_path / "spilled") == held
    assert pl.read_parquet(tmp_path / "spilled").equals(pl.read_parquet(tmp_path / "held"))
    assert pq.read_metadata(tmp_path / "spilled").num_row_groups == 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["held", "source", "spilled"]
