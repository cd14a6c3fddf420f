"""Small runs whose scores pin the protocol. `python -m tests.golden` writes them to fixtures/golden.

They train in PyTorch, which is the reference that the kernel is tested against. Write them again only for
a new protocol, or in a commit of its own that says why the numbers moved.
"""

import json
import pkgutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import benchmark
from tests import stand_ins
from tests.support import without_kernel

FOLDER = Path(__file__).parent / "fixtures" / "golden"
TEN = ["all", "bpd-bic", "plain"]


def own_table(folder):
    """Gaps, dates, more categories than are told apart, groups and times."""
    generator, rows = np.random.default_rng(0), 600
    size, shop = generator.normal(size=rows).round(3), generator.integers(130, size=rows)
    hours = np.sort(generator.integers(800 * 24, size=rows))
    table = pd.DataFrame(
        {
            "size": np.where(generator.random(rows) < 0.1, np.nan, size),
            "shop": [f"shop {number}" for number in shop],
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, unit="h"),
            "family": generator.integers(40, size=rows),
            "price": (2 * size + shop % 3 + generator.normal(0, 0.3, rows)).round(3),
        }
    )
    table.assign(dear=np.where(table["price"] > 2, "yes", "no")).to_csv(folder / "own.csv", index=False)
    return folder / "own.csv"


CASES = {
    "regression": {"method": TEN, "dataset": "diabetes", "splits": 2},
    "classification": {"method": TEN, "dataset": "digits"},
    "images": {"method": ["bpd", "dropout"], "dataset": "cifar10"},
    "random-tuner": {"method": ["bpd", "dun"], "dataset": "diabetes", "tuner": "random", "seed": 3},
    "default-tuner": {"method": ["bpd", "dun"], "dataset": "diabetes", "tuner": "default"},
    "stratified": {"method": "dun", "target": "dear", "splits": 2},
    "by-group": {"method": "dun", "target": "price", "group": "family", "splits": 2},
    "by-time": {"method": "dun", "target": "price", "time": "when", "splits": 2},
}


def in_double_precision(patch):
    """In single precision, Adam magnifies two processors' rounding to a thousandth on tables, and more on images."""
    for name in (
        "benchmark.training.setup.build_model",
        "benchmark.training.batches.as_inputs",
        "benchmark.training.trainer.as_inputs",
        "methods.core.randomness._inside_unit_interval",
    ):
        single = pkgutil.resolve_name(name)
        patch.setattr(name, lambda *arguments, single=single, **more: single(*arguments, **more).double())


def scores(case, folder):
    """Each cell's row, less its time and what does not apply to it."""
    with pytest.MonkeyPatch.context() as patch:
        without_kernel(patch)
        patch.setattr("benchmark.api.build_report", lambda *arguments: None)
        if case == "images":
            stand_ins.install(folder / "data", patch)
        in_double_precision(patch)
        arguments = {"dataset": own_table(folder), "preset": "smoke", "device": "cpu"} | CASES[case]
        frame = benchmark.run(**arguments, workers=1, out=folder / "run", verbose=False)
    return {
        f"{row['method']} {row['split']}": {
            **row.drop(["dataset", "method", "split", "seed", "tuner", "seconds", "profile", "config"])
            .dropna()
            .to_dict(),
            **{f"config.{name}": value for name, value in json.loads(row["config"]).items()},
        }
        for _, row in frame.iterrows()
    }


if __name__ == "__main__":
    for name in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            cells = scores(name, Path(scratch))
        lines = ",\n".join(f"{json.dumps(cell)}: {json.dumps(row)}" for cell, row in cells.items())
        (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
