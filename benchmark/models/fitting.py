"""Fits one model: a table's by cross-fitting, and one of images as a cell of a run."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.console import Console

from analysis.distributions.calibration import Bounds
from benchmark.data.dataset import Dataset
from benchmark.data.encoder import Encoder
from benchmark.data.ranges import known_of
from benchmark.data.wild import MOST_CODED_TARGETS, is_wild
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import Load, drive
from benchmark.execution.workers import Workers
from benchmark.models.folds import CrossFit, Sample
from benchmark.models.pipeline import Label, Pipeline
from benchmark.models.saving import save_model
from benchmark.presets import Preset
from benchmark.protocol import Encoding
from benchmark.runs.cell import Cell, CellResult, run_cells
from benchmark.runs.estimate import estimate_times
from benchmark.store.journal import SearchMemory
from benchmark.terminal import duration
from benchmark.training.train import FinalModel

SCORES = ("rmse", "error", "ll", "crps", "coverage95", "brier", "ece")


def fit_model(
    cell: Cell,
    preset: Preset,
    workers: Workers,
    console: Console,
    bounds: Bounds,
    weights: np.ndarray | None = None,
) -> Pipeline:
    """Fit a model on the training rows of the cell's split."""
    if not cell.dataset.schema.image_shape:
        model = _cross_fitted(cell, preset, workers, console, weights)
    elif weights is None:
        _announce(cell, cell.steps, console)
        ((result,),) = drive({run_cells([cell], [SearchMemory()]): Load(cell.steps)}, workers, console)
        model = _pipeline_of(cell, result, preset.name)
    else:
        raise InputError("Rows can have weights only in a table; leave them out for images.")
    return replace(model, calibration=replace(model.calibration, bounds=bounds))


def _cross_fitted(
    cell: Cell, preset: Preset, workers: Workers, console: Console, weights: np.ndarray | None
) -> Pipeline:
    protocol = cell.conditions.protocol
    dataset = _with_tame_targets(cell.dataset, protocol.encoding)
    preset = replace(preset, large_rows=protocol.cross_fitting.large_rows)
    cell = replace(cell, dataset=dataset, sizes=preset.sizes(dataset.inputs.shape, len(cell.rows.fit)))
    fit = CrossFit(cell, Sample.of(dataset, weights))
    _announce(fit.cell, fit.steps, console)
    (fitted,) = drive({fit.run(workers.count): Load(fit.steps)}, workers, console)
    final, *others = fitted.members
    model = _pipeline(cell, final, fitted.encoder, preset.name, fitted.depth, {})
    known = known_of(dataset.schema, dataset.inputs[fit.sample.rows], protocol.encoding)
    return replace(model, others=tuple(others), calibration=fitted.calibration, known=known)


def _announce(cell: Cell, steps: int, console: Console) -> None:
    if not console.quiet:
        (estimate,) = estimate_times([(cell,)]).values()
        time = duration(estimate.seconds * steps / cell.steps)
        console.print(
            f"Tuning {cell.recipe.name} in {cell.sizes.trials} trials: up to about {time} on one worker."
        )


def _with_tame_targets(dataset: Dataset, encoding: Encoding) -> Dataset:
    """A wild value in a few training targets counts as the nearest of the others."""
    train, targets = dataset.splits[0].train, dataset.targets.copy()
    if dataset.classes or not (wild := is_wild(targets[train], encoding, MOST_CODED_TARGETS)).any():
        return dataset
    targets[train] = np.clip(targets[train], targets[train][~wild].min(), targets[train][~wild].max())
    return replace(dataset, targets=targets)


def save_cell_model(preset: str, cell: Cell, result: CellResult, path: Path) -> None:
    """Save the final model of a run's cell."""
    save_model(_pipeline_of(cell, result, preset), path)


def _pipeline_of(cell: Cell, result: CellResult, preset: str) -> Pipeline:
    final, score = result.final, result.score
    if final is None or final.model is None:
        raise MethodError(f"{cell.recipe.name} failed. {score.reason}")
    return _pipeline(cell, final.model, cell.encoder, preset, final.structure.depth, score.metrics)


def _pipeline(
    cell: Cell, final: FinalModel, encoder: Encoder, preset: str, depth: float, metrics: Mapping[str, float]
) -> Pipeline:
    return Pipeline(
        final=final,
        schema=cell.dataset.schema,
        encoder=encoder,
        labels=_labels(cell.dataset.classes),
        preset=preset,
        seed=cell.conditions.seed,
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
