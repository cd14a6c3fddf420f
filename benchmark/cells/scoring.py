"""Scores a finished cell on its test rows, whose targets no search or final model has seen."""

import json
import math
from dataclasses import replace

from analysis.metrics import score
from analysis.mixtures import GaussianMixture, Mixture
from benchmark.cells.bundle import Bundle, Cell
from benchmark.cells.final import MAX_RESTARTS
from benchmark.store.scores import Score


def score_cell(bundle: Bundle, cell: Cell) -> tuple[Score, Mixture | None]:
    """A cell's row, and its mixture on the test rows in original units unless it failed."""
    journal, retrained = cell.journal, cell.retrained
    row = Score(
        bundle.dataset.name,
        cell.split,
        bundle.recipe.name,
        "failed",
        trials=len(journal),
        failed_trials=sum(entry.validation_ll is None for entry in journal),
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
        return replace(row, reason=f"The final model diverged from {MAX_RESTARTS + 1} seeds."), None
    if retrained.test is None:
        return replace(row, reason="The final model's predictions on the test rows are not finite."), None

    mixture, targets = retrained.test, bundle.dataset.targets[bundle.dataset.splits[cell.split].test]
    metrics = {}
    if isinstance(mixture, GaussianMixture):
        learnt = mixture.affine(cell.encoder.target_scale, cell.encoder.target_mean)
        factor = retrained.model.noise_factor
        metrics = {"ll_uncalibrated": float(learnt.log_density(targets).mean()), "noise_factor": factor}
        mixture = learnt.scale_noise(factor)
    structure = retrained.structure
    row = replace(
        row,
        status="ok",
        depth=structure.depth,
        active_units=structure.active_units,
        parameters=structure.parameters,
        passes=bundle.recipe.members * (bundle.sizes.draws if bundle.recipe.samples else 1),
        profile=" ".join(f"{share:.3g}" for share in structure.profile),
    )
    return Score(**{**vars(row), **metrics, **score(mixture, targets)}), mixture
