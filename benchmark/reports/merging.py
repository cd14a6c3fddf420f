"""Reads stored runs: merged into what `analysis` takes, or one alone as data frames."""

import collections
import functools
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from analysis.distributions.predictive import Predictive
from analysis.results import FIGURE_COLUMNS, DatasetInfo, Results, StudyResults
from analysis.statistics.seeds import unpaired
from benchmark.data.catalog import DATASETS, plain_name
from benchmark.data.image_sets import IMAGE_SETS
from benchmark.data.predefined import Gap
from benchmark.data.splittings import Standard
from benchmark.errors import InputError
from benchmark.presets import Sizes
from benchmark.reading.results import read_figures
from benchmark.reading.text import key, listing, quote
from benchmark.reports.literature import published_figures
from benchmark.reports.shipped import shipped_for
from benchmark.reports.view import View, entrants_of
from benchmark.store.folder import RunFolder
from benchmark.store.journal import Entry
from benchmark.store.manifest import Manifest
from benchmark.store.scores import KEY, Key, Repeat
from benchmark.store.study_folder import StudyFolder
from benchmark.studies import STUDIES
from methods.core.registry import BUILT_IN


def read_results(folders: Sequence[RunFolder], view: View) -> Results:
    """Merge runs whose settings agree, and if the view asks for them, the shipped scores of their cells."""
    own = manifest = merged_manifest(folders)
    scores, sources = merged_scores(folders)
    scores = scores.assign(shipped=False)
    for plan, shipped in shipped_for(own) if view.published else ():
        manifest = manifest.union(plan)
        scores = pd.concat([scores, shipped.assign(shipped=True)], ignore_index=True)

    datasets = view.datasets_of(list(own.datasets))
    view.check_names([*manifest.methods, *own.datasets])
    entrants = entrants_of(manifest, set(zip(scores["method"], scores["tuner"], strict=True)), view)

    def shown(rows: pd.DataFrame) -> pd.DataFrame:
        pairs = zip(rows["method"].tolist(), rows["tuner"].tolist(), strict=True)
        names = [entrants[pair].name if pair in entrants else None for pair in pairs]
        return rows.assign(method=names, dataset=rows["dataset"].map(datasets)).dropna(subset=KEY)

    seeded = [title for name, title in datasets.items() if own.datasets[name].unseeded]
    cells = shown(scores.assign(source=list(map(Key._make, scores[KEY].itertuples(index=False)))))
    cells = cells.sort_values("status", ascending=False, kind="stable").drop_duplicates(KEY[:4]).sort_index()
    if len(paired := cells[~unpaired(cells, seeded)]) < len(cells) and paired.empty:
        raise InputError(
            "On your own data each seed has other test rows, and these methods have no seed in common."
        )
    stored, made_here = collections.defaultdict(list), paired[~paired["shipped"]]
    for *place, cell in made_here[["dataset", "method", "split", "source"]].itertuples(index=False):
        stored[*place].append((sources[cell], cell))

    def predictions(*place: Any) -> list[tuple[Predictive, np.ndarray]]:
        return list(filter(None, (f.prediction(c.dataset, c.method, c.split) for f, c in stored[place])))

    trials = shown(trials_of(sources))
    trials["config"] = trials["config"].map(lambda config: msgspec.json.encode(config).decode())
    trials["merit"] = -np.log(trials["validation_crps"].astype(float))
    infos = []
    for name, title in datasets.items():
        record = own.datasets[name]
        planned = tuple(each.name for (method, _), each in entrants.items() if method in manifest.cells[name])
        info = DatasetInfo(title, record.task, record.rows, record.splits, record.test_share, record.note)
        infos.append(replace(info, methods=planned, splitting=record.splitting, seeded=title in seeded))
    return Results(
        scores=cells,
        trials=trials,
        methods=tuple({info.name: info for info in entrants.values()}.values()),
        datasets=tuple(infos),
        settings=_settings(replace(manifest, datasets={name: own.datasets[name] for name in datasets})),
        predictions=predictions,
        scale=_image_scale(manifest),
        published=_published(own, view, datasets),
    )


def _published(own: Manifest, view: View, datasets: Mapping[str, str]) -> pd.DataFrame:
    """The figures for each built-in data set's own splitting, and the user's."""
    splittings = {name: r.splitting or Standard.identity for name, r in own.datasets.items() if r.built_in}
    parts = [published_figures(way).query("dataset == @name") for name, way in splittings.items()]
    if view.figures:
        parts.append(figures := read_figures(view.figures))
        spelled = {key(name): name for name in own.datasets}
        if unknown := [name for name in figures["dataset"] if key(name) not in {*spelled, *DATASETS}]:
            names = listing(list(own.datasets))
            raise InputError(f"{view.figures.name} names the data set {quote(unknown[0])}; give {names}.")
        figures["dataset"] = figures["dataset"].map(lambda name: spelled.get(key(name)))
    figures = pd.concat([part for part in parts if len(part)] or [pd.DataFrame(columns=FIGURE_COLUMNS)])
    return figures.assign(dataset=figures["dataset"].map(datasets)).dropna(subset="dataset")


def read_study(folder: StudyFolder) -> StudyResults:
    """Its report needs the CSV files alone."""
    manifest = folder.manifest()
    if manifest.study not in STUDIES:
        raise InputError(f"{folder.path} holds the unknown study {manifest.study!r}; upgrade depthbench.")
    settings = {name: str(getattr(manifest, name)) for name in ("preset", "seed", "protocol")}
    settings |= _origins(manifest.environments)
    colours = {name: index for index, name in enumerate(BUILT_IN)}
    return StudyResults(manifest.study, folder.table, manifest.scale, settings, colours)


def merged_manifest(folders: Sequence[RunFolder]) -> Manifest:
    manifests = [folder.manifest() for folder in folders]
    for i, later in enumerate(manifests):
        for folder, earlier in zip(folders, manifests[:i], strict=False):
            edited = [f"another version of {method}" for method in earlier.stale_methods(later)]
            if conflicts := earlier.conflicts(later) + edited:
                raise InputError(
                    f"{folder.path} cannot be merged with {folders[i].path}: it has {'; '.join(conflicts)}. "
                    "Report on them one at a time."
                )
    return functools.reduce(Manifest.union, manifests)


def merged_scores(folders: Sequence[RunFolder]) -> tuple[pd.DataFrame, dict[Key, RunFolder]]:
    """All scores, and the folder of each. Of a cell in several runs, the first that did not fail counts."""
    frames = [f.scores().merge(f.timings(), "left", on=KEY).assign(folder=i) for i, f in enumerate(folders)]
    scores = pd.concat(frames).sort_values(["status", "folder"], ascending=[False, True]).drop_duplicates(KEY)
    scores, repeats = scores.sort_values(KEY, ignore_index=True), [folder.repeats() for folder in folders]
    cells = zip(map(Key._make, scores[KEY].itertuples(index=False)), scores["folder"], strict=True)
    homes = {cell: repeats[i].get(cell.repeat, RunFolder(folders[i].path, cell.repeat)) for cell, i in cells}
    return scores, homes


def trials_of(sources: dict[Key, RunFolder]) -> pd.DataFrame:
    names = [each.name for each in fields(Entry)]
    values = operator.attrgetter(*names)
    rows = [(*cell, *values(entry)) for cell, folder in sources.items() for entry in folder.journal(cell)]
    return pd.DataFrame(rows, columns=[*KEY, *names])


def _depths(sizes: Sizes) -> str:
    text = f"depth up to {sizes.max_depth}"
    if sizes.truncation in (None, sizes.max_depth):
        return text
    return f"{text} (or {sizes.truncation}, the truncation level of a beta process)"


def _image_scale(manifest: Manifest) -> str:
    """Images are often run far below the published sizes, so every table and figure says what was used."""
    by_scale: dict[str, list[str]] = {}
    for name, record in manifest.datasets.items():
        if record.built_in and name in IMAGE_SETS:
            test, sizes = round(record.rows * record.test_share), record.sizes
            text = (
                f"{record.rows - test:,} training and {test:,} test images, {sizes.width} channels, "
                f"{_depths(sizes)}, trials of up to {sizes.budgets[-1]:,} steps, {sizes.draws} draws."
            )
            by_scale.setdefault(text, []).append(name)
    return " ".join(f"{', '.join(names)}: {text}" for text, names in by_scale.items())


def _settings(manifest: Manifest) -> dict[str, str]:
    shown = manifest.described()
    by_sizes: dict[str, list[str]] = {}
    for name, record in manifest.datasets.items():
        sizes = record.sizes
        configurations = sum(sum(bracket.waves) for bracket in sizes.brackets)
        text = (
            f"width {sizes.width}, {_depths(sizes)}, {configurations} configurations, budgets of "
            f"{', '.join(map(str, sizes.budgets))} steps, batches of {sizes.batch_size}, {sizes.draws} draws"
        )
        by_sizes.setdefault(text, []).append(name)
    shown |= {f"sizes ({', '.join(names)})": text for text, names in by_sizes.items()}
    return shown | _origins(manifest.environments)


def _origins(environments: Sequence[dict[str, Any]]) -> dict[str, str]:
    shown = {}
    for name in ("hardware", "commit", "versions"):
        values = [environment[name] for environment in environments if environment.get(name)]
        texts = [v if isinstance(v, str) else ", ".join(map(" ".join, v.items())) for v in values]
        if texts:
            shown[name] = "; ".join(dict.fromkeys(texts))
    return shown


def load_run(path: str | os.PathLike[str]) -> "Run":
    """Open the run in a folder. Nothing is written, and no method's code is run."""
    return Run(RunFolder(Path(path).expanduser()))


class Run:
    """`scores` has a row for each cell, with the columns of scores.csv."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._manifest = folder, folder.manifest()
        self.scores = folder.scores()

    @functools.cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each trial of each finished cell, with the keys of its journal."""
        return trials_of(merged_scores([self._folder])[1])

    def predictions(
        self,
        dataset: str,
        method: str,
        split: int,
        *,
        whole: bool = False,
        seed: int | None = None,
        tuner: str | None = None,
    ) -> pd.DataFrame:
        """A cell's test rows with `target`, and `mean` and `std` or `p_LABEL`.

        With `whole`, a row has a line for each part of its distribution, as the `score` command reads them.
        The `seed` and the `tuner` are by default the run's first.
        """
        from analysis.distributions import tidy  # which is slow to import

        first, dataset = self._manifest.repeats[0], plain_name(dataset)
        repeat = Repeat(first.seed if seed is None else seed, tuner or first.tuner)
        folder = self._folder.repeats().get(repeat)
        if not (stored := folder and folder.indexed_prediction(dataset, method, split)):
            cell = f"{method!r} on split {split} of {dataset!r}"
            raise InputError(f"{self._folder.path} has no predictions of {cell}.")
        predictive, targets, index = stored
        record = self._manifest.datasets[dataset]
        lines = (tidy.to_lines if whole else tidy.summary)(predictive, index, record.classes)
        name = f"uci-gap:{dataset}" if record.splitting == Gap.identity else dataset
        known = pd.DataFrame({"dataset": name, "split": split, "index": index})
        known["target"] = np.array(record.classes)[targets] if record.classes else targets
        return known.merge(lines, on="index")
