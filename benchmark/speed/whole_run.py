"""Where the time and memory of a whole run go. Each run has a fresh process, so that its peak memory is its own."""

import contextlib
import re
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmark.data.schema import Schema
from benchmark.data.splittings import Standard, split_dataset
from benchmark.execution.executor import Task
from benchmark.execution.scheduler import schedule
from benchmark.execution.workers import WorkerRequest, local_workers
from benchmark.protocol import PROTOCOL
from benchmark.runs.estimate import estimate_times, wall_seconds
from benchmark.runs.plan import Plan, grouped
from benchmark.runs.request import Request
from benchmark.runs.run import execute
from benchmark.speed.steps import TABLE
from benchmark.speed.timing import Section, in_fresh_process, random_rows
from benchmark.store.folder import RunFolder
from benchmark.terminal import plain_console
from benchmark.training.learner import Conditions
from benchmark.training.recipes import Recipe

_PRESET = "quick"
_ROWS = (10_000, 100_000, 1_000_000)


@dataclass(frozen=True)
class Measured:
    seconds: float
    training: float
    """Those that its networks took to train and validate."""
    estimate: float
    peak_bytes: int


def measure_run(datasets: Sequence[str]) -> Iterator[Section]:
    plan = Request(["bpd"], datasets=datasets, preset=_PRESET).plan()
    one, two = (in_fresh_process(measure_plan, plan, workers) for workers in (1, 2))
    yield Section(
        f"A {_PRESET} run of bpd on {', '.join(datasets)}, without its start-up and its report",
        ("measure", "one worker", "two workers"),
        [
            ("seconds", f"{one.seconds:.0f}", f"{two.seconds:.0f}"),
            ("estimated seconds", f"{one.estimate:.0f}", f"{two.estimate:.0f}"),
            ("speed", "1.00", f"{one.seconds / two.seconds:.2f}"),
            (
                "share of it in training",
                f"{one.training / one.seconds:.0%}",
                f"{two.training / (2 * two.seconds):.0%}",
            ),
            ("peak GB of worker and driver together", f"{one.peak_bytes / 1e9:.2f}", ""),
        ],
    )
    peaks = [in_fresh_process(_peak_with_rows, rows) for rows in _ROWS]
    yield Section(
        "One short cell of bpd on a table of eight columns",
        ("rows", "MB of data", "peak MB"),
        [
            (f"{n:,}", f"{9 * 8 * n / 1e6:.1f}", f"{peak / 1e6:.0f}")
            for n, peak in zip(_ROWS, peaks, strict=True)
        ],
    )


def peak_bytes() -> int:
    """On Linux, `getrusage` would count the parent's peak too."""
    import resource  # Unix only

    status = Path("/proc/self/status")
    if status.exists() and (found := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return 1024 * int(found[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure_plan(plan: Plan, workers: int) -> Measured:
    groups = grouped(plan.cells())
    estimate = wall_seconds(estimate_times(groups).values(), workers)
    with tempfile.TemporaryDirectory() as scratch:
        found = local_workers(WorkerRequest(workers, "cpu"))
        with found.start() as executor:  # each worker loads its libraries, and compiles
            first = executor.share(groups[:1])
            warm_up = [Task(estimate_times, first, lambda _: None) for _ in range(2 * workers)]
            schedule([(tasks for tasks in [warm_up])], executor)
            started = replace(found, start=lambda: contextlib.nullcontext(executor))
            began = time.perf_counter()
            scores = execute([plan], RunFolder(Path(scratch)), started, plain_console(quiet=True))
            return Measured(time.perf_counter() - began, scores["seconds"].sum(), estimate, peak_bytes())


def _peak_with_rows(count: int) -> int:
    rows, preset = random_rows(replace(TABLE, rows=count)), PROTOCOL.preset(_PRESET)
    inputs, targets = rows.inputs.astype(np.float64), rows.targets.astype(np.float64)
    del rows
    table = split_dataset("table", Schema.numeric(8), inputs, targets, (), Standard(), 1, PROTOCOL)
    short = replace(preset, large=replace(preset.large, budgets=(10, 20, 30)[-len(preset.large.budgets) :]))
    return measure_plan(Plan((Recipe("bpd"),), (table,), short, 1, Conditions(PROTOCOL)), 1).peak_bytes
