"""What training found out beside the model, and its file: safetensors arrays, one a JSON header."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load, save

from woodlot.compute.jit import Array
from woodlot.evaluate.overlap import LearntRows
from woodlot.evaluate.report import Report
from woodlot.evaluate.tuning import Tuning
from woodlot.evaluate.validation import HeldOutRows
from woodlot.learn.fit import PruningPath


@dataclass(frozen=True)
class Findings:
    report: Report | None = None
    tuning: Tuning | None = None
    pruning_path: PruningPath | None = None
    learnt: LearntRows | None = None  # not in format 1
    held_out: HeldOutRows | None = None  # never saved: users' rows must not outlive their dataset

    def __bool__(self) -> bool:
        return any((self.report, self.tuning, self.pruning_path, self.learnt))


class FindingsHeader(BaseModel):
    format_version: Literal[1, 2] = 2
    report: Report | None
    tuning: Tuning | None
    has_every_fingerprint: bool = False


def dumps(findings: Findings) -> bytes:
    learnt = findings.learnt
    is_complete = bool(learnt and learnt.is_complete)
    header = FindingsHeader(report=findings.report, tuning=findings.tuning, has_every_fingerprint=is_complete)
    arrays: dict[str, Array] = {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}
    if learnt:
        arrays["fingerprints"] = learnt.fingerprints
        arrays |= {} if learnt.copies is None else {"copies": learnt.copies}
    arrays |= findings.pruning_path._asdict() if findings.pruning_path else {}
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def loads(data: bytes) -> Findings:
    arrays = load(data)
    header = FindingsHeader.model_validate_json(arrays["header"].tobytes())
    path = PruningPath(*(arrays[name] for name in PruningPath._fields)) if "ccp_alpha" in arrays else None
    learnt = None
    if "fingerprints" in arrays:
        learnt = LearntRows(arrays["fingerprints"], arrays.get("copies"), header.has_every_fingerprint)
    return Findings(header.report, header.tuning, path, learnt)
