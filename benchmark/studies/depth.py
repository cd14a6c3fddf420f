"""Whether the data decide the depth, or the start does: the paper's Theorem 1, put to targets of known difficulty."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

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
from benchmark.studies.study import Piece, Study, Tables, bpd_of, by_preset, led_by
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


def with_target(dataset: Dataset, target: str, seed: int) -> Dataset:
    """Give the same inputs a target that needs no hidden layer, or that no network can predict."""
    if target == "real":
        return dataset
    generator, inputs = np.random.default_rng([seed, TARGETS.index(target)]), dataset.inputs
    noise = generator.normal(size=len(inputs))
    line = inputs / inputs.std(0) @ generator.normal(size=inputs.shape[1])
    return replace(dataset, targets=noise if target == "noise" else line / line.std() + _LINEAR_NOISE * noise)


@dataclass(init=False)
class Depth(Study):
    """Nothing is searched and nothing stops early, so the depth is that which the objective itself leads to.

    Each seed has its own standard split, of whose training rows a network gets the first so many.
    """

    dataset: str = by_preset("diabetes", "kin8nm")
    rows: tuple[int, ...] = by_preset((50, 200), (200, 1200, 7373))
    starts: tuple[int, ...] = by_preset((2, 4), (3, 6, 12))
    """`bpd`'s prior depth, and the layers of `bpd-bic` that start open."""
    seeds: int = by_preset(2, 5, 20)
    steps: int = by_preset(20, 10_000, 40_000, 200_000)
    width: int = by_preset(8, 32, 32, 100)
    truncation: int = by_preset(6, 32, 32, 40)
    batch_size: int = 64

    def load(self) -> None:
        self._real = catalog.load(self.dataset, PROTOCOL)

    def scale(self) -> str:
        return (
            f"The inputs of {self.dataset}, width {self.width}, truncation level {self.truncation}, "
            f"{self.steps:,} steps of {self.batch_size} rows, default settings, {self.seeds} seeds."
        )

    def pieces(self) -> Iterator[Piece]:
        ablations = [(each, "real", self.rows[-1], self.starts[len(self.starts) // 2]) for each in ABLATIONS]
        for point in (*ablations, *itertools.product(METHODS, TARGETS, self.rows, self.starts)):
            yield Piece("-".join(map(str, point)), self.seeds * self.steps, self._train(*point))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        points = tables["networks"].groupby(["method", "target", "rows", "start"], as_index=False)
        return points[["depth", "pi_sum", "kl", "bic", "rmse"]].mean()

    def _train(self, method: str, target: str, rows: int, start: int) -> Job[Tables]:
        sizes = Sizes(self.width, start, (self.steps,), (), self.batch_size, truncation=self.truncation)
        cell = Cell(with_target(self._real, target, self.seed), 0, Recipe(method), sizes, self.conditions)
        config = {**cell.recipe.defaults("regression", start, PROTOCOL), "per_input_noise": 0}
        if "beta" in config:
            config["alpha"] = prior_alpha({"beta": config["beta"], "prior_depth": start}, self.width)
        works = []
        for seed, split in enumerate(cell.dataset.splits[: self.seeds]):
            encoder = cell.fit_encoder(split.train[:rows])
            train, test = cell.encode(encoder, split.train[:rows]), cell.encode(encoder, split.test)
            trial = Trial(config, self.steps * ABLATIONS.get(method, 1), seed=derive_seed(self.seed, seed))
            works.append(partial(_converged, cell.setup(train, encoder), trial, train, test))
        networks = pd.DataFrame((yield from gather(works, None))).reset_index(names="seed")
        return led_by({"networks": networks}, method=method, target=target, rows=rows, start=start)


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
