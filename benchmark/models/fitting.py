"""Fits one model by the protocol of a run: one cell, whose final model is kept."""

import math
import re

from rich.console import Console

from benchmark.cells.bundle import Bundle, Cell, tune
from benchmark.cells.estimate import estimate_bundles
from benchmark.cells.scoring import score_cell
from benchmark.errors import MethodError
from benchmark.execution.driver import Desk, Job, drive
from benchmark.execution.scheduler import Work
from benchmark.execution.workers import Workers
from benchmark.models.pipeline import Label, Pipeline
from benchmark.store.scores import Score
from benchmark.store.search_files import SearchMemory
from benchmark.terminal import duration

_SCORES = ("rmse", "error", "ll", "crps", "coverage95", "brier", "ece")


def fit_model(bundle: Bundle, preset: str, workers: Workers, console: Console) -> Pipeline:
    cells = list[Cell]()
    if not console.quiet:
        seconds = duration(estimate_bundles([bundle])[bundle].seconds)
        console.print(
            f"Tuning {bundle.recipe.name} in {bundle.sizes.trials} trials: about {seconds} on one worker."
        )

    def work(desk: Desk) -> Work[None]:
        cells.extend((yield from tune(bundle, {0: SearchMemory()}, desk)))

    drive([Job(work, bundle.steps)], workers, console)
    (cell,) = cells
    return pipeline_of(bundle, cell, score_cell(bundle, cell)[0], preset)


def pipeline_of(bundle: Bundle, cell: Cell, score: Score, preset: str) -> Pipeline:
    dataset = bundle.dataset
    if cell.encoder is None or cell.retrained is None or cell.retrained.model is None:
        raise MethodError(f"{bundle.recipe.name} failed. {score.reason}")
    depth = cell.retrained.structure.depth
    return Pipeline(
        final=cell.retrained.model,
        schema=dataset.schema,
        encoder=cell.encoder,
        labels=_labels(dataset.classes),
        preset=preset,
        seed=bundle.conditions.seed,
        depth=depth if math.isfinite(depth) else None,
        scores={name: value for name in _SCORES if math.isfinite(value := score.metrics.get(name, math.nan))},
    )


def _labels(classes: tuple[str, ...]) -> tuple[Label, ...]:
    """Classes that are all plain whole numbers are numbers, as they would be in a data frame."""
    return (
        tuple(map(int, classes)) if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", c) for c in classes) else classes
    )
