"""The learner of a method that fits itself, with `fit(x, y, effort)` and `predict(x, draws)` on NumPy arrays."""

import contextlib
import copy
import functools
import inspect
import math
import pickle
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, SupportsIndex

import cloudpickle
import numpy as np
import torch
from scipy.stats import chi2
from threadpoolctl import ThreadpoolController
from torch.utils.weak import WeakIdKeyDictionary

from analysis.distributions.predictive import Prediction, to_predictive
from benchmark.errors import ContractError
from benchmark.protocol import derive_seed
from benchmark.training.batches import as_inputs, whole
from benchmark.training.learner import Context, Learner, Network, Rows, State, section
from benchmark.training.predictions import checked
from benchmark.training.runtime import all_seeded
from methods.core.model import Structure

_PROOF_ROWS = 16
_MILD = 0.5  # the spread of weights with a mean of 1, up to which they may be idle
_FITTED = WeakIdKeyDictionary()
"""A state's targets lead to its fitted object for as long as they live, or each prediction would fit it again."""
_MOST_SENT = 1 << 27  # bytes of a fitted object


class _Targets(np.ndarray):
    """A state's targets take their fitted object along to another process, as a pickle that no file ever holds.

    So a pool need not fit its trials again. An object that is too large, or cannot be pickled, stays behind.
    """

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        sent = _FITTED.get(self)
        try:
            sent = sent if sent is None or isinstance(sent, bytes) else cloudpickle.dumps(sent)
        except Exception:
            sent = None
        return _arrived, (np.asarray(self), sent if sent and len(sent) <= _MOST_SENT else None)


def _arrived(values: np.ndarray, sent: bytes | None) -> _Targets:
    """Only a worker that needs the object unpickles it, so the driver runs none of its code."""
    targets = values.view(_Targets)
    _FITTED[targets] = sent
    return targets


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
        depth = float(depth) if isinstance(depth, int | float) else math.nan
        return [Structure(depth, math.nan, 0, refusal=str(getattr(self._method, "refusal", "")))]

    def states(self, *, final: bool = False) -> list[State]:
        assert self._rows
        state = {
            "inputs": np.ascontiguousarray(self._rows.inputs),
            "targets": self._rows.targets.copy().view(_Targets),
            "effort": np.array(self._effort),
            "proof": self._proof(),
        }
        if self._rows.weights is not None:
            state["weights"] = self._rows.weights
        _FITTED[state["targets"]] = self._method
        return [state]

    def calibrated(self, rows: Rows) -> list[State]:
        other = copy.copy(self)
        try:
            other._method = copy.deepcopy(self._method)
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            raise ContractError(
                f"calibrate() is called on a copy of the fitted object, which copy.deepcopy cannot make: {error}"
            ) from None
        other._calibrate(rows)
        (state,) = other.states()
        state["calibration/inputs"] = np.ascontiguousarray(rows.inputs)
        state["calibration/targets"] = np.ascontiguousarray(rows.targets)
        return [state]

    def restore(self, states: Sequence[State]) -> None:
        (state,) = states
        self._rows = Rows(state["inputs"], np.asarray(state["targets"]), state.get("weights"))
        self._effort = state["effort"].item()
        self._method = _FITTED.get(state["targets"])
        if isinstance(self._method, bytes):
            self._unpickle(state["proof"])
        if self._method is None:
            self._fit_again(state)
        _FITTED[state["targets"]] = self._method

    def _unpickle(self, proof: np.ndarray) -> None:
        """Take the object that another worker sent, unless the journey has changed a bit of its prediction."""
        try:
            self._method = pickle.loads(self._method)
            whole = np.array_equal(self._proof(), proof)
        except Exception:  # a user's object may fail in any way, and can always be fitted again
            whole = False
        if not whole:
            self._method = None

    def _fit_again(self, state: State) -> None:
        self._fit(self._effort)
        if calibration := section(state, "calibration/"):
            self._calibrate(Rows(**calibration))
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
        with self._seeded("fit"), torch.enable_grad():
            self._method = self._setup.recipe.cls(self._problem, dict(self._network.config))
            self._method.fit(*self._arrays(self._rows), effort, **weighted)
        self._effort = effort

    def _calibrate(self, rows: Rows) -> None:
        with self._seeded("calibrate"), torch.enable_grad():
            self._method.calibrate(*self._arrays(rows))

    def _proof(self) -> np.ndarray:
        assert self._rows
        (prediction,) = self.predict([self._rows.inputs[:_PROOF_ROWS]], self._setup.sizes.draws)
        predictive = to_predictive(prediction)
        return np.ascontiguousarray(predictive.mean) if predictive else np.full(1, np.nan)

    def _arrays(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        kind = np.float64 if self._problem.task == "regression" else np.int64
        return self._inputs(rows.inputs), rows.targets.astype(kind)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        """Give a copy, which the method may change."""
        return as_inputs(whole(x)[0], self._setup.pixels).numpy().astype(np.float64)

    @contextlib.contextmanager
    def _seeded(self, purpose: str) -> Iterator[None]:
        """Seed the global generators of Python, NumPy and torch, and keep to one thread as every method does."""
        seed, pools = derive_seed(purpose, self._network.seed), _thread_pools(len(sys.modules))
        with all_seeded(seed, self._setup.device), pools.limit(limits=1):
            yield


@functools.lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Looking for them takes milliseconds, so it is done again only when more modules have been imported."""
    return ThreadpoolController()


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
