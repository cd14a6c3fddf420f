"""What each command and public function costs, on a small and a large input, beside the least that its job takes.

Everything runs in a new process on one thread. This process imports no large library, since a child's peak memory
starts at its parent's.
"""

import functools
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.errors import InputError, MethodError
from benchmark.speed import Section

_TIMER = """
import sys, time, timeit
*before, last = sys.argv[1].splitlines()
exec("\\n".join(before))
calls, seconds = timeit.Timer(last, timer=time.process_time, globals=globals()).autorange()
print(seconds / calls)
"""
_ROOT = Path(__file__).parents[2]
_PACKAGES = ("benchmark", "methods", "search_spaces", "analysis")
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Cost:
    """What a process took, from its start to its end."""

    seconds: float
    processor_seconds: float
    peak_bytes: int
    printed: str


def cost_of(*arguments: object, folder: str | None = None) -> Cost:
    """Run Python with these arguments."""
    path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *map(str, arguments)]
    variables = {**os.environ, **_ONE_THREAD, "PYTHONPATH": path}
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True) as process:
        printed = "".join(process.stdout or ())
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise MethodError(f"This failed: python {' '.join(command[1:])}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak, printed)


def measure_interfaces(names: list[str]) -> Iterator[Section]:
    """Measure the cases of interfaces.toml that are named, or all. A case first has those that it `needs` run."""
    spec = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    cases, rows = spec["cases"], []
    if unknown := [name for name in names if name not in cases]:
        raise InputError(f"Unknown interface {unknown[0]!r}; choose from {', '.join(cases)}.")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(_ROOT / "results" / "uci-standard", Path(folder, "standard"))
        cost_of("-m", "compileall", "-q", *(_ROOT / each for each in _PACKAGES))  # as installing does
        cost_of("-c", "from benchmark.training.warm_up import prepare_kernel; prepare_kernel(print)")

        @functools.cache
        def measured(code: str, size: object) -> tuple[float, int]:
            return _measure(code.format(n=size, **spec["lines"]).format(n=size).strip(), folder)

        for name in names or cases:
            case = cases[name]
            for needed in (cases[each] for each in case.get("needs", ())):
                for size in needed["sizes"]:
                    measured(needed.get("first", "pass"), size)
                    measured(needed["ours"], size)
            for size, goal in itertools.zip_longest(case["sizes"], case.get("goals", ()), fillvalue=""):
                measured(case.get("first", "pass"), size)
                (ours, peak), (floor, _) = (measured(case[part], size) for part in ("ours", "floor"))
                beside = (case["floor_is"], f"{floor:.3g}", f"{ours / floor:.1f}")
                rows.append((name, str(size), f"{ours:.3g}", f"{peak / 1e6:.0f}", *beside, goal))
    header = ("interface", "input", "seconds", "peak MB", "its floor", "seconds", "times the floor", "goal")
    yield Section("Processor seconds on one thread", header, rows)


def _measure(code: str, folder: str) -> tuple[float, int]:
    """Give the seconds and the peak of memory of a piece of interfaces.toml."""
    if code.startswith("depthbench "):
        cost = cost_of("-m", "benchmark", *code.split()[1:], folder=folder)
        return cost.processor_seconds, cost.peak_bytes
    cost = cost_of("-c", *([_TIMER] if "\n" in code else []), code, folder=folder)
    return float(cost.printed or cost.processor_seconds), cost.peak_bytes


def table(rows: int, numbers: int = 8, seed: int = 0) -> Any:
    """Make a frame of numbers, a category and a target: Friedman's first function, with noise that varies."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng([rows, seed])
    x, kind = random.random((numbers, rows)), random.integers(5, size=rows)
    mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4] + kind
    frame = pd.DataFrame(x.T).add_prefix("x").assign(y=mean + random.normal(0, 1 + kind / 4)).round(4)
    return frame.assign(kind=pd.Categorical.from_codes(kind, list("vwxyz")))
