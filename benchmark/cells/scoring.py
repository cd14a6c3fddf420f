"""Scores a finished cell on its test rows, whose targets no search or final model has seen."""

import json
import math
from dataclasses import replace

from analysis.distributions.predictive import Predictive
from analysis.metrics import score
from benchmark.cells.bundle import Bundle, Cell
from benchmark.store.scores import Score


def score_cell(bundle: Bundle, cell: Cell) -> tuple[Score, Predictive | None]:
    """A cell's row, and its prediction on the test rows in original units unless it failed."""
    journal, retrained = cell.journal, cell.retrained
    row = replace(
        bundle.failed(cell.split),
        trials=len(journal),
        failed_trials=sum(entry.merit is None for entry in journal),
        model_based=len({entry.id for entry in journal if entry.model_based}),
        steps=sum(entry.steps for entry in journal),
        seconds=sum(entry.seconds for entry in journal),
    )
    if cell.winner is None or cell.encoder is None or retrained is None:
        return replace(row, reason=f"All {len(journal)} trials diverged."), None

    row = replace(
        row,
        validation_ll=math.nan if cell.winner.validation_ll is None else cell.winner.validation_ll,
        config=json.dumps(cell.winner.config),
        restarts=retrained.restarts,
        final_steps=cell.final_steps,
        steps=row.steps + cell.final_steps * bundle.recipe.members * (retrained.restarts + 1),
        seconds=row.seconds + retrained.seconds,
    )
    if retrained.model is None:
        return replace(row, reason=f"The final model diverged from {retrained.restarts + 1} seeds."), None
    if retrained.test is None:
        return replace(row, reason="The final model's predictions on the test rows are not finite."), None

    learnt = retrained.test.affine(cell.encoder.target_scale, cell.encoder.target_mean)
    factor, structure = retrained.model.noise_factor, retrained.structure
    metrics = score(
        learnt,
        bundle.dataset.targets[bundle.dataset.splits[cell.split].test],
        factor,
        floor := cell.encoder.noise_floor,
    )
    row = replace(
        row,
        status="ok",
        metrics=metrics
        | {name: float(value) for name, value in structure.facts.items()}
        | {"depth": structure.depth, "noise_factor": factor if learnt.typical_noise else math.nan},
        active_units=structure.active_units,
        parameters=structure.parameters,
        passes=bundle.recipe.members * (bundle.sizes.draws if bundle.recipe.samples else 1),
        profile=" ".join(f"{share:.3g}" for share in structure.profile),
    )
    return row, learnt.scale_noise(factor).floor_noise(floor)
