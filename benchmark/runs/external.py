"""Scores predictions that were made elsewhere into a run. They get no search, no noise factor and no floor."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console

from analysis.distributions.predictive import Predictive
from analysis.distributions.tidy import CLASS, from_lines
from analysis.metrics import score
from benchmark.data import catalog
from benchmark.data.dataset import Dataset
from benchmark.errors import InputError
from benchmark.protocol import PROTOCOL
from benchmark.reading.predictions import read_predictions
from benchmark.reading.text import key, listing, quote, tidy
from benchmark.runs.plan import Plan
from benchmark.runs.request import Request
from benchmark.store.folder import RunFolder
from benchmark.store.manifest import Manifest, MethodRecord, joined, stated
from benchmark.store.scores import KEY, Score
from benchmark.training.learner import Conditions
from methods.core.registry import BUILT_IN

_MOST_SPLITS = 1000


def score_file(path: Path, name: str, folder: RunFolder, request: Request, console: Console) -> pd.DataFrame:
    """`request` holds the user's own data sets, if any. Nothing is written unless every cell can be scored."""
    if not (name := tidy(name)) or name.casefold() in (*BUILT_IN, "all"):
        raise InputError(f"--name {quote(name)} is empty, or that of a built-in method; choose another.")
    lines, unused = read_predictions(path, replace(request.files.options, types={}))
    if unused:
        console.print(f"Not used: {listing(unused)}.")
    preset = request.sized()
    count = min(_MOST_SPLITS, max(preset.splits, int(lines["split"].max()) + 1))
    own = {key(d.name): d for d in request.load(preset, count)} if request.datasets else {}
    cells: dict[tuple[Dataset, int], Predictive] = {}
    for label, part in lines.groupby("dataset", observed=True):
        dataset = own.get(key(label)) or _built_in(label, path, request, count)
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
    plan = Plan(
        (), datasets, preset, 1 + max(split for _, split in cells), Conditions(PROTOCOL, request.seed)
    )
    return _store(cells, name, folder, plan.manifest(""), console)


def _built_in(label: str, path: Path, request: Request, count: int) -> Dataset:
    if not catalog.knows(key(label)):
        raise InputError(
            f"{path.name} names the data set {quote(label)}, which is not built in ({', '.join(catalog.DATASETS)}); "
            "give a file of that name with --dataset."
        )
    return Request(None, datasets=[key(label)]).load(request.sized(), count)[0]


def _predictive(lines: pd.DataFrame, dataset: Dataset, split: int) -> Predictive:
    if split >= len(dataset.splits):
        raise ValueError(f"there is nothing to predict: its splits are 0 to {len(dataset.splits) - 1}")
    given, wanted = [name for name in lines if name.startswith(CLASS)], [CLASS + c for c in dataset.classes]
    spelled = {key(label): label for label in dataset.classes}
    renamed = {n: n if n in wanted else CLASS + spelled.get(key(n.removeprefix(CLASS)), n) for n in given}
    if sorted(renamed.values()) != sorted(wanted):
        raise ValueError(
            f"the target needs {listing(wanted, 12) if wanted else 'a form for numbers, such as mean and std'}"
        )
    return from_lines(lines.rename(columns=renamed), dataset.splits[split].test, dataset.classes)


def _store(
    cells: dict[tuple[Dataset, int], Predictive],
    name: str,
    folder: RunFolder,
    bare: Manifest,
    console: Console,
) -> pd.DataFrame:
    record = MethodRecord(name, "scored elsewhere", False, {}, tuned=False)
    wanted = replace(bare, methods={name: record}, cells={dataset: [name] for dataset in bare.datasets})
    (repeat,) = wanted.repeats
    if first := next(
        iter(folder.repeats()), None
    ):  # it has no tuner, and so joins a run of any, with any seed
        repeat, seeds = repeat._replace(tuner=first.tuner), joined([first.seed], [repeat.seed])
        wanted = replace(wanted, settings=wanted.settings | stated(tuner=first.tuner, seeds=seeds))
    for other, known in stored.methods.items() if (stored := folder.admit(wanted)) else ():
        if other.casefold() == name.casefold() and (known.tuned or other != name):
            raise InputError(
                f"The run in {folder.path} already has a method {quote(other)}; choose another --name."
            )
    scores = [
        Score(
            *(data.name, split, name, "ok"),
            score(predictive, data.targets[data.splits[split].test]),
            seed=repeat.seed,
            tuner=repeat.tuner,
        )
        for (data, split), predictive in cells.items()
    ]
    keys = pd.DataFrame(scores)[KEY]
    with folder.open_for(wanted):
        before = keys.merge(folder.scores(), how="left", on=KEY)
        pairs = [(old, each.metrics) for (_, old), each in zip(before.iterrows(), scores, strict=True)]
        if any(
            old["status"] == "ok"
            and not np.allclose(old[list(new)].astype(float), list(new.values()), equal_nan=True)
            for old, new in pairs
        ):
            console.print(
                f"{name} had other predictions: all its earlier cells go to {folder.path / 'stale'}."
            )
            folder.set_aside(name)
        for ((data, split), predictive), row in zip(cells.items(), scores, strict=True):
            folder.repeats()[repeat].add_prediction(
                row, predictive.arrays(), test := data.splits[split].test, data.targets[test]
            )
        folder.add_scores(scores)
        return keys.merge(folder.scores(), on=KEY)
