"""Depth that grows with data: the paper's figure 2."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from analysis.distributions.predictive import OfNumbers
from benchmark.cells.bundle import Bundle, Cell, tune
from benchmark.cells.scoring import score_cell
from benchmark.data.dataset import Dataset, Split, content_checksum
from benchmark.data.schema import Schema
from benchmark.errors import MethodError
from benchmark.execution.scheduler import Work
from benchmark.presets import Bracket, Sizes
from benchmark.studies.study import Bench, Making, Piece, Study, Tables
from benchmark.training.networks import make_trainer
from benchmark.training.recipes import Recipe
from methods.bpd import BetaProcessDropout
from methods.core.randomness import Randomness

POINTS = (20, 500, 2000)
TEST_POINTS = 700
NOISE = 0.1
_VALIDATION_SHARE = 0.2
_BATCH = 200
_SHARED_NOISE = ("per_input_noise", 0)


@dataclass(frozen=True)
class Scale:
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
    "smoke": Scale(2, (5, 15), Bracket((3,), (1,)), (0.05,)),
    "quick": Scale(20, (111, 333, 1000), Bracket((8, 4), (4, 1)), (0.01, 0.05, 0.2)),
    "standard": Scale(20, (333, 1000, 3000), Bracket((16, 11), (9, 3)), (0.01, 0.05, 0.2)),
    "paper": Scale(20, (333, 1000, 3000), Bracket((16, 16, 22), (18, 6)), (0.01, 0.05, 0.1, 0.2, 0.5)),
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

    sizes: Scale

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
        self, points: int, recipe: Recipe, bench: Bench, least_noise: float = 0.0, **sizes: Any
    ) -> Work[tuple[Bundle, list[Cell]]]:
        """The input is not embedded: with waves of it one layer could fit the curve, and no depth would be needed."""
        dataset, splits = make_dataset(points, self.sizes.seeds, bench.seed), tuple(range(self.sizes.seeds))
        protocol, curve = bench.conditions.protocol, function(np.linspace(-2, 2, 1000))
        floor = max(protocol.design.noise_floor, least_noise / float(curve.std()))
        protocol = replace(protocol, design=replace(protocol.design, frequencies=(), noise_floor=floor))
        training = replace(self._training_sizes(points), **sizes)
        bundle = Bundle(dataset, splits, recipe, training, replace(bench.conditions, protocol=protocol))
        files = {split: bench.files(split) for split in splits}
        return bundle, (yield from tune(bundle, files, bench.desk))

    def _infer(self, method: str, points: int, bench: Bench) -> Making:
        alpha, beta = self.sizes.prior
        unsearched = ("prior_depth", 1)  # a given alpha overrides it
        recipe = Recipe("bpd", fixed=(("alpha", alpha), ("beta", beta), unsearched, _SHARED_NOISE))
        open_start = {"max_depth": _OPEN_LAYERS, "truncation": self.sizes.truncation}
        bundle, cells = yield from {
            "bpd": self._tune(points, recipe, bench),
            "bpd-squared": self._tune(points, recipe, bench, least_noise=_SQUARED_ERROR_SD),
            "bpd-bic": self._tune(points, Recipe("bpd-bic", fixed=(_SHARED_NOISE,)), bench, **open_start),
        }[method]
        tables = {"runs": (runs := _runs(bundle, cells).assign(method=method, rate=math.nan))}
        if method not in self.sizes.variants:
            tables |= _portrait(bundle, cells[runs.sort_values("active_units")["seed"].iloc[len(runs) // 2]])
        return {name: table.assign(points=points)[["points", *table]] for name, table in tables.items()}

    def _compare(self, points: int, rate: float, bench: Bench) -> Making:
        """Plain dropout, as wide as `bpd` and as deep as it inferred on average."""
        depth = max(1, round(bench.finished(f"bpd-{points}")["runs"]["depth"].mean()))
        recipe = Recipe("dropout", fixed=(("rate", rate), ("depth", depth), _SHARED_NOISE))
        bundle, cells = yield from self._tune(points, recipe, bench)
        return {"runs": _runs(bundle, cells).assign(points=points, rate=rate)}


def _runs(bundle: Bundle, cells: Sequence[Cell]) -> pd.DataFrame:
    """Uncertainties are root mean squares over the test points, so that the parts' squares sum to the total's."""
    rows = []
    for cell in cells:
        score, predictive = score_cell(bundle, cell)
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


def _portrait(bundle: Bundle, cell: Cell) -> Tables:
    """One seed's structure, one draw of its gates, and its fit."""
    assert cell.retrained and cell.retrained.model and cell.encoder
    model = cell.retrained.model.on("cpu")
    x = np.linspace(-2, 2, 400)
    predictive = cast(OfNumbers, model.predict(cell.encoder.inputs(x[:, None])))
    predictive = predictive.affine(cell.encoder.target_scale, cell.encoder.target_mean).scale_noise(
        model.noise_factor
    )

    trainer = make_trainer(model.setup, [model.network])
    trainer.restore([model.state])
    assert isinstance(trainer.model, BetaProcessDropout)
    _, noisy = trainer.model.draw_logits(
        trainer.model.posterior(), 1, Randomness(bundle.conditions.seed, torch.device("cpu"))
    )
    gates = [" ".join(map(str, layer)) for layer in (noisy[:, 0, 0] > 0).int().tolist()]

    profile, train = cell.retrained.structure.profile, bundle.dataset.splits[cell.split].train
    return {
        "layers": pd.DataFrame(
            {"seed": cell.split, "layer": range(1, len(profile) + 1), "pi": profile, "gates": gates}
        ),
        "fit": pd.DataFrame({"x": x, "truth": function(x), "mean": predictive.mean, "std": predictive.std}),
        "observations": pd.DataFrame(
            {"x": bundle.dataset.inputs[train, 0], "y": bundle.dataset.targets[train]}
        ),
    }
