"""Fits one model: a table's by cross-fitting, and one of images as a cell of a run."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from rich.console import Console

from analysis.distributions.calibration import Bounds
from benchmark.cells.bundle import Bundle, Cell, tune
from benchmark.cells.estimate import estimate_bundles
from benchmark.cells.final import FinalModel
from benchmark.cells.scoring import score_cell
from benchmark.data.dataset import Dataset
from benchmark.data.encoder import Encoder
from benchmark.data.ranges import known_of
from benchmark.data.wild import MOST_CODED_TARGETS, is_wild
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import Desk, Job, drive
from benchmark.execution.scheduler import Work
from benchmark.execution.workers import Workers
from benchmark.models.crossing import Crossing
from benchmark.models.pipeline import Label, Pipeline
from benchmark.models.sample import Sample
from benchmark.presets import Preset
from benchmark.protocol import Encoding
from benchmark.store.scores import Score
from benchmark.store.search_files import SearchMemory
from benchmark.terminal import duration

SCORES = ("rmse", "error", "ll", "crps", "coverage95", "brier", "ece")


def fit_model(
    bundle: Bundle,
    preset: Preset,
    workers: Workers,
    console: Console,
    bounds: Bounds,
    weights: np.ndarray | None = None,
) -> Pipeline:
    """On the training rows of the data set's first split."""
    dataset, protocol = bundle.dataset, bundle.conditions.protocol
    crossing = None
    if not dataset.schema.image_shape:
        preset = replace(preset, large_rows=protocol.cross_fitting.large_rows)
        sizes = preset.sizes(dataset.inputs.shape, len(dataset.splits[0].fit))
        dataset = _with_tame_targets(dataset, protocol.encoding)
        bundle = replace(bundle, dataset=dataset, sizes=sizes)
        crossing = Crossing(bundle, Sample.of(dataset, weights))
    elif weights is not None:
        raise InputError("Rows can have weights only in a table; leave them out for images.")
    planned, steps = (crossing.bundle, crossing.steps) if crossing else (bundle, bundle.steps)
    if not console.quiet:
        seconds = duration(estimate_bundles([planned])[planned].seconds * steps / planned.steps)
        console.print(
            f"Tuning {bundle.recipe.name} in {planned.sizes.trials} trials: up to about {seconds} on one worker."
        )
    made: list[Any] = []

    def work(desk: Desk) -> Work[None]:
        making: Work[Any] = crossing.run(desk) if crossing else tune(bundle, {0: SearchMemory()}, desk)
        made.append((yield from making))

    drive([Job(work, steps)], workers, console)
    if crossing:
        final, *others = (fitted := made[0]).members
        model = _pipeline(bundle, final, fitted.encoder, preset.name, fitted.depth, {})
        known = known_of(dataset.schema, dataset.inputs[crossing.sample.rows], protocol.encoding)
        model = replace(model, others=tuple(others), calibration=fitted.calibration, known=known)
    else:
        (cell,) = made[0]
        model = pipeline_of(bundle, cell, score_cell(bundle, cell)[0], preset.name)
    return replace(model, calibration=replace(model.calibration, bounds=bounds))


def _with_tame_targets(dataset: Dataset, encoding: Encoding) -> Dataset:
    """A wild value in a few training targets counts as the nearest of the others."""
    train, targets = dataset.splits[0].train, dataset.targets.copy()
    if dataset.classes or not (wild := is_wild(targets[train], encoding, MOST_CODED_TARGETS)).any():
        return dataset
    targets[train] = np.clip(targets[train], targets[train][~wild].min(), targets[train][~wild].max())
    return replace(dataset, targets=targets)


def pipeline_of(bundle: Bundle, cell: Cell, score: Score, preset: str) -> Pipeline:
    if cell.encoder is None or cell.retrained is None or cell.retrained.model is None:
        raise MethodError(f"{bundle.recipe.name} failed. {score.reason}")
    return _pipeline(
        bundle, cell.retrained.model, cell.encoder, preset, cell.retrained.structure.depth, score.metrics
    )


def _pipeline(
    bundle: Bundle,
    final: FinalModel,
    encoder: Encoder,
    preset: str,
    depth: float,
    metrics: Mapping[str, float],
) -> Pipeline:
    return Pipeline(
        final=final,
        schema=bundle.dataset.schema,
        encoder=encoder,
        labels=_labels(bundle.dataset.classes),
        preset=preset,
        seed=bundle.conditions.seed,
        depth=depth if math.isfinite(depth) else None,
        scores=shown_scores(metrics),
    )


def shown_scores(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name in SCORES if math.isfinite(value := metrics.get(name, math.nan))}


def _labels(classes: tuple[str, ...]) -> tuple[Label, ...]:
    """Classes that are all plain whole numbers are numbers, as they would be in a data frame."""
    return (
        tuple(map(int, classes)) if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", c) for c in classes) else classes
    )
