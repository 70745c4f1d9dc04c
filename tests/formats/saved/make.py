"""Has each release of XGBoost and LightGBM write its archive of models and predictions.

    python -m tests.formats.saved.make [xgboost-3.5.0 ...]

It needs uv, and installs each release in a temporary environment.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parent
# A version of Python, and the packages that a release of that time works with.
OLD = "3.11 numpy==1.23.5 scipy==1.10.1 pandas==1.5.3 scikit-learn==1.1.3 setuptools==69.5.1"
MIDDLE = "3.11 numpy==2.2.6 scipy==1.15.3 pandas==2.2.3 scikit-learn==1.6.1"
NEW = "3.12 numpy==2.4.6 scipy==1.17.1 pandas==3.1.2 scikit-learn==1.9.1 narwhals"
RELEASES = {
    **dict.fromkeys(("xgboost-1.5.2", "xgboost-1.6.2", "xgboost-1.7.6"), OLD),
    **dict.fromkeys(("xgboost-2.0.3", "xgboost-2.1.4"), OLD),
    **dict.fromkeys(("xgboost-3.0.5", "xgboost-3.1.3", "xgboost-3.2.0"), MIDDLE),
    **dict.fromkeys(("xgboost-3.3.0", "xgboost-3.4.1", "xgboost-3.5.0"), NEW),
    **dict.fromkeys(("lightgbm-3.0.0", "lightgbm-3.3.5", "lightgbm-4.0.0"), OLD),
    "lightgbm-4.7.0": NEW,
}


def make(release, environment, folder=FOLDER):
    library, version = release.split("-")
    python_version, *packages = environment.split()
    with tempfile.TemporaryDirectory() as temporary:
        python = Path(temporary, "bin", "python")
        install = ["uv", "pip", "install", "--quiet", "--python", python]
        for command in (
            ["uv", "venv", "--quiet", "--no-project", "--python", python_version, temporary],
            [*install, *packages],
            [*install, "--no-deps", f"{library}=={version}"],  # Its dependencies include CUDA.
            [python, "-m", f"tests.formats.saved.write_{library}", folder / f"{release}.tar.xz"],
        ):
            subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


if __name__ == "__main__":
    for release in sys.argv[1:] or RELEASES:
        make(release, RELEASES[release])
