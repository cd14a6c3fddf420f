"""Scores predictions that were made elsewhere into a run. They get no search, no noise factor and no temperature."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.distributions.predictive import Predictive
from analysis.distributions.tidy import CLASS, from_lines
from analysis.metrics import score
from analysis.report.formatting import counted
from benchmark.data import catalog
from benchmark.data.dataset import Dataset
from benchmark.data.resolution import resolution_of
from benchmark.errors import MAX_REPEATS, InputError
from benchmark.options import RunOptions
from benchmark.reading.preset_file import resolve_preset
from benchmark.reading.results import read_predictions
from benchmark.reading.text import key, listing, quote, tidy
from benchmark.runs.datasets import DataPlan, load_built_in, load_datasets
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import Manifest, MethodRecord, describe_environment, joined, stated
from benchmark.store.scores import KEY, Key, Score, with_new_rows
from methods.core.registry import BUILT_IN


def score_file(path: Path, name: str, folder: RunFolder, options: RunOptions) -> pd.DataFrame:
    """`options` names the user's own data sets, if any. Nothing is written unless every cell can be scored."""
    name, seed = tidy(name), options.seeds[0]
    if not name or name.casefold() in (*BUILT_IN, "all"):
        raise InputError(f"--name {quote(name)} is empty, or that of a built-in method; choose another.")
    lines, unused = read_predictions(path, replace(options.reading, types={}))
    if unused:
        print(f"Not used: {listing(unused)}.")
    preset = resolve_preset(options.preset)
    count = min(MAX_REPEATS, max(preset.splits, int(lines["split"].max()) + 1))
    named = load_datasets(options, preset, seed, count) if options.dataset or options.suite else ()
    own = {key(dataset.name): dataset for dataset in named}
    cells: dict[tuple[Dataset, int], Predictive] = {}
    for label, part in lines.groupby("dataset", observed=True):
        if key(label) not in own and not catalog.knows(key(label)):
            raise InputError(
                f"{path.name} names the data set {quote(label)}, which is not built in "
                f"({', '.join(catalog.DATASETS)}); give a file of that name with --dataset."
            )
        dataset = own.get(key(label)) or load_built_in(key(label), preset, ())
        for split, cell in part.drop(columns="dataset").groupby("split"):
            try:
                cells[dataset, int(split)] = _predictive(cell, dataset, int(split))
            except ValueError as error:
                raise InputError(f"{path.name}: in split {split} of {dataset.name}, {error}.") from None
    datasets = tuple(dict.fromkeys(dataset for dataset, _ in cells))
    if len({dataset.name for dataset in datasets}) < len(datasets):
        raise InputError(
            f"{path.name} has one data set under two splittings; score each into a run of its own."
        )
    plan = DataPlan(datasets, preset, 1 + max(split for _, split in cells))
    wanted = _admitted(
        replace(plan.data_manifest(seed), environments=[describe_environment("")]), name, folder
    )
    repeat = wanted.repeats[0]._replace(seed=seed)
    scores = []
    for (data, split), predictive in cells.items():
        row = Score(data.name, split, name, "ok", seed=seed, tuner=repeat.tuner)
        scores.append(_scored(row, predictive, data))
    if crossed := round(np.nansum([each.crossed * len(d.splits[k].test) for (d, k), each in cells.items()])):
        print(f"The quantiles of {counted(crossed, 'row')} crossed, and were sorted.")
    keys = pd.DataFrame(scores)[KEY]
    with folder.open_for(wanted):
        before = keys.merge(folder.scores(), how="left", on=KEY)
        pairs = zip(before.iterrows(), scores, strict=True)
        if changed := [Key(*old[KEY]) for (_, old), new in pairs if _differs(old, new)]:
            folder.move_to_stale(name, only=changed)
            some, stale = counted(len(changed), "cell"), folder.path / "stale"
            print(f"{name} had other predictions in {some}, which are kept in {stale}.")
        for ((data, split), predictive), row in zip(cells.items(), scores, strict=True):
            test = data.splits[split].test
            folder.repeats()[repeat].add_prediction(row, predictive.arrays(), test, data.targets[test])
        folder.add_scores(scores)
        return keys.merge(folder.scores(), on=KEY)


def _scored(row: Score, predictive: Predictive, dataset: Dataset) -> Score:
    """Fill in a cell's row, at the resolution that a run's cell of that split has."""
    rows = dataset.splits[row.split]
    resolution = 0.0 if dataset.classes else resolution_of(dataset.targets[rows.train])
    scorer = functools.partial(score, resolution=resolution, temperature=1.0)
    metrics = with_new_rows(scorer, predictive, dataset.copied(rows), dataset.targets[rows.test])
    return replace(row, metrics=metrics | {"crossed": predictive.crossed}, resolution=resolution or np.nan)


def _differs(old: pd.Series, new: Score) -> bool:
    names, values = list(new.metrics), list(new.metrics.values())
    return old["status"] == "ok" and not np.allclose(old[names].astype(float), values, equal_nan=True)


def _predictive(lines: pd.DataFrame, dataset: Dataset, split: int) -> Predictive:
    if split >= len(dataset.splits):
        raise ValueError(f"there is nothing to predict: its splits are 0 to {len(dataset.splits) - 1}")
    given, wanted = [name for name in lines if name.startswith(CLASS)], [CLASS + c for c in dataset.classes]
    spelled = {key(label): label for label in dataset.classes}
    renamed = {n: n if n in wanted else CLASS + spelled.get(key(n.removeprefix(CLASS)), n) for n in given}
    if sorted(renamed.values()) != sorted(wanted):
        needed = listing(wanted, 12) if wanted else "a form for numbers, such as mean and std"
        raise ValueError(f"the target needs {needed}")
    return from_lines(lines.rename(columns=renamed), dataset.splits[split].test, dataset.classes)


def _admitted(bare: Manifest, name: str, folder: RunFolder) -> Manifest:
    """Add the method to a manifest of its data. It has no tuner, and so joins a run of any, with any seed."""
    record = MethodRecord(name, "scored elsewhere", False, {}, tuned=False)
    wanted = replace(bare, methods={name: record}, cells={dataset: [name] for dataset in bare.datasets})
    if first := next(iter(folder.repeats()), None):
        seeds = joined([first.seed], [bare.settings["seed"]])
        wanted = replace(wanted, settings=wanted.settings | stated(tuner=first.tuner, seeds=seeds))
    stored = folder.admit(wanted)
    for other, known in stored.methods.items() if stored else ():
        if other.casefold() == name.casefold() and (known.tuned or other != name):
            taken = f"The run in {folder.path} already has a method {quote(other)}"
            raise InputError(f"{taken}; choose another --name.")
    return wanted
