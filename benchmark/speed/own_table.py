"""What the `fit` and `predict` commands cost, each from the start of its process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark.errors import MethodError
from benchmark.speed.timing import Section

_TRAINING_ROWS, _NEW_ROWS = 6000, 1_000_000


def measure_own_table() -> Iterator[Section]:
    with tempfile.TemporaryDirectory() as scratch:
        train, new, model = (Path(scratch, name) for name in ("train.csv", "new.csv", "model"))
        _write(train, _TRAINING_ROWS)
        _write(new, _NEW_ROWS)
        rows = [
            (
                f"fit on {_TRAINING_ROWS:,} rows",
                *_cost("fit", train, "--target", "y", "--out", model, "--device", "cpu"),
            ),
            (f"predict {_NEW_ROWS:,} rows", *_cost("predict", model, new, "--out", Path(scratch, "out.csv"))),
        ]
    yield Section(
        "A table of eight numbers and one category", ("command", "processor seconds", "peak GB"), rows
    )


def _write(path: Path, rows: int) -> None:
    """Friedman's first function, with noise that grows with a category. It is written in parts, since a child's peak
    memory starts at its parent's."""
    random = np.random.default_rng(rows)
    for start in range(0, rows, 50_000):
        count = min(50_000, rows - start)
        x, kind = random.random((8, count)), random.integers(5, size=count)
        mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + kind
        frame = pd.DataFrame(x.T, columns=list("abcdefgh")).assign(y=mean + random.normal(0, 1 + kind / 4))
        frame.round(4).assign(kind=np.array(list("vwxyz"))[kind]).to_csv(
            path, mode="a", header=not start, index=False
        )


def _cost(*arguments: object) -> tuple[str, str]:
    process = subprocess.Popen(
        [sys.executable, "-m", "benchmark", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise MethodError(f"`{arguments[0]}` failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{usage.ru_utime + usage.ru_stime:.1f}", f"{peak / 1e9:.2f}"
