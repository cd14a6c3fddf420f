"""A benchmark for methods that predict with uncertainty, and for the tuners that tune them.

The names in `__all__` are the Python interface. Everything else is internal.
"""

# ruff: noqa: F401
import pkgutil
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.api import check, objective, run, splits
    from benchmark.models.estimators import Classifier, Regressor, load
    from benchmark.reading.options import ReadOptions
    from benchmark.reports.merging import load_run
    from benchmark.reports.reporting import report
    from methods.bpd import BetaProcessDropout
    from methods.core.backbones.base import Route
    from methods.core.base import Draw, Method, noise_free
    from methods.core.depth_gates import DepthGates
    from methods.core.gates import Bernoulli
    from methods.core.likelihood import Likelihood
    from methods.core.network import BPD, Backbone
    from methods.core.problem import Problem
    from methods.core.registry import built_in

# The same names, which are imported on first use so that the command line starts at once.
_MODULES = {
    "benchmark.api": ("check", "objective", "run", "splits"),
    "benchmark.models.estimators": ("Classifier", "Regressor", "load"),
    "benchmark.reading.options": ("ReadOptions",),
    "benchmark.reports.merging": ("load_run",),
    "benchmark.reports.reporting": ("report",),
    "methods.bpd": ("BetaProcessDropout",),
    "methods.core.backbones.base": ("Route",),
    "methods.core.base": ("Draw", "Method", "noise_free"),
    "methods.core.depth_gates": ("DepthGates",),
    "methods.core.gates": ("Bernoulli",),
    "methods.core.likelihood": ("Likelihood",),
    "methods.core.network": ("BPD", "Backbone"),
    "methods.core.problem": ("Problem",),
    "methods.core.registry": ("built_in",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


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
