"""Fits one model: a table's by cross-fitting, and one of images as a cell of a run. Then gives hints on it."""

import math
import re
import traceback
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from inspect import currentframe
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from analysis.distributions.calibration import Bounds
from analysis.report.formatting import counted
from benchmark.data.dataset import Dataset, Remark
from benchmark.data.encoder import Encoder
from benchmark.data.wild import tame_range, tamed
from benchmark.errors import InputError, MethodError
from benchmark.execution.driver import Load, drive
from benchmark.execution.workers import Workers, local_workers
from benchmark.models.folds import CrossFit, Sample
from benchmark.models.pipeline import Pipeline, known_of
from benchmark.models.saving import save_model
from benchmark.options import WorkerOptions
from benchmark.presets import Preset
from benchmark.protocol import Encoding
from benchmark.runs.cell import Cell, CellResult, run_cells
from benchmark.runs.estimate import estimate_times, prepare_training
from benchmark.runs.plan import Plan
from benchmark.store.journal import SearchMemory
from benchmark.terminal import duration
from benchmark.training.train import Trained

SCORES = ("rmse", "error", "ll", "crps", "coverage95", "brier", "ece")
_HINT_ROWS, _FEWEST_GROUPS = 200, 20
_ZEROS, _FEWEST_ZEROS = 0.05, 10  # the share of the targets, and the number, that make zero a bound


def fit_model(
    plan: Plan,
    options: WorkerOptions,
    console: Console,
    bounds: Any = None,
    weights: np.ndarray | None = None,
) -> Pipeline:
    """Fit the plan's one method on the training rows of its one split. The command and the estimators call this."""
    workers = local_workers(options, plan.tables_only)
    (cell,) = plan.on(workers).cells()
    workers, bounds = workers.on(cell.conditions.device), _checked_bounds(bounds, cell.dataset)
    if plan.tables_only:
        model = _cross_fitted(cell, plan.preset, workers, console, weights)
    elif weights is None:
        _announce(cell, cell.steps, console)
        ((result,),) = drive({run_cells([cell], [SearchMemory()]): Load(cell.steps)}, workers, console)
        model = _of_cell(cell, result, plan.preset.name)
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
    ((pool, calibration, widening),) = drive({fit.run(workers.count): Load(fit.steps)}, workers, console)
    known = known_of(dataset.schema, dataset.inputs[fit.sample.rows], protocol.encoding)
    model = _pipeline(cell, pool, fit.encoder, preset.name)
    return replace(model, calibration=calibration, known=known, widening=widening)


def _announce(cell: Cell, steps: int, console: Console) -> None:
    prepare_training([cell], None, console)
    if not console.quiet:
        (estimate,) = estimate_times([(cell,)]).values()
        time, trials = duration(estimate.seconds * steps / cell.steps), cell.sizes.trials
        console.print(f"Tuning {cell.recipe.name} in {trials} trials: up to about {time} on one worker.")


def _with_tame_targets(dataset: Dataset, encoding: Encoding) -> Dataset:
    """A wild value in a few training targets counts as the nearest of the others."""
    if dataset.classes:
        return dataset
    train, targets = dataset.splits[0].train, dataset.targets.copy()
    targets[train] = tamed(targets[train], tame_range(dataset, train, encoding))
    return replace(dataset, targets=targets)


def save_cell_model(preset: str, cell: Cell, result: CellResult, path: Path) -> None:
    """Save the final model of a run's cell."""
    save_model(_of_cell(cell, result, preset), path)


def _of_cell(cell: Cell, result: CellResult, preset: str) -> Pipeline:
    if result.final is None or result.final.model is None:
        raise MethodError(f"{cell.recipe.name} failed. {result.score.reason}")
    model = _pipeline(cell, [result.final], cell.encoder, preset)
    return replace(model, scores=shown_scores(result.score.metrics), widening=result.widening)


def _pipeline(cell: Cell, pool: list[Trained], encoder: Encoder, preset: str) -> Pipeline:
    """Classes that are all plain whole numbers become numbers, as they would be in a data frame."""
    final, *others = (each.model for each in pool if each.model)
    depth, classes = float(np.mean([each.structure.depth for each in pool])), cell.dataset.classes
    are_numbers = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", each) for each in classes)
    labels = tuple(map(int, classes)) if are_numbers else classes
    schema, seed = cell.dataset.schema, cell.conditions.seed
    known_depth = depth if math.isfinite(depth) else None
    return Pipeline(final, schema, tuple(others), encoder, labels, preset, seed=seed, depth=known_depth)


def shown_scores(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name in SCORES if math.isfinite(value := metrics.get(name, math.nan))}


def _checked_bounds(given: Any, dataset: Dataset) -> Bounds:
    """None and infinity both leave a side open."""
    if given is None:
        return _evident_bounds(dataset)
    try:
        low, high = given
        low = -math.inf if low is None else float(low)
        high = math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(
            f"The bounds must be a lower and a higher number, either of which may be open, not {given}."
        )
    if dataset.classes:
        raise InputError("Bounds apply to numbers, and the target holds classes; give --task regression.")
    beyond = dataset.targets[(dataset.targets < low) | (dataset.targets > high)]
    if len(beyond):
        targets = f"{counted(len(beyond), 'target')}, such as {beyond[0]:g}"
        raise InputError(f"The bounds leave out {targets}; correct one or the other.")
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def _evident_bounds(dataset: Dataset) -> Bounds:
    """Zero is a bound if the training targets pile up on it and never pass it, as counts and rainfall do."""
    targets = dataset.targets[dataset.splits[0].train]
    if (
        dataset.classes
        or not targets.any()
        or (targets == 0).sum() < max(_FEWEST_ZEROS, _ZEROS * len(targets))
    ):
        return None, None
    return 0.0 if targets.min() == 0 else None, 0.0 if targets.max() == 0 else None


def warn_of(remarks: Iterable[Remark]) -> None:
    """Make Python's warnings of the remarks that are cautions. They name the line that called this package."""
    for remark in remarks:
        if remark.warns:
            modules = (
                frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(currentframe())
            )
            ours = list(takewhile(lambda name: name.startswith("benchmark."), modules))
            warnings.warn(remark.text, stacklevel=1 + len(ours))


def hints(model: Pipeline, dataset: Dataset) -> list[Remark]:
    """What a user should know of a model that has just been fitted."""
    groups = getattr(dataset.rule, "groups", None)
    count = math.inf if groups is None else len(np.unique(groups[dataset.splits[0].train]))
    few = f"Only {count} groups were trained on, so the uncertainty for a new group is rough."
    return ([Remark(few, warns=True)] if count < _FEWEST_GROUPS else []) + _of_one_sign(model, dataset)


def _of_one_sign(model: Pipeline, dataset: Dataset) -> list[Remark]:
    """If all targets are of one sign. It is a caution if the intervals of some training rows have the other."""
    sign = 1 if dataset.targets.min() >= 0 else -1 if dataset.targets.max() <= 0 else 0
    if dataset.classes or not sign or not model.known or model.calibration.bounds[sign < 0] is not None:
        return []
    some: Any = model.predictive(dataset.inputs[:: math.ceil(len(dataset.inputs) / _HINT_ROWS)])
    share = (sign * some.quantile(0.5 - sign * 0.475) < 0).mean() if np.ptp(dataset.targets) else 0
    side, flag, pair = ("negative", "0 inf", "0, None") if sign > 0 else ("positive", "-inf 0", "None, 0")
    advice = f"If none can be, give --bounds {flag}, or bounds=({pair}) in Python."
    if share >= 0.05:
        found = f"No target is {side}, yet {share:.0%} of the 95% intervals reach there."
        return [Remark(f"{found} {advice}", warns=True)]
    return [Remark(f"No target is {side}. {advice}")]
