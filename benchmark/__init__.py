"""Fairly tuned benchmarks for networks that choose their own depth and regularisation.

The names in `__all__` are the Python interface. Everything else is internal.
"""

import pkgutil
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.api import check, objective, report, run, splits
    from benchmark.models.estimators import Classifier, Regressor, load
    from benchmark.reading.options import ReadOptions
    from benchmark.reports.loading import load_run
    from methods.bpd import BetaProcessDropout
    from methods.core.backbones.base import Route
    from methods.core.base import Draw, Method
    from methods.core.likelihood import Likelihood
    from methods.core.network import BPD, Backbone
    from methods.core.problem import Problem
    from methods.core.registry import built_in

__all__ = [
    "BPD",
    "Backbone",
    "BetaProcessDropout",
    "Classifier",
    "Draw",
    "Likelihood",
    "Method",
    "Problem",
    "ReadOptions",
    "Regressor",
    "Route",
    "built_in",
    "check",
    "load",
    "load_run",
    "objective",
    "report",
    "run",
    "splits",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Backbone": "methods.core.network",
    "Draw": "methods.core.base",
    "Method": "methods.core.base",
    "Route": "methods.core.backbones.base",
    "built_in": "methods.core.registry",
    "check": "benchmark.api",
    "load_run": "benchmark.reports.loading",
    "objective": "benchmark.api",
    "report": "benchmark.api",
    "splits": "benchmark.api",
    "BPD": "methods.core.network",
    "BetaProcessDropout": "methods.bpd",
    "Classifier": "benchmark.models.estimators",
    "Likelihood": "methods.core.likelihood",
    "Problem": "methods.core.problem",
    "ReadOptions": "benchmark.reading.options",
    "Regressor": "benchmark.models.estimators",
    "load": "benchmark.models.estimators",
    "run": "benchmark.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _refuse_shadowing()
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return list(__all__)


def _refuse_shadowing() -> None:
    """Our packages are known by a file in them, since on a cluster's nodes each is in a folder of its own."""
    markers = {"methods": "sdepth.py", "search_spaces": "rivals.py", "analysis": "statistics/standings.py"}
    for package, marker in markers.items():
        spec = find_spec(package)
        if spec is None:
            continue
        folders = list(spec.submodule_search_locations or [])
        if not any(Path(folder, marker).exists() for folder in folders):
            raise ImportError(
                f"Your {spec.origin or folders[0]} hides depthbench's own package {package!r}. Rename it, or run "
                "from another folder; the `depthbench` command is not affected."
            )
