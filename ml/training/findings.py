"""What training found out beside the model, and its file: safetensors arrays, one a JSON header."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load, save

from ml.assess.report import Report
from ml.assess.tuning import Tuning
from ml.compute.jit import Array
from ml.learn.examples import PruningPath

MAX_RESIDUALS = 20_000  # a sample this large places any usual quantile well


@dataclass(frozen=True)
class Findings:
    report: Report | None = None
    tuning: Tuning | None = None
    pruning_path: PruningPath | None = None
    residuals: Array | None = None  # [2, n_rows]: held-out residuals (see `residuals_of`), and their weights

    def __bool__(self) -> bool:
        return any((self.report, self.tuning, self.pruning_path))


class Header(BaseModel):
    format_version: Literal[1] = 1
    report: Report | None
    tuning: Tuning | None


def dumps(findings: Findings) -> bytes:
    header = Header(report=findings.report, tuning=findings.tuning).model_dump_json()
    arrays: dict[str, Array] = {"header": np.frombuffer(header.encode(), np.uint8)}
    arrays |= findings.pruning_path._asdict() if findings.pruning_path else {}
    arrays |= {} if findings.residuals is None else {"residuals": findings.residuals}
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def loads(data: bytes) -> Findings:
    arrays = load(data)
    header = Header.model_validate_json(arrays["header"].tobytes())
    path = PruningPath(*(arrays[name] for name in PruningPath._fields)) if "ccp_alpha" in arrays else None
    return Findings(header.report, header.tuning, path, arrays.get("residuals"))
