"""Whether the data decide the depth, or the start does: the paper's Theorem 1, put to targets of known difficulty."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.metrics import score
from benchmark.data import catalog
from benchmark.data.dataset import Dataset
from benchmark.errors import MethodError
from benchmark.execution.driver import gather
from benchmark.execution.scheduler import Job
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.runs.cell import Cell
from benchmark.seeds import derive_seed
from benchmark.studies.study import Piece, PieceContext, Study, Tables, bpd_of
from benchmark.training.learner import Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from benchmark.training.train import Trial, train_alone
from methods.bpd import beta_kl, prior_alpha

TARGETS = ("noise", "linear", "real")
METHODS = ("bpd", "bpd-bic")
ABLATIONS = {"bpd-gate-kl": 1, "bpd-alternating": 2}
"""With the steps that each takes for one update of the weights."""
_LINEAR_NOISE = 0.3  # of the linear target's own sd, which is about the real target's share


@dataclass(frozen=True)
class DepthScale:
    dataset: str
    rows: tuple[int, ...]
    starts: tuple[int, ...]
    """`bpd`'s prior depth, and the layers of `bpd-bic` that start open."""
    seeds: int
    steps: int
    width: int = 32
    truncation: int = 32
    batch_size: int = 64


_QUICK = DepthScale("kin8nm", (200, 1200, 7373), (3, 6, 12), 5, 10_000)
_SCALES = {
    "smoke": DepthScale("diabetes", (50, 200), (2, 4), 2, 20, width=8, truncation=6),
    "quick": _QUICK,
    "standard": replace(_QUICK, seeds=20, steps=40_000),
    "paper": replace(_QUICK, seeds=20, steps=200_000, width=100, truncation=40),
}


def with_target(dataset: Dataset, target: str, seed: int) -> Dataset:
    """The same inputs, with a target that needs no hidden layer, or that no network can predict."""
    if target == "real":
        return dataset
    generator, inputs = np.random.default_rng([seed, TARGETS.index(target)]), dataset.inputs
    noise, line = (
        generator.normal(size=len(inputs)),
        inputs / inputs.std(0) @ generator.normal(size=inputs.shape[1]),
    )
    return replace(dataset, targets=noise if target == "noise" else line / line.std() + _LINEAR_NOISE * noise)


class Depth(Study):
    """Nothing is searched and nothing stops early, so the depth is that which the objective itself leads to.

    Each seed has its own standard split, of whose training rows a network gets the first so many.
    """

    sizes: DepthScale

    def __init__(self, preset: str) -> None:
        self.sizes = _SCALES[preset]
        self._dataset = catalog.load(self.sizes.dataset, PROTOCOL)

    @property
    def scale(self) -> str:
        sizes = self.sizes
        return (
            f"The inputs of {sizes.dataset}, width {sizes.width}, truncation level {sizes.truncation}, "
            f"{sizes.steps:,} steps of {sizes.batch_size} rows, default settings, {sizes.seeds} seeds."
        )

    def pieces(self) -> list[Piece]:
        sizes = self.sizes
        ablations = itertools.product(
            ABLATIONS, ["real"], sizes.rows[-1:], [sizes.starts[len(sizes.starts) // 2]]
        )
        return [
            Piece(
                "-".join(map(str, point)), sizes.seeds * sizes.steps, functools.partial(self._train, *point)
            )
            for point in (*ablations, *itertools.product(METHODS, TARGETS, sizes.rows, sizes.starts))
        ]

    def summarise(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        points = tables["networks"].groupby(["method", "target", "rows", "start"], as_index=False)
        return points[["depth", "pi_sum", "kl", "bic", "rmse"]].mean()

    def _train(self, method: str, target: str, rows: int, start: int, context: PieceContext) -> Job[Tables]:
        sizes, recipe = self.sizes, Recipe(method)
        training = Sizes(
            sizes.width, start, (sizes.steps,), (), sizes.batch_size, truncation=sizes.truncation
        )
        dataset = with_target(self._dataset, target, context.seed)
        cell, works = Cell(dataset, 0, recipe, training, context.conditions), []
        for seed, split in enumerate(dataset.splits[: sizes.seeds]):
            encoder = cell.fit_encoder(split.train[:rows])
            train, test = (cell.encode(encoder, each) for each in (split.train[:rows], split.test))
            setup = cell.setup(train, encoder)
            config = {**recipe.defaults("regression", start, setup.protocol), "per_input_noise": 0}
            if "beta" in config:
                config["alpha"] = prior_alpha({"beta": config["beta"], "prior_depth": start}, sizes.width)
            trial = Trial(
                config, sizes.steps * ABLATIONS.get(method, 1), seed=derive_seed(context.seed, seed)
            )
            works.append(functools.partial(_converged, setup, trial, train, test))
        place = {"method": method, "target": target, "rows": rows, "start": start}
        found = yield from gather(works, None)
        return {"networks": pd.DataFrame(place | {"seed": seed} | row for seed, row in enumerate(found))}


def _converged(setup: Setup, trial: Trial, train: Rows, test: Rows, _: None) -> dict[str, float]:
    """`kl` is over the stick weights, and `bic` is what Theorem 1 says it tends to. Scores are in target sds."""
    (trained,) = train_alone(setup, trial, train, test)
    if trained.test is None or trained.model is None:
        raise MethodError("The network diverged.")
    model, scores = bpd_of(trained.model), score(trained.test, test.targets)
    return {
        "depth": trained.structure.depth,
        "pi_sum": trained.structure.facts["pi_sum"],
        "kl": beta_kl(model.posterior(), model.prior).sum().item(),
        "bic": trained.structure.active_units / 2 * math.log(setup.problem.rows / (2 * math.pi)),
        "ll": scores["ll"],
        "rmse": scores["rmse"],
    }
