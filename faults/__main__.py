"""python -m faults [TRIAL ...] runs on SQLite and a folder; under .ci/with-services, on Postgres and S3."""

import shutil
import signal
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from tempfile import mkdtemp

from faults import aliases, kills, latency, soak
from faults.interruption import STOP_SIGNALS
from faults.overload import trial as overload
from harness.stores import POSTGRES, S3

SHOWN_FAULTS = 20
TRIALS = {
    "kills": lambda folder: kills.run(folder, arguments.kills, arguments.seed),
    "aliases": lambda folder: aliases.run(folder, arguments.moves, arguments.seed),
    "soak": lambda folder: soak.run(folder, 60 * arguments.minutes, arguments.seed),
    "overload": lambda folder: overload.run(folder, arguments.seconds, arguments.seed, not arguments.untimed),
    "latency": lambda folder: latency.run(folder, arguments.seed),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)


parser = ArgumentParser(prog="python -m faults")
parser.add_argument("trials", nargs="*", help=f"any of {', '.join(TRIALS)}; by default all")
parser.add_argument("--kills", type=positive, default=100)
parser.add_argument("--moves", type=positive, default=50, help="of the alias")
parser.add_argument("--minutes", type=positive, default=10, help="of the soak")
parser.add_argument("--seconds", type=positive, default=120, help="of the overload")
parser.add_argument(
    "--untimed", action="store_true", help="print the overload's latency, and do not judge it"
)
parser.add_argument("--seed", type=int, default=0, help="fixes the tables, the victims and the delays")
arguments = parser.parse_args()
if set(arguments.trials) - set(TRIALS):
    parser.error(f"the trials are {', '.join(TRIALS)}")

for number in STOP_SIGNALS:  # So that the servers are stopped too.
    signal.signal(number, signal.default_int_handler)
stores = f"{'Postgres' if POSTGRES else 'SQLite'} and {'S3' if S3 else 'a folder'}"
failed = False
for trial in arguments.trials or TRIALS:
    folder = Path(mkdtemp(prefix=f"woodlot-{trial}-"))
    print(f"{trial} on {stores}, seed {arguments.seed}; logs are kept in {folder} if it fails", flush=True)
    figures, faults = TRIALS[trial](folder)
    for name, figure in figures.items():
        print(f"  {name}: {figure}")
    for fault in faults[:SHOWN_FAULTS]:
        print(f"  FAULT: {fault}")
    print(f"  FAILED with {len(faults)} faults" if faults else "  passed", flush=True)
    failed |= bool(faults)
    if not faults:
        shutil.rmtree(folder)
raise SystemExit(failed)
