"""What whole runs, their driver, the objective and the commands `fit` and `predict` cost."""

import contextlib
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark.data import catalog
from benchmark.data.dataset import Schema
from benchmark.data.splittings import Standard, split_dataset
from benchmark.errors import MethodError
from benchmark.execution.executor import Executor
from benchmark.execution.workers import local_workers
from benchmark.options import RunOptions, WorkerOptions
from benchmark.protocol import PROTOCOL
from benchmark.runs.estimate import estimate_times, wall_seconds
from benchmark.runs.objective import Objective
from benchmark.runs.plan import Plan, grouped, make_plans
from benchmark.runs.run import execute
from benchmark.speed.timing import TABLE, Section, in_fresh_process, random_rows
from benchmark.store.folder import RunFolder
from benchmark.terminal import plain_console
from benchmark.training.learner import Conditions
from benchmark.training.lookup import resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.warm_up import prepare_kernel

_PRESET = "quick"
_WORKERS = (1, 2)
_ROWS = (10_000, 100_000, 1_000_000)
_DATASETS, _SPLITS = 110, 15  # with eight methods, 13,200 cells
_CELLS_A_SECOND = 25
_CALLS = 20
_TRAINING_ROWS, _NEW_ROWS = 6000, 1_000_000


@dataclass(frozen=True)
class _Cost:
    """What a command took, from the start of its process to its end."""

    seconds: float
    processor_seconds: float
    peak_bytes: int


def measure_run(datasets: Sequence[str]) -> Iterator[Section]:
    """Measure where the time and the memory of the `run` command go, with its start-up and its report."""
    groups = grouped(make_plans(RunOptions(["bpd"], dataset=datasets, preset=_PRESET))[0].cells())
    prepare_kernel(print)
    estimates = estimate_times(groups).values()
    costs, shares = [], []
    for workers in _WORKERS:
        with tempfile.TemporaryDirectory() as out:
            options = "--preset", _PRESET, "--workers", workers, "--device", "cpu", "--out", out
            costs.append(_cost("run", "--method", "bpd", "--dataset", *datasets, *options))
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
    peaks = {count: in_fresh_process(_peak_with_rows, count) for count in _ROWS}
    rows = [(f"{n:,}", f"{9 * 8 * n / 1e6:.1f}", f"{peak / 1e6:.0f}") for n, peak in peaks.items()]
    title = "One short cell of bpd on a table of eight columns"
    yield Section(title, ("rows", "MB of data", "peak MB"), rows)


def peak_bytes() -> int:
    """On Linux, `getrusage` would count the parent's peak too."""
    import resource  # Unix only

    status = Path("/proc/self/status")
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return 1024 * int(found[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _peak_with_rows(count: int) -> int:
    rows, preset = random_rows(replace(TABLE, rows=count)), PROTOCOL.preset(_PRESET)
    inputs, targets = rows.inputs.astype(np.float64), rows.targets.astype(np.float64)
    del rows
    table = split_dataset("table", Schema.numeric(8), inputs, targets, (), Standard(), 1, PROTOCOL)
    short = replace(preset, large=replace(preset.large, budgets=(10, 20, 30)[-len(preset.large.budgets) :]))
    plan = Plan((Recipe("bpd"),), (table,), short, 1, Conditions(PROTOCOL))
    workers = local_workers(WorkerOptions(workers=1, device="cpu"))
    with tempfile.TemporaryDirectory() as scratch:
        execute([plan], RunFolder(Path(scratch)), workers, plain_console(quiet=True))
    return peak_bytes()


def measure_driver(seconds: float) -> Iterator[Section]:
    """Finish, through Ray, a run with placeholder scores for its other cells. Searches are whole, but trials short."""
    quick, table = PROTOCOL.preset("quick"), catalog.load("diabetes", PROTOCOL)
    preset = replace(quick, small=replace(quick.small, budgets=(1, 2, 3)))
    datasets = tuple(replace(table, name=f"table {number}") for number in range(_DATASETS))
    plan = Plan(resolve_methods(["all"]), datasets, preset, _SPLITS, Conditions(PROTOCOL))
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
    each = 1000 * (times[1] - times[0]) / (len(scores) - len(placeholders))
    rows = [("its own milliseconds for a cell", f"{each:.1f}"), ("peak GB", f"{peak_bytes() / 1e9:.2f}")]
    yield Section(f"The driver, in a run of {len(scores):,} quick cells", ("measure", "value"), rows)


def measure_objective(dataset: str) -> Iterator[Section]:
    """Measure what a call of `benchmark.objective` costs an outside optimiser."""
    rows = []
    for cell in make_plans(RunOptions(["bpd", "dropout"], dataset=[dataset], splits=1))[0].cells():
        objective, seconds = Objective(cell), []
        objective.space.seed(0)
        for config in objective.space.sample_configuration(_CALLS + 1):
            began = time.perf_counter()
            objective(config)
            seconds.append(time.perf_counter() - began)
        first, *later = seconds
        rows.append((cell.recipe.name, *(f"{each:.2f}" for each in (first, np.median(later), max(later)))))
    title = f"Seconds for a call of the objective on {dataset}, with random settings at the top quick budget"
    yield Section(title, ("method", "the first", f"median of {_CALLS} more", "slowest"), rows)


def measure_own_table() -> Iterator[Section]:
    """Measure the `fit` and `predict` commands, each from the start of its process."""
    prepare_kernel(print)
    with tempfile.TemporaryDirectory() as scratch:
        train, new, model = (Path(scratch, name) for name in ("train.csv", "new.csv", "model"))
        _write(train, _TRAINING_ROWS)
        _write(new, _NEW_ROWS)
        fitting = _cost("fit", train, "--target", "y", "--out", model, "--device", "cpu")
        predicting = _cost("predict", model, new, "--out", Path(scratch, "out.csv"))
    costs = {f"fit on {_TRAINING_ROWS:,} rows": fitting, f"predict {_NEW_ROWS:,} rows": predicting}
    rows = [(name, f"{c.processor_seconds:.1f}", f"{c.peak_bytes / 1e9:.2f}") for name, c in costs.items()]
    header = ("command", "processor seconds", "peak GB")
    yield Section("A table of eight numbers and one category", header, rows)


def _write(path: Path, rows: int) -> None:
    """Friedman's first function, with noise that grows with a category. It is written in parts, since a child's peak
    memory starts at its parent's."""
    random = np.random.default_rng(rows)
    for start in range(0, rows, 50_000):
        count = min(50_000, rows - start)
        x, kind = random.random((8, count)), random.integers(5, size=count)
        mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + kind
        frame = pd.DataFrame(x.T, columns=list("abcdefgh")).assign(y=mean + random.normal(0, 1 + kind / 4))
        frame = frame.round(4).assign(kind=np.array(list("vwxyz"))[kind])
        frame.to_csv(path, mode="a", header=not start, index=False)


def _cost(*arguments: object) -> _Cost:
    command = [sys.executable, "-m", "benchmark", *map(str, arguments)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise MethodError(f"`{arguments[0]}` failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak)
