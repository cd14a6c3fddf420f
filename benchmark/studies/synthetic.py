"""Depth that grows with data: the paper's figure 2."""

import functools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from analysis.distributions.predictive import OfNumbers
from benchmark.data.dataset import Dataset, Split, content_checksum
from benchmark.data.schema import Schema
from benchmark.errors import MethodError
from benchmark.execution.scheduler import Job
from benchmark.presets import Bracket, Sizes
from benchmark.runs.cell import Cell, CellResult, run_cells
from benchmark.studies.study import Piece, PieceContext, Study, Tables, bpd_of
from benchmark.training.recipes import Recipe
from methods.core.randomness import Randomness

POINTS = (20, 500, 2000)
TEST_POINTS = 700
NOISE = 0.1
_VALIDATION_SHARE = 0.2
_BATCH = 200
_SHARED_NOISE = ("per_input_noise", 0)


@dataclass(frozen=True)
class SyntheticScale:
    seeds: int
    epochs: tuple[int, ...]
    bracket: Bracket
    rates: tuple[float, ...]
    """Of the plain dropout that is compared."""
    prior: tuple[float, float] = (1.1, 5.0)
    width: int = 20
    truncation: int = 100
    variants: tuple[str, ...] = ("bpd-bic", "bpd-squared")
    """Of `bpd`, which are trained beside it."""


_SCALES = {
    "smoke": SyntheticScale(2, (5, 15), Bracket((3,), (1,)), (0.05,)),
    "quick": SyntheticScale(20, (111, 333, 1000), Bracket((8, 4), (4, 1)), (0.01, 0.05, 0.2)),
    "standard": SyntheticScale(20, (333, 1000, 3000), Bracket((16, 11), (9, 3)), (0.01, 0.05, 0.2)),
    "paper": SyntheticScale(
        20, (333, 1000, 3000), Bracket((16, 16, 22), (18, 6)), (0.01, 0.05, 0.1, 0.2, 0.5)
    ),
}
_OPEN_LAYERS = 12  # with which `bpd-bic` starts, as in a run
_SQUARED_ERROR_SD = math.sqrt(0.5)  # the Gaussian whose negative log-likelihood is the squared error


def function(x: np.ndarray) -> np.ndarray:
    """Equation (13) without its noise."""
    return np.sin(6 * x) + 0.4 * x**2 - 0.1 * x**3 - x * np.cos(9 * np.sqrt(np.exp(x)))


def make_dataset(points: int, seeds: int, seed: int) -> Dataset:
    """A split for each seed, with points of its own. A larger size adds to a smaller's, and has its test points."""
    pool = max(POINTS) + TEST_POINTS
    generators = [np.random.default_rng([seed, number]) for number in range(seeds)]
    x = np.concatenate([generator.uniform(-2, 2, pool) for generator in generators])
    y = function(x) + np.concatenate([generator.normal(0, NOISE, pool) for generator in generators])
    fit = round(points * (1 - _VALIDATION_SHARE))
    pools = np.arange(len(x)).reshape(seeds, pool)
    splits = tuple(Split(rows[:fit], rows[fit:points], rows[-TEST_POINTS:]) for rows in pools)
    schema, inputs = Schema.numeric(1), x[:, None]
    checksum = content_checksum("regression", schema, inputs, y, f"first {points}")
    return Dataset(
        f"{points} points", "regression", inputs, y, (), splits, f"first {points}", checksum, schema
    )


class Synthetic(Study):
    """Each seed and size is a cell of the usual protocol: a search, fitted noise and a final model."""

    sizes: SyntheticScale

    def __init__(self, preset: str) -> None:
        self.sizes = _SCALES[preset]

    @property
    def scale(self) -> str:
        sizes = self.sizes
        return (
            f"Width {sizes.width}, truncation level {sizes.truncation}, prior Beta({sizes.prior[0]:g}, "
            f"{sizes.prior[1]:g}), up to {sizes.epochs[-1]:,} epochs, {sizes.seeds} seeds, each with a search of "
            f"{sizes.bracket.counts[0]} configurations."
        )

    def pieces(self) -> list[Piece]:
        pieces = []
        for points in reversed(POINTS):  # the longest first
            sizes = self._training_sizes(points)
            steps = self.sizes.seeds * (sizes.search_steps + sizes.budgets[-1])
            pieces += [
                Piece(f"{method}-{points}", steps, functools.partial(self._infer, method, points))
                for method in ("bpd", *self.sizes.variants)
            ]
            pieces += [
                Piece(
                    f"dropout-{points}-{rate}", steps, functools.partial(self._compare, points, rate), stage=1
                )
                for rate in self.sizes.rates
            ]
        return pieces

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        ours = tables["runs"].query("method == 'bpd'")
        return ours.groupby("points", as_index=False)[
            ["depth", "active_units", "rmse", "epistemic", "aleatoric"]
        ].mean()

    def _training_sizes(self, points: int) -> Sizes:
        sizes, epoch = self.sizes, math.ceil(points * (1 - _VALIDATION_SHARE) / _BATCH)
        budgets = tuple(epoch * epochs for epochs in sizes.epochs)
        return Sizes(sizes.width, sizes.truncation, budgets, (sizes.bracket,), _BATCH)

    def _tune(
        self, points: int, recipe: Recipe, context: PieceContext, least_noise: float = 0.0, **sizes: Any
    ) -> Job[dict[Cell, CellResult]]:
        """The input is not embedded: with waves of it one layer could fit the curve, and no depth would be needed."""
        dataset, splits = make_dataset(points, self.sizes.seeds, context.seed), range(self.sizes.seeds)
        protocol, curve = context.conditions.protocol, function(np.linspace(-2, 2, 1000))
        floor = max(protocol.design.noise_floor, least_noise / float(curve.std()))
        protocol = replace(protocol, design=replace(protocol.design, frequencies=(), noise_floor=floor))
        training = replace(self._training_sizes(points), **sizes)
        conditions = replace(context.conditions, protocol=protocol)
        cells = [Cell(dataset, split, recipe, training, conditions) for split in splits]
        results = yield from run_cells(cells, list(map(context.files, splits)))
        return dict(zip(cells, results, strict=True))

    def _infer(self, method: str, points: int, context: PieceContext) -> Job[Tables]:
        alpha, beta = self.sizes.prior
        unsearched = ("prior_depth", 1)  # a given alpha overrides it
        recipe = Recipe("bpd", fixed=(("alpha", alpha), ("beta", beta), unsearched, _SHARED_NOISE))
        open_start = {"max_depth": _OPEN_LAYERS, "truncation": self.sizes.truncation}
        cells = yield from {
            "bpd": self._tune(points, recipe, context),
            "bpd-squared": self._tune(points, recipe, context, least_noise=_SQUARED_ERROR_SD),
            "bpd-bic": self._tune(points, Recipe("bpd-bic", fixed=(_SHARED_NOISE,)), context, **open_start),
        }[method]
        runs = _runs(cells).assign(method=method, rate=math.nan)
        tables = {"runs": runs}
        if method not in self.sizes.variants:
            middle = runs.sort_values("active_units")["seed"].iloc[len(runs) // 2]
            tables |= _portrait(*list(cells.items())[middle])
        return {name: table.assign(points=points)[["points", *table]] for name, table in tables.items()}

    def _compare(self, points: int, rate: float, context: PieceContext) -> Job[Tables]:
        """Plain dropout, as wide as `bpd` and as deep as it inferred on average."""
        depth = max(1, round(context.finished(f"bpd-{points}")["runs"]["depth"].mean()))
        recipe = Recipe("dropout", fixed=(("rate", rate), ("depth", depth), _SHARED_NOISE))
        cells = yield from self._tune(points, recipe, context)
        return {"runs": _runs(cells).assign(points=points, rate=rate)}


def _runs(cells: Mapping[Cell, CellResult]) -> pd.DataFrame:
    """Uncertainties are root mean squares over the test points, so that the parts' squares sum to the total's."""
    rows = []
    for cell, result in cells.items():
        score, predictive = result.score, result.predictive
        if predictive is None:
            raise MethodError(f"Seed {cell.split}: {score.reason}")
        predictive, row = cast(OfNumbers, predictive), vars(score) | dict(score.metrics)
        parts = {
            "epistemic": predictive.epistemic,
            "aleatoric": predictive.aleatoric,
            "total": predictive.std,
        }
        rows.append(
            {
                "method": score.method,
                "seed": cell.split,
                **{name: row[name] for name in ("depth", "active_units", "rmse", "ll")},
                **{name: float(np.sqrt(np.mean(values**2))) for name, values in parts.items()},
                **{name: row[name] for name in ("noise_factor", "validation_ll", "final_steps")},
                **json.loads(score.config),
            }
        )
    return pd.DataFrame(rows)


def _portrait(cell: Cell, result: CellResult) -> Tables:
    """One seed's structure, one draw of its gates, and its fit."""
    assert result.final and result.final.model
    model = result.final.model.on("cpu")
    x = np.linspace(-2, 2, 400)
    predictive = cast(OfNumbers, model.predict(cell.encoder.inputs(x[:, None])))
    predictive = predictive.affine(cell.encoder.target_scale, cell.encoder.target_mean).scale_noise(
        model.noise_factor
    )

    bpd = bpd_of(model)
    _, noisy = bpd.draw_logits(bpd.posterior(), 1, Randomness(cell.conditions.seed, torch.device("cpu")))
    gates = [" ".join(map(str, layer)) for layer in (noisy[:, 0, 0] > 0).int().tolist()]

    profile, train = result.final.structure.profile, cell.rows.train
    return {
        "layers": pd.DataFrame(
            {"seed": cell.split, "layer": range(1, len(profile) + 1), "pi": profile, "gates": gates}
        ),
        "fit": pd.DataFrame({"x": x, "truth": function(x), "mean": predictive.mean, "std": predictive.std}),
        "observations": pd.DataFrame({"x": cell.dataset.inputs[train, 0], "y": cell.dataset.targets[train]}),
    }
