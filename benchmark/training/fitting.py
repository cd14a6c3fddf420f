"""The learner of a method that fits itself, with `fit(x, y, effort)` and `predict(x, draws)` on NumPy arrays."""

import contextlib
import inspect
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.stats import chi2
from threadpoolctl import threadpool_limits
from torch.utils.weak import WeakIdKeyDictionary

from analysis.distributions.predictive import Prediction, to_predictive
from benchmark.protocol import derive_seed
from benchmark.training.batches import as_inputs, whole
from benchmark.training.learner import Context, Learner, Network, Rows, State
from benchmark.training.predictions import checked
from benchmark.training.runtime import all_seeded
from methods.core.model import Structure

_PROOF_ROWS = 16
_MILD = 0.5  # the spread of weights with a mean of 1, up to which they may be idle
_FITTED = WeakIdKeyDictionary()
"""A state's targets lead to its fitted object for as long as they live, or each prediction would fit it again."""


class Fitter(Learner):
    """Fits one trial. Storing an arbitrary object takes a pickle, so its state is what is needed to fit it again."""

    def __init__(self, setup: Context, network: Network) -> None:
        self._setup, self._network = setup, network
        self._rows = network.rows and self._weighed(network.rows)
        self._problem = replace(setup.problem, numbers=())
        self._method: Any = None
        self._effort = 0.0

    def __len__(self) -> int:
        return 1

    def advance(self, budget: int) -> None:
        if budget:
            self._fit(min(1.0, budget / self._setup.sizes.budgets[-1]))

    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        (x,) = inputs
        with self._seeded("predict"), torch.no_grad():
            given = self._method.predict(self._inputs(x), draws)
            tensors = checked(given, self._problem, len(x))
        return [{key: value.cpu().numpy() for key, value in tensors.items()}]

    def structures(self) -> list[Structure]:
        depth = getattr(self._method, "depth", None)
        return [Structure(float(depth) if isinstance(depth, int | float) else math.nan, math.nan, 0)]

    def states(self, *, final: bool = False) -> list[State]:
        assert self._rows
        state = {
            "inputs": np.ascontiguousarray(self._rows.inputs),
            "targets": self._rows.targets.copy(),
            "effort": np.array(self._effort),
            "proof": self._proof(),
        }
        if self._rows.weights is not None:
            state["weights"] = self._rows.weights
        _FITTED[state["targets"]] = self._method
        return [state]

    def restore(self, states: Sequence[State]) -> None:
        (state,) = states
        self._rows = Rows(state["inputs"], state["targets"], state.get("weights"))
        self._effort = state["effort"].item()
        self._method = _FITTED.get(state["targets"])
        if self._method is None:
            self._fit(self._effort)
            _FITTED[state["targets"]] = self._method
            if not np.allclose(self._proof(), state["proof"], atol=1e-3, equal_nan=True):
                found = "was fitted again from its saved rows, and predicts differently"
                cause = "it draws from a generator that is not seeded, or a package has changed"
                warnings.warn(f"{self._setup.recipe.name} {found}: {cause}.", stacklevel=2)

    def _weighed(self, rows: Rows) -> Rows:
        """Give the rows that have a weight, and if the method takes no weights, a sample that follows them."""
        if rows.weights is None:
            return rows
        kept = np.flatnonzero(rows.weights)
        weights = rows.weights[kept] / rows.weights[kept].mean()
        if np.ptp(weights) and "sample_weight" in inspect.signature(self._setup.recipe.cls.fit).parameters:
            return Rows(rows.inputs[kept], rows.targets[kept], weights)
        if _matter(weights, rows.targets[kept]):
            kept = kept.repeat(_thinned(weights, derive_seed("weights", self._network.seed)))
        return Rows(rows.inputs[kept], rows.targets[kept])

    def _fit(self, effort: float) -> None:
        assert self._rows
        weighted = {} if self._rows.weights is None else {"sample_weight": self._rows.weights.copy()}
        targets = self._rows.targets.astype(np.float64 if self._problem.task == "regression" else np.int64)
        with self._seeded("fit"), torch.enable_grad():
            self._method = self._setup.recipe.cls(self._problem, dict(self._network.config))
            self._method.fit(self._inputs(self._rows.inputs), targets, effort, **weighted)
        self._effort = effort

    def _proof(self) -> np.ndarray:
        assert self._rows
        (prediction,) = self.predict([self._rows.inputs[:_PROOF_ROWS]], self._setup.sizes.draws)
        predictive = to_predictive(prediction)
        return np.ascontiguousarray(predictive.mean) if predictive else np.full(1, np.nan)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        """Give a copy, which the method may change."""
        return as_inputs(whole(x)[0], self._setup.pixels).numpy().astype(np.float64)

    @contextlib.contextmanager
    def _seeded(self, purpose: str) -> Iterator[None]:
        """Seed the global generators of Python, NumPy and torch, and keep to one thread as every method does."""
        with all_seeded(derive_seed(purpose, self._network.seed), self._setup.device), threadpool_limits(1):
            yield


def _matter(weights: np.ndarray, targets: np.ndarray) -> bool:
    """Whether weights are uneven, or differ by class or by the target's fifth. If not, a sample only loses rows."""
    if not 0 < weights.std() <= _MILD:
        return weights.std() > 0
    if targets.dtype.kind == "f":
        targets = np.searchsorted(np.quantile(targets, (0.2, 0.4, 0.6, 0.8)), targets)
    _, parts, counts = np.unique(targets, return_inverse=True, return_counts=True)
    between = (np.bincount(parts, weights - 1) ** 2 / counts).sum() / weights.var()
    return chi2.sf(between, len(counts) - 1) < 0.01


def _thinned(weights: np.ndarray, seed: int) -> np.ndarray:
    """Say how often each row comes. Light ones are left out by chance, and only very heavy ones repeat.

    A method that can fit a row exactly takes its repeats for proof that there is no noise.
    """
    once = min(np.average(weights, weights=weights), 2 * weights.mean())
    drawn = np.random.default_rng(seed).random(len(weights)) < weights / once
    return np.maximum(drawn, (weights / once).astype(np.int64))
