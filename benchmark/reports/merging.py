"""Reads and merges folders into what `analysis` takes."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from analysis.predictive import Predictive
from analysis.results import DatasetInfo, MethodInfo, Results, StudyResults
from benchmark.datasets.image_sets import IMAGE_SETS
from benchmark.datasets.splittings import Standard
from benchmark.errors import InputError
from benchmark.learners.recipes import palette_index
from benchmark.presets import Sizes
from benchmark.reports.literature import published_figures
from benchmark.store.folder import RunFolder
from benchmark.store.journal import Entry, read_journal
from benchmark.store.manifest import Manifest
from benchmark.store.scores import KEY
from benchmark.store.study_folder import StudyFolder
from benchmark.studies import STUDIES
from methods.registry import BUILT_IN

CellKey = tuple[str, int, str]


def read_results(folders: Sequence[RunFolder]) -> Results:
    """Merge runs whose settings agree."""
    manifest = merged_manifest(folders)
    scores, sources = merged_scores(folders)

    def predictions(dataset: str, method: str, split: int) -> tuple[Predictive, np.ndarray] | None:
        return sources[dataset, split, method].prediction(dataset, method, split)

    order = [name for name in BUILT_IN if name in manifest.methods]
    order += [name for name in manifest.methods if name not in BUILT_IN]
    published = published_figures()
    standard = [
        n for n, r in manifest.datasets.items() if r.built_in and r.splitting in ("", Standard.identity)
    ]
    return Results(
        scores=scores,
        trials=trials_of(sources),
        methods=tuple(_method_info(name, manifest) for name in order),
        datasets=tuple(
            DatasetInfo(
                name, r.task, r.rows, r.splits, r.test_share, r.note, tuple(manifest.cells[name]), r.splitting
            )
            for name, r in manifest.datasets.items()
        ),
        settings=_settings(manifest),
        predictions=predictions,
        scale=_image_scale(manifest),
        published=published[published["dataset"].isin(standard)],
    )


def read_study(folder: StudyFolder) -> StudyResults:
    """Its report needs the CSV files alone."""
    manifest = folder.manifest()
    if manifest.study not in STUDIES:
        raise InputError(f"{folder.path} holds the unknown study {manifest.study!r}; upgrade depthbench.")
    settings = {key: str(getattr(manifest, key)) for key in ("preset", "seed", "protocol")}
    return StudyResults(
        manifest.study, folder.table, manifest.scale, settings | _origins(manifest.environments)
    )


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


def merged_scores(folders: Sequence[RunFolder]) -> tuple[pd.DataFrame, dict[CellKey, RunFolder]]:
    """All scores, and the folder of each. Of a cell in several runs, the first that did not fail counts."""
    frames = [folder.scores().assign(folder=i) for i, folder in enumerate(folders)]
    scores = pd.concat(frames).sort_values(["status", "folder"], ascending=[False, True]).drop_duplicates(KEY)
    scores = scores.sort_values(KEY, ignore_index=True)
    rows = scores[[*KEY, "folder"]].itertuples(index=False, name=None)
    return scores, {(dataset, split, method): folders[i] for dataset, split, method, i in rows}


def trials_of(sources: dict[CellKey, RunFolder]) -> pd.DataFrame:
    names = [each.name for each in fields(Entry)]
    values = operator.attrgetter(*names)
    rows = [(*cell, *values(entry)) for cell, folder in sources.items() for entry in journal_of(folder, cell)]
    return pd.DataFrame(rows, columns=[*KEY, *names])


def journal_of(folder: RunFolder, cell: CellKey) -> list[Entry]:
    dataset, split, method = cell
    return read_journal(folder.search_files(dataset, method, split).journal)


def _method_info(name: str, manifest: Manifest) -> MethodInfo:
    record = manifest.methods[name]
    title = record.title if record.tuned else f"{record.title} (not tuned here)"
    return MethodInfo(
        name,
        title,
        palette_index(name),
        record.infers_depth,
        record.ranges,
        tuple(record.departures),
        record.tuned,
    )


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
                f"{_depths(sizes)}, trials of up to {sizes.budgets[-1]:,} steps, "
                f"{sizes.draws} draws."
            )
            by_scale.setdefault(text, []).append(name)
    return " ".join(f"{', '.join(names)}: {text}" for text, names in by_scale.items())


def _settings(manifest: Manifest) -> dict[str, str]:
    shown = {key: str(value) for key, value in manifest.settings.items()} | {
        "protocol": str(manifest.protocol)
    }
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
    for key in ("hardware", "commit", "versions"):
        values = [environment[key] for environment in environments if environment.get(key)]
        texts = [v if isinstance(v, str) else ", ".join(map(" ".join, v.items())) for v in values]
        if texts:
            shown[key] = "; ".join(dict.fromkeys(texts))
    return shown
