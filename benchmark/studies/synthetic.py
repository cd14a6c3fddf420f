"""Depth that grows with data: the paper's figure 2."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
import torch

from analysis.distributions.predictive import OfNumbers
from benchmark.data.dataset import Dataset, Schema, Split, content_checksum
from benchmark.errors import MethodError
from benchmark.execution.scheduler import Job
from benchmark.presets import Bracket, Sizes
from benchmark.runs.cell import Cell, CellResult, run_cells
from benchmark.studies.as_published import SQUARED_ERROR_SD, bare
from benchmark.studies.study import Piece, Study, Tables, bpd_of, by_preset, led_by
from benchmark.training.recipes import Recipe
from methods.bpd import draw_logits
from methods.core.randomness import Randomness

POINTS = (20, 500, 2000)
TEST_POINTS = 700
NOISE = 0.1
_VALIDATION_SHARE = 0.2
_BATCH = 200
_RATES = (0.01, 0.05, 0.2)
_OPEN_LAYERS = 12  # with which `bpd-bic` starts, as in a run


def function(x: np.ndarray) -> np.ndarray:
    """Give equation (13) without its noise."""
    return np.sin(6 * x) + 0.4 * x**2 - 0.1 * x**3 - x * np.cos(9 * np.sqrt(np.exp(x)))


def make_dataset(points: int, seeds: int, seed: int) -> Dataset:
    """Each seed has a split of its own points. A larger size adds to a smaller's, and has its test points."""
    pool = max(POINTS) + TEST_POINTS
    generators = [np.random.default_rng([seed, number]) for number in range(seeds)]
    x = np.concatenate([generator.uniform(-2, 2, pool) for generator in generators])
    y = function(x) + np.concatenate([generator.normal(0, NOISE, pool) for generator in generators])
    fit = round(points * (1 - _VALIDATION_SHARE))
    pools = np.arange(len(x)).reshape(seeds, pool)
    splits = tuple(Split(rows[:fit], rows[fit:points], rows[-TEST_POINTS:]) for rows in pools)
    schema, inputs, splitting = Schema.numeric(1), x[:, None], f"first {points}"
    checksum = content_checksum("regression", schema, inputs, y, splitting)
    return Dataset(f"{points} points", "regression", inputs, y, (), splits, splitting, checksum, schema)


@dataclass(init=False)
class Synthetic(Study):
    """Each seed and size is a cell of the usual protocol: a search, fitted noise and a final model."""

    seeds: int = by_preset(2, 20)
    epochs: tuple[int, ...] = by_preset((5, 15), (111, 333, 1000), (333, 1000, 3000))
    bracket: Bracket = by_preset(  # noqa: RUF009
        Bracket((3,), (1,)),
        Bracket((8, 4), (4, 1)),
        Bracket((16, 11), (9, 3)),
        Bracket((16, 16, 22), (18, 6)),
    )
    rates: tuple[float, ...] = by_preset((0.05,), _RATES, _RATES, (0.01, 0.05, 0.1, 0.2, 0.5))
    """Of the plain dropout that is compared."""
    prior: tuple[float, float] = (1.1, 5.0)
    width: int = 20
    truncation: int = 100
    variants: tuple[str, ...] = ("bpd-bic", "bpd-squared")
    """Of `bpd`, which are trained beside it."""

    def load(self) -> None:
        self._datasets = {points: make_dataset(points, self.seeds, self.seed) for points in POINTS}

    def scale(self) -> str:
        return (
            f"Width {self.width}, truncation level {self.truncation}, prior Beta({self.prior[0]:g}, "
            f"{self.prior[1]:g}), up to {self.epochs[-1]:,} epochs, {self.seeds} seeds, each with a search of "
            f"{self.bracket.counts[0]} configurations."
        )

    def pieces(self) -> Iterator[Piece]:
        """The input is not embedded: with waves of it one layer could fit the curve, and no depth would be needed."""
        alpha, beta = self.prior
        bpd = partial(bare, "bpd", alpha=alpha, beta=beta, prior_depth=1)  # alpha overrides that depth
        squared = bpd(SQUARED_ERROR_SD / float(function(np.linspace(-2, 2, 1000)).std()))
        variants = {"bpd-bic": bare("bpd-bic"), "bpd-squared": squared}
        for points in reversed(POINTS):
            epoch = math.ceil(points * (1 - _VALIDATION_SHARE) / _BATCH)
            budgets = tuple(epoch * epochs for epochs in self.epochs)
            sizes = Sizes(
                self.width, _OPEN_LAYERS, budgets, (self.bracket,), _BATCH, truncation=self.truncation
            )
            steps = self.seeds * (sizes.search_steps + budgets[-1])
            key = f"bpd-{points}"
            yield Piece(key, steps, self._portray(key, points, sizes, bpd()))
            for method in self.variants:
                key = f"{method}-{points}"
                yield Piece(key, steps, self._vary(key, points, sizes, variants[method], method))
            for rate in self.rates:
                key = f"dropout-{points}-{rate}"
                yield Piece(key, steps, self._compare(key, points, sizes, rate), stage=1)

    def summarise(self, tables: Tables) -> pd.DataFrame:
        ours = tables["runs"].query("method == 'bpd'").groupby("points", as_index=False)
        return ours[["depth", "active_units", "rmse", "epistemic", "aleatoric"]].mean()

    def _tune(self, key: str, points: int, sizes: Sizes, recipe: Recipe) -> Job[dict[Cell, CellResult]]:
        dataset = self._datasets[points]
        cells = [Cell(dataset, seed, recipe, sizes, self.conditions) for seed in range(self.seeds)]
        results = yield from run_cells(cells, [self.folder.search_files(key, cell.split) for cell in cells])
        return dict(zip(cells, results, strict=True))

    def _portray(self, key: str, points: int, sizes: Sizes, recipe: Recipe) -> Job[Tables]:
        cells = yield from self._tune(key, points, sizes, recipe)
        runs = _runs(cells)
        middle = runs.sort_values("active_units")["seed"].iloc[len(runs) // 2]
        return led_by({"runs": runs, **_portrait(*list(cells.items())[middle])}, points=points)

    def _vary(self, key: str, points: int, sizes: Sizes, recipe: Recipe, method: str) -> Job[Tables]:
        cells = yield from self._tune(key, points, sizes, recipe)
        return {"runs": _runs(cells).assign(points=points, method=method)}

    def _compare(self, key: str, points: int, sizes: Sizes, rate: float) -> Job[Tables]:
        """Tune plain dropout, as wide as `bpd` and as deep as that inferred on average."""
        depth = max(1, round(self.finished(f"bpd-{points}")["runs"]["depth"].mean()))
        recipe = bare("dropout", rate=rate, depth=depth)
        cells = yield from self._tune(key, points, replace(sizes, max_depth=depth), recipe)
        return {"runs": _runs(cells).assign(points=points, rate=rate)}


def _runs(cells: Mapping[Cell, CellResult]) -> pd.DataFrame:
    """Uncertainties are root mean squares over the test points, so that the parts' squares sum to the total's."""
    rows = []
    for cell, result in cells.items():
        score, predictive = result.score, cast(OfNumbers, result.predictive)
        if result.predictive is None:
            raise MethodError(f"Seed {cell.split}: {score.reason}")
        known = vars(score) | dict(score.metrics) | {"seed": cell.split}
        row = {name: known[name] for name in ("method", "seed", "depth", "active_units", "rmse", "ll")}
        for name, part in (("epistemic", "epistemic"), ("aleatoric", "aleatoric"), ("total", "std")):
            row[name] = float(np.sqrt(np.mean(getattr(predictive, part) ** 2)))
        row |= {name: known[name] for name in ("noise_factor", "validation_ll", "final_steps")}
        rows.append(row | json.loads(score.config))
    return pd.DataFrame(rows)


def _portrait(cell: Cell, result: CellResult) -> Tables:
    """Give one seed's structure, one draw of its gates, and its fit."""
    assert result.final and result.final.model
    model, encoder = result.final.model.on("cpu"), cell.encoder
    x = np.linspace(-2, 2, 400)
    predictive = cast(OfNumbers, model.predict(encoder.inputs(x[:, None])))
    predictive = predictive.affine(encoder.target_scale, encoder.target_mean).scale_noise(model.noise_factor)

    bpd, random = bpd_of(model), Randomness(cell.conditions.seed, torch.device("cpu"))
    logit = draw_logits(bpd.posterior(), 1, random)
    noisy = logit + random.logistic(len(logit), 1, 1, bpd.problem.width)
    gates = [" ".join(map(str, layer)) for layer in (noisy[:, 0, 0] > 0).int().tolist()]

    profile, train = result.final.structure.profile, cell.rows.train
    layers = {"seed": cell.split, "layer": range(1, len(profile) + 1), "pi": profile, "gates": gates}
    fit = {"x": x, "truth": function(x), "mean": predictive.mean, "std": predictive.std}
    points = {"x": cell.dataset.inputs[train, 0], "y": cell.dataset.targets[train]}
    return {"layers": pd.DataFrame(layers), "fit": pd.DataFrame(fit), "observations": pd.DataFrame(points)}
