"""An archive holds one release's model files and, in cases.json, what that release predicts with them."""

import io
import json
import tarfile

import numpy as np
import pandas as pd


class Archive:
    def __init__(self):
        self.files, self.cases = {}, {}

    def add(self, name, files, **case):
        self.files |= {f"{name}.{suffix}": data for suffix, data in files.items()}
        self.cases[name] = {"files": [f"{name}.{suffix}" for suffix in files], **case}

    def write(self, path):
        cases = json.dumps(self.cases, default=_as_list).encode()
        with tarfile.open(path, "w:xz") as tar:
            for name, data in {**self.files, "cases.json": cases}.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def read(path):
    """The files and the cases, each by name."""
    with tarfile.open(path) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar}
    return files, json.loads(files.pop("cases.json"))


def _as_list(values):
    if isinstance(values, pd.DataFrame):
        return [[None if pd.isna(cell) else cell for cell in row] for row in values.astype(object).to_numpy()]
    if values.dtype == np.float32:  # Its shortest spelling takes half the room.
        values = values.astype(str).astype(float)
    return values.tolist()
