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
from benchmark.runs.run import execute
from benchmark.speed.timing import Section
from benchmark.speed.whole_run import peak_bytes
from benchmark.store.folder import RunFolder
from benchmark.terminal import plain_console
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_methods

_DATASETS, _SPLITS = 110, 15  # with eight methods, 13,200 cells
_CELLS_A_SECOND = 25


def measure_driver(seconds: float) -> Iterator[Section]:
    """Finish, through Ray, a run with placeholder scores for its other cells. Searches are whole, but trials short."""
    quick, table = PROTOCOL.preset("quick"), catalog.load("diabetes", PROTOCOL)
    preset = replace(quick, small=replace(quick.small, budgets=(1, 2, 3)))
    datasets = tuple(replace(table, name=f"table {number}") for number in range(_DATASETS))
    plan = Plan(resolve_methods(["all"]), datasets, preset, _SPLITS, Conditions(PROTOCOL))
    workers, times = local_workers(WorkerRequest(2, "cpu")), list[float]()
    placeholders = plan.cells()[
        : -5 * math.ceil(_CELLS_A_SECOND * seconds / 5)
    ]  # whole groups are left to make

    @contextlib.contextmanager
    def timed() -> Iterator[Executor]:
        with workers.start() as executor:
            times.append(time.thread_time())
            yield executor
            times.append(time.thread_time())

    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        with folder.open_for(plan.manifest("")):
            metrics = {"rmse": 1 / 3, "ll": 1 / 3}
            folder.add_scores([replace(cell.failed(), status="ok", metrics=metrics) for cell in placeholders])
        scores = execute([plan], folder, replace(workers, start=timed), plain_console(quiet=True))
    each = (times[1] - times[0]) / (len(scores) - len(placeholders))
    yield Section(
        f"The driver, in a run of {len(scores):,} quick cells",
        ("measure", "value"),
        [("its own milliseconds for a cell", f"{1000 * each:.1f}"), ("peak GB", f"{peak_bytes() / 1e9:.2f}")],
    )
