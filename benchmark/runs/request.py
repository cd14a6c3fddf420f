# alias: remove (this whole file)
from types import SimpleNamespace
from typing import Any

from benchmark.options import RunOptions
from benchmark.runs.plan import load_built_in, make_plans  # noqa: F401


def Request(methods: Any, datasets: Any, **rest: Any) -> Any:
    return SimpleNamespace(plan=lambda: make_plans(RunOptions(methods, dataset=datasets, **rest))[0])
