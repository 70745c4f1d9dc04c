"""A small file that would unpack to a huge table is refused before it is unpacked."""

import gzip
import os
import subprocess
import sys
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.table.files import arrow, parquet, workbook
from woodlot.errors import InputError
from woodlot.io.read import Limits

FRAME = pl.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6], "c": [7, 8, 9]})
FILES = {
    "csv": FRAME.write_csv(),
    "json": FRAME.write_json(),
    "parquet": parquet(FRAME),
    "arrow": arrow(FRAME),
    "xlsx": workbook(data=[FRAME.columns, *FRAME.rows()]),
}


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize(
    ("limits", "code"),
    [
        (Limits(max_columns=2), "too_many_columns"),
        (Limits(max_rows=2), "too_many_rows"),
        (Limits(max_bytes=10), "too_large"),
    ],
)
def test_each_limit_holds_in_each_format(upload, format, limits, code):
    assert upload(FILES[format], Limits(max_columns=3, max_rows=3)).table.n_rows == 3
    with pytest.raises(InputError) as caught:
        upload(FILES[format], limits)
    assert caught.value.code == code


def write_swelling_files(folder):
    """Each file by the code that refuses it. All but a few would take a gigabyte or more."""
    text = "x" * 2**20
    repeats = pa.DictionaryArray.from_arrays(pa.array([0] * 2_000, pa.int32()), [text])
    pq.write_table(pa.table({"a": repeats}), folder / "too_large.dictionary")
    with pq.ParquetWriter(folder / "too_large.nulls", pa.schema({"a": pa.float64()})) as writer:
        for _ in range(32):
            writer.write_table(pa.table({"a": pa.nulls(2**22, pa.float64())}))
    batch = pa.record_batch({"a": [text] * 16})
    with pq.ParquetWriter(
        folder / "too_large.pages", batch.schema, compression="zstd", use_dictionary=False
    ) as writer:
        for _ in range(64):
            writer.write_batch(batch)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(str(folder / "too_large.arrow"), batch.schema, options=options) as writer:
        for _ in range(64):
            writer.write_batch(batch)
    with zipfile.ZipFile(folder / "too_large.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", text * 70)
    contents = {
        "too_large.gzip": gzip.compress(b"1,2\n" * 2**20) * 256,
        "too_large.diagonal": workbook(data=[[None] * row + [1] for row in range(1_500)]),
        "too_large.keys": "".join(f'{{"{row % 10_000}": 1}}\n' for row in range(100_000)).encode(),
        "bad_json.deep": b'{"a":' * 100_000,
        "bad_json.long": b'{"a": "' + text.encode() * 20,
        "line_too_long.csv": text.encode() * 20,
        "ragged_row.csv": ",".join(f"c{n}" for n in range(10_000)).encode() + b"\nx" * 100_000,
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)


REFUSE_ALL = """
import resource
import sys
from pathlib import Path
from woodlot.errors import InputError
from woodlot.io.read import Limits, read_table

folder = Path(sys.argv[1])
resource.setrlimit(resource.RLIMIT_DATA, (768 * 2**20,) * 2)
for path in sorted(folder.iterdir()):
    try:
        read_table(path, folder / "table", limits=Limits(max_bytes=2**26))
    except InputError as error:
        print(error.code)
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
try:
    bytes(2**30)
except MemoryError:
    print("capped")
"""
# The cap also counts what is only reserved: each thread's stack, and the arena of Arrow's own allocator.
FEW_RESERVATIONS = {"POLARS_MAX_THREADS": "2", "OMP_NUM_THREADS": "2", "ARROW_DEFAULT_MEMORY_POOL": "system"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_refusals_come_under_a_memory_cap(tmp_path, pytestconfig):
    write_swelling_files(tmp_path)
    expected = [path.stem for path in sorted(tmp_path.iterdir())]
    command = [sys.executable, "-c", REFUSE_ALL, tmp_path]
    environment = os.environ | FEW_RESERVATIONS
    output = subprocess.check_output(command, text=True, cwd=pytestconfig.rootpath, env=environment)
    *codes, peak_kilobytes, cap = output.split()
    assert cap == "capped"
    assert codes == expected
    assert int(peak_kilobytes) < 500_000
