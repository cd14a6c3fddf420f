"""Checks what a user asked for, and turns it into a plan."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.datasets import catalog
from benchmark.datasets.dataset import Dataset, Task
from benchmark.datasets.image_sets import IMAGE_SETS
from benchmark.errors import InputError, whole_number
from benchmark.learners.recipes import resolve_methods
from benchmark.presets import TUNERS, Preset, get_preset
from benchmark.reading.options import ReadOptions
from benchmark.runs.plan import Plan
from benchmark.store.names import folder_name
from benchmark.tuners.winners import Winners


@dataclass(frozen=True)
class FileRequest:
    """How to read and split a user's file."""

    target: str | None = None
    task: Task | None = None
    group: str | None = None
    time: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)

    def load(self, path: str | os.PathLike[str], seed: int, splits: int) -> Dataset:
        from benchmark.reading.user import load_file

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
    settings_from: Path | None = None,
    train_images: int | None = None,
) -> Plan:
    chosen = get_preset(preset).on_images(train_images)
    if tuner not in TUNERS:
        raise InputError(f"Unknown tuner {tuner!r}; choose from {', '.join(TUNERS)}.")
    if settings_from and tuner != "bohb":
        raise InputError("--settings-from takes the place of a tuner; leave out one of the two.")
    winners = Winners(settings_from) if settings_from else None
    seed = whole_number("The seed", seed, least=0)
    count = chosen.splits if splits is None else whole_number("The number of splits", splits, least=1)
    sources = _sources(suite, datasets, files)
    recipes = resolve_methods(methods)

    if train_images is not None and not IMAGE_SETS.keys() & sources:
        raise InputError("--train-images applies to the built-in image sets only; leave it out.")

    loaded = [
        load_built_in(s, chosen, sources) if isinstance(s, str) else files.load(s, seed, count)
        for s in sources
    ]
    names = [dataset.name.casefold() for dataset in loaded]
    for dataset in loaded:
        if names.count(dataset.name.casefold()) > 1:
            raise InputError(f"Two data sets are called {dataset.name!r}; rename one of the files.")
        if winners:
            winners.refuse_other_splits(dataset)
    most = max(len(dataset.splits) for dataset in loaded)
    if splits is not None and splits > most:
        raise InputError(f"{splits} splits were asked for, but there are only {most}; give fewer.")
    return Plan(
        recipes,
        tuple(loaded),
        chosen,
        count,
        seed,
        tuner=winners.origin if winners else tuner,
        winners=winners,
    )


def load_built_in(name: str, preset: Preset, asked: Sequence[str | Path]) -> Dataset:
    """If it cannot be had, the error also says how to go on without it."""
    try:
        return catalog.load(name, preset.train_images, preset.test_images)
    except InputError as error:
        message = str(error)
        if others := [str(each) for each in asked if each != name]:
            message += f" To go without {name}, give --dataset {shlex.join(others)}."
        each_file = IMAGE_SETS[name].images_a_file if name in IMAGE_SETS else None
        if each_file and (preset.train_images or math.inf) > each_file:
            message += f" Each batch holds {each_file:,} images, and --train-images N needs fewer."
        raise InputError(message) from error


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
    tuner = "" if plan.tuner == "bohb" else f"-{plan.tuner.split()[0]}"
    return Path("results", "runs", f"{subject}-{plan.preset.name}{tuner}{seed}")
