"""Time and memory of storing a CSV file, against Polars' own `read_csv` and `write_parquet`."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

MEGABYTES = (100, 1_000)
N_RUNS = 2

# A process for each run, so that the peak memory is its own. Imports are not timed.
RUN = """
import sys, time
from pathlib import Path
from benchmarks.resident import resident_bytes
{imports}
source, destination = map(Path, sys.argv[1:])
start = time.perf_counter()
{work}
print(time.perf_counter() - start, resident_bytes())
"""
READERS = [
    RUN.format(imports="from woodlot.io.read import read_table", work="read_table(source, destination)"),
    RUN.format(imports="import polars as pl", work="pl.read_csv(source).write_parquet(destination)"),
]


def floats(random: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(random.normal(size=(36_000, 28)))


def mixed(random: np.random.Generator, n_rows: int = 300_000) -> pl.DataFrame:
    numbers = {f"n{digits}": random.integers(0, 4**digits, n_rows) for digits in range(1, 9)}
    levels = {f"c{size}": random.choice([f"k{k}" for k in range(3**size)], n_rows) for size in range(1, 7)}
    return pl.DataFrame(numbers | levels)


def wide(random: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(random.integers(0, 100, (4_600, 1_500)))


def events(random: np.random.Generator, n_rows: int = 300_000) -> pl.DataFrame:
    moments = pl.Series(random.integers(1_600_000_000, 1_700_000_000, n_rows) * 1_000).cast(pl.Datetime("ms"))
    columns = {
        "number": random.integers(0, 10**7, n_rows),
        "at": moments.dt.to_string("%FT%T"),
        "user": "user-" + pl.Series(random.integers(0, 10**7, n_rows)).cast(pl.String),
        "kind": random.choice(["view", "click", "order"], n_rows),
        "amount": random.exponential(50, n_rows).round(2),
    }
    return pl.DataFrame(columns)


TABLES = {
    "28 columns of floats": floats,
    "8 columns of whole numbers, 6 of text": mixed,
    "1,500 columns of whole numbers": wide,
    "An id, ISO timestamps and 3 more": events,
}


def write(path: Path, make: Callable[[np.random.Generator], pl.DataFrame], megabytes: int) -> None:
    """The same 20 MB or so again and again, since making a gigabyte takes longer than reading it."""
    header, rows = make(np.random.default_rng(0)).write_csv().encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[rows] * round(megabytes * 10**6 / len(rows))])


def measure(reader: str, source: Path) -> tuple[float, float]:
    """Seconds, and gigabytes of peak resident memory."""
    command = [sys.executable, "-c", reader, source, source.with_suffix(".parquet")]
    runs = [tuple(map(float, subprocess.check_output(command).split())) for _ in range(N_RUNS)]
    seconds, n_bytes = min(runs)
    return seconds, n_bytes / 1e9


def main() -> None:
    print("| CSV file | Size | Woodlot | Polars | Ratio | Woodlot's memory | Polars' memory |")
    print("|---" * 7 + "|")
    with TemporaryDirectory() as folder:
        source = Path(folder) / "table.csv"
        for name, make in TABLES.items():
            for megabytes in MEGABYTES:
                write(source, make, megabytes)
                (ours, our_memory), (theirs, their_memory) = (measure(reader, source) for reader in READERS)
                print(
                    f"| {name} | {source.stat().st_size / 1e6:,.0f} MB | {ours:.2f} s | {theirs:.2f} s "
                    f"| {ours / theirs:.1f} | {our_memory:.2f} GB | {their_memory:.2f} GB |",
                    flush=True,
                )
