"""What training found out beside the model, and its file: safetensors arrays, one a JSON header."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load, save

from woodlot.evaluate.report import Report
from woodlot.evaluate.tuning import Tuning
from woodlot.evaluate.validation import HeldOutRows
from woodlot.learn.fit import PruningPath


@dataclass(frozen=True)
class Findings:
    report: Report | None = None
    tuning: Tuning | None = None
    pruning_path: PruningPath | None = None
    held_out: HeldOutRows | None = None  # never saved: users' rows must not outlive their dataset

    def __bool__(self) -> bool:
        return any((self.report, self.tuning, self.pruning_path))


class FindingsHeader(BaseModel):
    format_version: Literal[1] = 1
    report: Report | None
    tuning: Tuning | None


def dumps(findings: Findings) -> bytes:
    header = FindingsHeader(report=findings.report, tuning=findings.tuning).model_dump_json()
    arrays = {"header": np.frombuffer(header.encode(), np.uint8)}
    arrays |= findings.pruning_path._asdict() if findings.pruning_path else {}
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def loads(data: bytes) -> Findings:
    arrays = load(data)
    header = FindingsHeader.model_validate_json(arrays["header"].tobytes())
    path = PruningPath(*(arrays[name] for name in PruningPath._fields)) if "ccp_alpha" in arrays else None
    return Findings(header.report, header.tuning, path)
