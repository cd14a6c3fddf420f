"""timings.jsonl: how long each cell took to predict. scores.csv stays the same from run to run but for `seconds`."""

import contextlib
import json
from pathlib import Path

import pandas as pd

from benchmark.store.scores import KEY, Score

_COLUMNS = [*KEY, "predict_seconds"]


def append_timing(path: Path, score: Score, seconds: float) -> None:
    line = dict(zip(_COLUMNS, (*(getattr(score, name) for name in KEY), seconds), strict=True))
    with path.open("a", encoding="utf-8") as stream:
        stream.write(json.dumps(line) + "\n")


def read_timings(path: Path) -> pd.DataFrame:
    """A cell's last line counts. One that was cut off is passed over."""
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            known = json.loads(line)
            rows.append([known[name] for name in _COLUMNS])
    frame = pd.DataFrame(rows, columns=_COLUMNS).drop_duplicates(KEY, keep="last")
    return frame.astype({"split": int, "seed": int, "predict_seconds": float})
