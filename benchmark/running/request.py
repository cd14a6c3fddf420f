"""Checks what a user asked for, and turns it into a plan."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.data import catalog
from benchmark.data.dataset import Dataset, Task
from benchmark.data.options import ReadOptions
from benchmark.errors import InputError, whole_number
from benchmark.presets import TUNERS, get_preset
from benchmark.recipes import resolve_methods
from benchmark.running.plan import Plan
from benchmark.store.names import folder_name


@dataclass(frozen=True)
class FileRequest:
    """How to read and split a user's file."""

    target: str | None = None
    task: Task | None = None
    group: str | None = None
    time: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def load(self, path: str | os.PathLike[str], seed: int, splits: int) -> Dataset:
        from benchmark.data.user import load_file

        return load_file(Path(path), **vars(self), seed=seed, splits=splits)


def make_plan(
    methods: Sequence[str],
    suite: str | None,
    datasets: Sequence[str | os.PathLike[str]],
    files: FileRequest,
    *,
    preset: str,
    splits: int | None,
    seed: int,
    tuner: str = "bohb",
) -> Plan:
    chosen = get_preset(preset)
    if tuner not in TUNERS:
        raise InputError(f"Unknown tuner {tuner!r}; choose from {', '.join(TUNERS)}.")
    seed = whole_number("The seed", seed, least=0)
    count = chosen.splits if splits is None else whole_number("The number of splits", splits, least=1)
    sources = _sources(suite, datasets, files)
    recipes = resolve_methods(methods)

    loaded = [catalog.load(s) if isinstance(s, str) else files.load(s, seed, count) for s in sources]
    names = [dataset.name.casefold() for dataset in loaded]
    for dataset in loaded:
        if names.count(dataset.name.casefold()) > 1:
            raise InputError(f"Two data sets are called {dataset.name!r}; rename one of the files.")
    most = max(len(dataset.splits) for dataset in loaded)
    if splits is not None and splits > most:
        raise InputError(f"{splits} splits were asked for, but there are only {most}; give fewer.")
    return Plan(recipes, tuple(loaded), chosen, count, seed, tuner=tuner)


def _sources(
    suite: str | None, datasets: Sequence[str | os.PathLike[str]], files: FileRequest
) -> list[str | Path]:
    """The names of built-in data sets, and the paths of the others."""
    if (suite is None) == (not datasets):
        raise InputError(f"Give either a suite ({', '.join(catalog.SUITES)}) or data sets.")
    if suite is not None and suite not in catalog.SUITES:
        raise InputError(f"Unknown suite {suite!r}; choose from {', '.join(catalog.SUITES)}.")
    sources: list[str | Path] = []
    for given in dict.fromkeys(catalog.SUITES[suite] if suite else datasets):
        if isinstance(given, str) and given in catalog.DATASETS:
            sources.append(given)
        elif Path(given).expanduser().exists():
            sources.append(Path(given).expanduser())
        else:
            raise InputError(
                f"{os.fspath(given)!r} is neither a file nor a built-in data set ({', '.join(catalog.DATASETS)})."
            )
    if files != FileRequest() and all(isinstance(source, str) for source in sources):
        raise InputError(
            "--target and the other options for reading apply to your own files only; leave them out."
        )
    return sources


def default_folder(plan: Plan, suite: str | None) -> Path:
    subject = suite or (folder_name(plan.datasets[0].name) if len(plan.datasets) == 1 else "mixed")
    seed = f"-seed{plan.seed}" if plan.seed else ""
    tuner = f"-{plan.tuner}" if plan.tuner != "bohb" else ""
    return Path("results", "runs", f"{subject}-{plan.preset.name}{tuner}{seed}")
