"""Whether the data decide the depth, or the start does: the paper's Theorem 1, put to targets of known difficulty."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.metrics import score
from benchmark.cells.bundle import Bundle
from benchmark.data import catalog
from benchmark.data.dataset import Dataset
from benchmark.errors import MethodError, blaming_method
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.seeds import derive_seed
from benchmark.studies.study import Bench, Making, Piece, Study
from benchmark.training.learner import Network, Rows, to_predictive
from benchmark.training.networks import make_trainer
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import one_thread
from benchmark.training.setup import Setup
from methods.bpd import BetaProcessDropout, beta_kl, prior_alpha

TARGETS = ("noise", "linear", "real")
METHODS = ("bpd", "bpd-bic")
ABLATIONS = {"bpd-gate-kl": 1, "bpd-alternating": 2}
"""With the steps that each takes for one update of the weights."""
_LINEAR_NOISE = 0.3  # of the linear target's own sd, which is about the real target's share


@dataclass(frozen=True)
class Scale:
    dataset: str
    rows: tuple[int, ...]
    starts: tuple[int, ...]
    """`bpd`'s prior depth, and the layers of `bpd-bic` that start open."""
    seeds: int
    steps: int
    width: int = 32
    truncation: int = 32
    batch_size: int = 64


_QUICK = Scale("kin8nm", (200, 1200, 7373), (3, 6, 12), 5, 10_000)
_SCALES = {
    "smoke": Scale("diabetes", (50, 200), (2, 4), 2, 20, width=8, truncation=6),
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

    sizes: Scale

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

    def _train(self, method: str, target: str, rows: int, start: int, bench: Bench) -> Making:
        sizes, recipe = self.sizes, Recipe(method)
        training = Sizes(
            sizes.width, start, (sizes.steps,), (), sizes.batch_size, truncation=sizes.truncation
        )
        dataset = with_target(self._dataset, target, bench.seed)
        bundle, works = Bundle(dataset, (), recipe, training, bench.conditions), []
        for seed, split in enumerate(dataset.splits[: sizes.seeds]):
            encoder = bundle.encoder(split.train[:rows])
            train, test = (bundle.encode(encoder, each) for each in (split.train[:rows], split.test))
            setup = bundle.setup(train, encoder)
            config = {**recipe.defaults("regression", start, setup.protocol), "per_input_noise": 0}
            if "beta" in config:
                config["alpha"] = prior_alpha({"beta": config["beta"], "prior_depth": start}, sizes.width)
            network = Network(config, derive_seed(bench.seed, seed), train)
            works.append(Converge(setup, network, sizes.steps * ABLATIONS.get(method, 1), test))
        place = {"method": method, "target": target, "rows": rows, "start": start}
        found = yield from bench.gather(works, bench.share(None))
        return {"networks": pd.DataFrame(place | {"seed": seed} | row for seed, row in enumerate(found))}


@dataclass(frozen=True, eq=False)
class Converge:
    setup: Setup
    network: Network
    steps: int
    test: Rows

    def __call__(self, _: Any) -> dict[str, float]:
        """`kl` is over the stick weights, and `bic` is what Theorem 1 says it tends to. Scores are in target sds."""
        with one_thread(), blaming_method(self.setup.recipe.name):
            trainer = make_trainer(self.setup, [self.network])
            trainer.advance(self.steps)
            (structure,), (state,) = trainer.structures(), trainer.states(final=True)
            predictive = to_predictive(trainer.predict([self.test.inputs], self.setup.sizes.draws)[0])
            trainer.restore([state])  # the averaged posterior, which the structure describes
        if predictive is None:
            raise MethodError("The network diverged.")
        model, scores = trainer.model, score(predictive, self.test.targets)
        assert isinstance(model, BetaProcessDropout)
        return {
            "depth": structure.depth,
            "pi_sum": structure.facts["pi_sum"],
            "kl": beta_kl(model.posterior(), model.prior).sum().item(),
            "bic": structure.active_units / 2 * math.log(self.setup.problem.rows / (2 * math.pi)),
            "ll": scores["ll"],
            "rmse": scores["rmse"],
        }
