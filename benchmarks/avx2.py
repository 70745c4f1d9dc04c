"""Some races again, with a server whose kernels are compiled for AVX2. The peers keep all they have."""

import os
from importlib.util import find_spec
from unittest.mock import patch

from benchmarks import boosting, entrants, forests, prediction, tables
from benchmarks.race import print_header

HASWELL = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+f16c,+movbe",
}


def main() -> None:
    if not find_spec("sklearnex"):  # It is installed on x86 Linux, and nowhere else.
        print("Skipped: it needs an x86 processor.")
        return
    print_header()
    with patch.dict(os.environ, HASWELL), entrants.serving() as server:
        smooth = tables.smooth(100_000)
        for problem in (smooth, tables.mixed(300_000), tables.smooth(20_000, 200)):
            boosting.measure(server.api, problem, 100, 63)
        forests.measure_forest(server.api, smooth, "random_forest")
        prediction.measure_booster(server.api, smooth, in_process=False)
        prediction.measure_forest(server.api, smooth, in_process=False)
