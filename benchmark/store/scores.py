"""scores.csv: a row for each finished cell."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.escaping import from_spreadsheet_safe, spreadsheet_safe
from analysis.files import write_atomically
from benchmark.errors import InputError

KEY = ["dataset", "split", "method"]


@dataclass(frozen=True)
class Score:
    """docs/file-formats.md explains the columns."""

    dataset: str
    split: int
    method: str
    status: str
    rmse: float = math.nan
    ll: float = math.nan
    ll_gaussian: float = math.nan
    ll_uncalibrated: float = math.nan
    noise_factor: float = math.nan
    crps: float = math.nan
    coverage95: float = math.nan
    rce: float = math.nan
    error: float = math.nan
    brier: float = math.nan
    ece: float = math.nan
    validation_ll: float = math.nan
    depth: float = math.nan
    active_units: float = math.nan
    parameters: int = 0
    passes: int = 0
    trials: int = 0
    failed_trials: int = 0
    model_based: int = 0
    restarts: int = 0
    steps: int = 0
    final_steps: int = 0
    seconds: float = 0.0
    profile: str = ""
    config: str = ""
    reason: str = ""


_TYPES = {column.name: column.type for column in fields(Score)}
_TEXT = [name for name, kind in _TYPES.items() if kind is str]


def to_frame(scores: list[Score]) -> pd.DataFrame:
    return pd.DataFrame([vars(score) for score in scores], columns=list(_TYPES)).astype(_TYPES)


def read_scores(path: Path) -> pd.DataFrame:
    if not path.exists():
        return to_frame([])
    try:
        text = pd.read_csv(path, dtype=str, keep_default_na=False)  # a data set may be called NA
        frame = pd.DataFrame(
            {name: [_parse(cell, kind) for cell in text[name]] for name, kind in _TYPES.items()}
        )
    except (ValueError, KeyError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{path} is damaged ({cause}); restore it, or delete it and repeat the run."
        ) from error
    return frame.astype(_TYPES)


def _parse(cell: str, kind: Any) -> Any:
    """Python's `float` gives back exactly what was written, which pandas' parser does not in every version."""
    return from_spreadsheet_safe(cell) if kind is str else kind(cell or "nan")


def write_scores(path: Path, frame: pd.DataFrame) -> None:
    frame = frame.sort_values(KEY).assign(**{name: frame[name].map(spreadsheet_safe) for name in _TEXT})
    write_atomically(path, frame.to_csv(index=False, lineterminator="\n"))
