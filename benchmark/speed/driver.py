"""What the driver costs, which bounds how many workers it can feed."""

import contextlib
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.datasets import catalog
from benchmark.execution.executor import InProcess, WorkItem
from benchmark.execution.scheduler import Work, schedule
from benchmark.execution.workers import WorkerRequest, Workers, local_workers
from benchmark.learners.recipes import resolve_methods
from benchmark.learners.setup import Conditions
from benchmark.protocols import NEWEST
from benchmark.runs.plan import Plan
from benchmark.runs.runner import execute
from benchmark.speed.timing import Section
from benchmark.speed.whole_run import peak_bytes
from benchmark.store.folder import RunFolder
from benchmark.store.scores import Score
from benchmark.terminal import plain_console

_DATASETS, _SPLITS = 110, 15  # with eight methods, 13,200 cells
_IN_FLIGHT = 16


class _Stopwatch(InProcess):
    """Keeps many bundles going, as a cluster would, and counts the time that workers would spend."""

    capacity = 4 * _IN_FLIGHT
    working = 0.0
    first_task = 0.0

    def wait(self) -> tuple[WorkItem, Any]:
        began = time.perf_counter()
        self.first_task = self.first_task or began
        try:
            return super().wait()
        finally:
            self.working += time.perf_counter() - began


def measure_driver(seconds: float) -> Iterator[Section]:
    rows = [("cohorts a second through Ray, with empty work", f"{_dispatch_rate(seconds):,.0f}")]
    cells, each = _last_bundles_of_a_large_plan()
    rows += [
        (
            f"the driver's seconds for a bundle of {NEWEST.grouping.splits} quick cells, among {cells:,}",
            f"{each:.2f}",
        ),
        (f"peak memory in GB, with {_IN_FLIGHT} bundles in flight", f"{peak_bytes() / 1e9:.2f}"),
    ]
    yield Section("The driver", ("measure", "value"), rows)


def _nothing(data: None) -> None:
    pass


def _dispatch_rate(seconds: float) -> float:
    ends: list[float] = []
    with local_workers(WorkerRequest(2, "cpu")).start() as executor:
        shared = executor.share(None)

        def job() -> Work[None]:
            yield [WorkItem(_nothing, shared, lambda _: ends.append(time.perf_counter())) for _ in range(4)]

        def jobs() -> Iterator[Work[None]]:
            while len(ends) < 2 or ends[-1] - ends[0] < 2 * seconds:
                yield job()

        schedule(jobs(), executor)
    warm = [end for end in ends if end > ends[-1] - seconds]  # the workers import torch at first
    return len(warm) / seconds


def _last_bundles_of_a_large_plan() -> tuple[int, float]:
    """Finish a run that has placeholder scores for all other cells. Searches are whole, but trials take few steps."""
    quick, table = NEWEST.preset("quick"), catalog.load("diabetes", NEWEST)
    preset = replace(quick, small=replace(quick.small, budgets=(1, 2, 3)))
    datasets = tuple(replace(table, name=f"table {number}") for number in range(_DATASETS))
    plan = Plan(resolve_methods(["all"]), datasets, preset, _SPLITS, Conditions(NEWEST))
    bundles, executor = list(plan.bundles()), _Stopwatch()
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch))
        with folder.open_for(plan.manifest("")):
            cells = [
                (b.dataset.name, split, b.recipe.name) for b in bundles[:-_IN_FLIGHT] for split in b.splits
            ]
            folder.add_scores([Score(*cell, "ok", {"rmse": 1 / 3, "ll": 1 / 3}) for cell in cells])
        workers = Workers(1, "cpu", "", lambda: contextlib.nullcontext(executor))
        scores = execute(plan, folder, workers, plain_console(quiet=True))
    return len(scores), (time.perf_counter() - executor.first_task - executor.working) / _IN_FLIGHT
