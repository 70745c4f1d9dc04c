"""Writing for people and for programs. Users' text never reaches the terminal as markup or as a command."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from woodlot_client import Model

# Control characters, lone surrogates, and the marks that reorder text.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
SCORES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "auc": "AUC",
}
METHODS = {"oob": "out-of-bag", "holdout": "held-out", "cv": "cross-validated", "time": "later"}
MOST_NAMES = 20


def visible(text: str) -> str:
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str, is_aside: bool = False) -> None:
    """Asides go to standard error, so that they stay out of a pipe."""
    _write(visible(text), is_aside)


def _write(line: str, is_aside: bool = False) -> None:
    stream = sys.stderr if is_aside else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def show_json(value: object) -> None:
    """In ASCII, so that it is safe on a terminal too."""
    print(json.dumps(value, default=vars, indent=2 if sys.stdout.isatty() else None), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row, with no cell cut short, so that ids can be copied and lines searched."""
    from rich.cells import cell_len

    table = [header, *rows]
    texts = [[_cell(value) for value in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    are_numbers = [
        any(isinstance(cell, int | float) for cell in column) for column in zip(*table, strict=True)
    ]
    for row in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        cells = (
            gap + text if right else text + gap
            for text, gap, right in zip(row, gaps, are_numbers, strict=True)
        )
        _write("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.5g}"
    return "" if value is None else visible(str(value))


def local_time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}"


def show_model(model: "Model") -> None:
    aliases = f" ({', '.join(model.aliases)})" if model.aliases else ""
    target = f" of {model.target}" if model.target else ""
    trees = f"{model.n_trees:,} tree{'s' * (model.n_trees != 1)}"
    say(f"{model.reference}{aliases}: {model.task}{target} by {model.algorithm}, {trees}")
    say(f"Features: {_some(model.features)}")
    if model.classes:
        say(f"Classes: {_some(model.classes)}")
    if metrics := model.metrics:
        say("")
        columns = {"Model": metrics, "Baseline": metrics["baseline"]}
        if shuffled := metrics.get("shuffled"):
            columns["Shuffled folds"] = shuffled
        scores = [
            (label, *(own[name] for own in columns.values()))
            for name, label in SCORES.items()
            if name in metrics
        ]
        rows = f"On {metrics['n_rows']:,} {METHODS.get(metrics['method'], 'unseen')} rows"
        show_table([rows, *columns], scores)


def _some(names: Sequence[Any]) -> str:
    rest = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(str, names[:MOST_NAMES])) + rest
