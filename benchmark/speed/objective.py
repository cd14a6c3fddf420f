"""What a call of `benchmark.objective` costs an outside optimiser."""

import time
from collections.abc import Iterator

import numpy as np

from benchmark.runs.objective import Objective
from benchmark.runs.request import Request
from benchmark.speed.timing import Section

_CALLS = 20


def measure_objective(dataset: str) -> Iterator[Section]:
    rows = []
    for cell in Request(["bpd", "dropout"], datasets=[dataset], splits=1).plan().cells():
        objective, seconds = Objective(cell), []
        objective.space.seed(0)
        for config in objective.space.sample_configuration(_CALLS + 1):
            began = time.perf_counter()
            objective(config)
            seconds.append(time.perf_counter() - began)
        first, *later = seconds
        rows.append((cell.recipe.name, *(f"{each:.2f}" for each in (first, np.median(later), max(later)))))
    yield Section(
        f"Seconds for a call of the objective on {dataset}, with random settings at the top quick budget",
        ("method", "the first, which compiles", f"median of {_CALLS} more", "slowest"),
        rows,
    )
