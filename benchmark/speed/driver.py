"""What the driver costs, which bounds how many workers it can feed."""

import contextlib
import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmark.data import catalog
from benchmark.execution.executor import Executor
from benchmark.execution.workers import WorkerRequest, local_workers
from benchmark.protocol import PROTOCOL
from benchmark.runs.plan import Plan
from benchmark.runs.runner import execute
from benchmark.speed.timing import Section
from benchmark.speed.whole_run import peak_bytes
from benchmark.store.folder import RunFolder
from benchmark.store.scores import Score
from benchmark.terminal import plain_console
from benchmark.training.resolving import resolve_methods
from benchmark.training.setup import Conditions

_DATASETS, _SPLITS = 110, 15  # with eight methods, 13,200 cells
_BUNDLES_A_SECOND = 5


def measure_driver(seconds: float) -> Iterator[Section]:
    """Finish, through Ray, a run with placeholder scores for its other cells. Searches are whole, but trials short."""
    quick, table = PROTOCOL.preset("quick"), catalog.load("diabetes", PROTOCOL)
    preset = replace(quick, small=replace(quick.small, budgets=(1, 2, 3)))
    datasets = tuple(replace(table, name=f"table {number}") for number in range(_DATASETS))
    plan = Plan(resolve_methods(["all"]), datasets, preset, _SPLITS, Conditions(PROTOCOL))
    bundles, workers, times = list(plan.bundles()), local_workers(WorkerRequest(2, "cpu")), list[float]()
    made = bundles[-math.ceil(_BUNDLES_A_SECOND * seconds) :]

    @contextlib.contextmanager
    def timed() -> Iterator[Executor]:
        with workers.start() as executor:
            times.append(time.thread_time())
            yield executor
            times.append(time.thread_time())

    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        with folder.open_for(plan.manifest("")):
            cells = [
                (b.dataset.name, split, b.recipe.name) for b in bundles[: -len(made)] for split in b.splits
            ]
            folder.add_scores([Score(*cell, "ok", {"rmse": 1 / 3, "ll": 1 / 3}) for cell in cells])
        scores = execute([plan], folder, replace(workers, start=timed), plain_console(quiet=True))
    each = (times[1] - times[0]) / (len(scores) - len(cells))
    yield Section(
        f"The driver, in a run of {len(scores):,} quick cells",
        ("measure", "value"),
        [("its own milliseconds for a cell", f"{1000 * each:.1f}"), ("peak GB", f"{peak_bytes() / 1e9:.2f}")],
    )
