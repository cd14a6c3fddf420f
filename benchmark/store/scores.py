"""scores.csv: a row for each finished cell."""

import csv
import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.distributions.predictive import Predictive, from_arrays
from analysis.files import write_atomically
from analysis.metrics import METRICS
from analysis.report.escaping import from_spreadsheet_safe, spreadsheet_safe
from benchmark.errors import InputError


class Repeat(NamedTuple):
    """A run may make each of its cells with several seeds and tuners."""

    seed: int = 0
    tuner: str = "bohb"


class Key(NamedTuple):
    """Which cell is meant."""

    dataset: str
    split: int
    method: str
    seed: int
    tuner: str

    @property
    def repeat(self) -> Repeat:
        return Repeat(self.seed, self.tuner)


KEY = list(Key._fields)
_USUAL = Repeat()
POOLED = "pooled_"
"""This before a metric's name makes the column of the pool's score."""
COPIED = "copied_share"
ON_NEW_ROWS = {name: f"new_{name}" for name in ("ll", "rmse", "crps", "error")}
"""The columns of the share of test rows that equal a training row, and of these metrics on the others."""


@dataclass(frozen=True)
class Score:
    """docs/file-formats.md explains the columns."""

    dataset: str
    split: int
    method: str
    status: str
    metrics: Mapping[str, float] = field(default_factory=dict)
    """By name. Each has a column."""
    validation_ll: float = math.nan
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
    seed: int = _USUAL.seed
    tuner: str = _USUAL.tuner
    resolution: float = math.nan
    pooled_members: int = 0
    pooled_steps: int = 0


# Every scores.csv begins with these, in this order. Later columns follow them, and then a user's own.
_FIRST_HEADER = (
    "dataset,split,method,status,rmse,ll,ll_gaussian,ll_uncalibrated,noise_factor,crps,coverage95,rce,"
    "error,brier,ece,validation_ll,depth,active_units,parameters,passes,trials,failed_trials,model_based,"
    "restarts,steps,final_steps,seconds,profile,config,reason"
)
_FIRST = _FIRST_HEADER.split(",")
_FIELDS = {each.name: each for each in fields(Score) if each.name != "metrics"}
_OF_POOLS = [POOLED + name for name, metric in METRICS.items() if metric.formula]
_COLUMNS = (*_FIRST, *_FIELDS, *METRICS, *_OF_POOLS, COPIED, *ON_NEW_ROWS.values())
_TYPES = {name: _FIELDS[name].type if name in _FIELDS else float for name in _COLUMNS}
_TEXT = [name for name, kind in _TYPES.items() if kind is str]


def with_new_rows(
    scorer: Callable[..., dict[str, float]], predictive: Predictive, copied: np.ndarray, targets: np.ndarray
) -> dict[str, float]:
    """Give the scores of all test rows, the share that is `copied`, and the main scores of the others.

    Those show what a method has learnt, and not what it recalls. `scorer` is `score`, with its options set.
    """
    scores = scorer(predictive, targets)
    if copied.all():
        new = {}
    elif copied.any():
        arrays = Predictive.arrays(predictive).items()
        others = from_arrays({key: each[:, ~copied] if each.ndim > 1 else each for key, each in arrays})
        new = scorer(others, targets[~copied], names=ON_NEW_ROWS)
    else:
        new = scores
    own = {column: new[name] for name, column in ON_NEW_ROWS.items() if name in new}
    return scores | own | {COPIED: float(copied.mean())}


def to_frame(scores: list[Score]) -> pd.DataFrame:
    return pd.DataFrame([{**vars(s), **s.metrics} for s in scores], columns=list(_TYPES)).astype(_TYPES)


def with_rows(stored: pd.DataFrame, scores: list[Score]) -> pd.DataFrame:
    """New rows replace the failed rows of their cells, and a failure replaces no success. Unknown columns stay."""
    rows = pd.concat([stored[list(_TYPES)], to_frame(scores)]).sort_values("status", kind="stable")
    further = stored.columns.difference(list(_TYPES), sort=False)
    unknown = stored[[*KEY, *further]].drop_duplicates(KEY, keep="last")
    return rows.drop_duplicates(KEY, keep="last").merge(unknown, how="left", on=KEY)


def read_scores(path: Path, repeat: Callable[[], Repeat] = Repeat) -> pd.DataFrame:
    """Columns that this version does not know come as text. Those that are newer than the file come empty.

    `repeat` gives the seed and the tuner of a file from before their columns.
    """
    if not path.exists():
        return to_frame([])
    try:
        text = pd.read_csv(_whole_rows(path), dtype=str, keep_default_na=False)  # a data set may be called NA
        present = [name for name in _TYPES if name in text or name in _FIRST]
        known = {name: [_parse(cell, _TYPES[name]) for cell in text[name]] for name in present}
    except (ValueError, KeyError, AttributeError, csv.Error) as error:
        cause = str(error).strip().splitlines()[0]
        remedy = "restore it, or delete it and repeat the run"
        raise InputError(f"{path} is damaged ({cause}); {remedy}.") from error
    newer = {name: getattr(Score, name) if name in _FIELDS else math.nan for name in _TYPES.keys() - known}
    if "seed" in newer:
        newer |= repeat()._asdict()
    frame = pd.DataFrame(known | newer, columns=list(_TYPES)).astype(_TYPES)
    return frame.join(text.drop(columns=present))


def _whole_rows(path: Path) -> io.BytesIO:
    """Without a last row that was cut off, whose cell then counts as not yet made."""
    content = path.read_bytes()
    rest, _, last = content.rpartition(b"\n")
    first = rest.partition(b"\n")[0]
    names, cells = (next(csv.reader([line.decode(errors="replace")])) for line in (first, last))
    return io.BytesIO(rest if rest and len(cells) < len(names) else content)


def _parse(cell: str, kind: Any) -> Any:
    """Python's `float` gives back exactly what was written, which pandas' parser does not in every version."""
    return from_spreadsheet_safe(cell) if kind is str else kind(cell or "nan")


def write_scores(path: Path, frame: pd.DataFrame) -> None:
    frame = frame.sort_values(KEY).assign(**{name: frame[name].map(spreadsheet_safe) for name in _TEXT})
    write_atomically(path, frame.to_csv(index=False, lineterminator="\n"))
