"""What whole runs cost on one worker and two, and what their driver costs."""

import contextlib
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import psutil

from benchmark.data import catalog
from benchmark.execution.executor import Executor
from benchmark.execution.workers import local_workers
from benchmark.options import RunOptions, WorkerOptions
from benchmark.protocol import PROTOCOL
from benchmark.runs.estimate import estimate_times, wall_seconds
from benchmark.runs.plan import Plan, grouped, make_plans
from benchmark.runs.run import execute
from benchmark.speed import Section
from benchmark.speed.interfaces import cost_of
from benchmark.store.folder import RunFolder
from benchmark.terminal import plain_console
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_methods
from benchmark.training.warm_up import prepare_kernel

_PRESET = "quick"
_WORKERS = (1, 2)
_DATASETS, _SPLITS = 110, 15  # with eight methods, 13,200 cells
_CELLS_A_SECOND = 25


def measure_run(datasets: Sequence[str]) -> Iterator[Section]:
    """Measure where the time and the memory of the `run` command go, with its start-up and its report."""
    groups = grouped(make_plans(RunOptions(["bpd"], dataset=datasets, preset=_PRESET))[0].cells())
    prepare_kernel(print)
    estimates = estimate_times(groups).values()
    costs, shares = [], []
    for workers in _WORKERS:
        with tempfile.TemporaryDirectory() as out:
            options = f"--method bpd --preset {_PRESET} --workers {workers} --device cpu".split()
            costs.append(cost_of("-m", "benchmark", "run", *options, "--dataset", *datasets, "--out", out))
            shares.append(RunFolder(Path(out)).scores()["seconds"].sum() / workers / costs[-1].seconds)
    rows = [
        ("seconds", *(f"{cost.seconds:.0f}" for cost in costs)),
        ("estimated seconds", *(f"{wall_seconds(estimates, workers):.0f}" for workers in _WORKERS)),
        ("speed", *(f"{costs[0].seconds / cost.seconds:.2f}" for cost in costs)),
        ("share of it in training", *(f"{share:.0%}" for share in shares)),
        ("peak GB of worker and driver together", f"{costs[0].peak_bytes / 1e9:.2f}", ""),
    ]
    title = f"A {_PRESET} run of bpd on {', '.join(datasets)}, from its start to its report"
    yield Section(title, ("measure", "one worker", "two workers"), rows)


def measure_driver(seconds: float) -> Iterator[Section]:
    """Finish, through Ray, a run with placeholder scores for its other cells. Searches are whole, but trials short."""
    quick, table = PROTOCOL.preset("quick"), catalog.load("diabetes", PROTOCOL)
    preset = replace(quick, small=replace(quick.small, budgets=(1, 2, 3)))
    datasets = tuple(replace(table, name=f"table {number}") for number in range(_DATASETS))
    plan = Plan(datasets, preset, _SPLITS, resolve_methods(["all"]), Conditions(PROTOCOL))
    workers, times = local_workers(WorkerOptions(workers=2, device="cpu")), list[float]()
    left = 5 * math.ceil(_CELLS_A_SECOND * seconds / 5)  # whole groups
    placeholders = plan.cells()[:-left]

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
    held = psutil.Process().memory_info().rss
    each = 1000 * (times[1] - times[0]) / (len(scores) - len(placeholders))
    rows = [("its own milliseconds for a cell", f"{each:.1f}"), ("its GB at the end", f"{held / 1e9:.2f}")]
    yield Section(f"The driver, in a run of {len(scores):,} quick cells", ("measure", "value"), rows)
