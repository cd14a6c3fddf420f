"""The `Predictive` seam: what a method predicts, which is a distribution for each row."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import entr

Task = Literal["regression", "classification"]

# Arrays are of the first form that finds all its keys among them.
FORMS = (
    "analysis.distributions.families:StudentMixture",
    "analysis.distributions.families:LaplaceMixture",
    "analysis.distributions.families:GumbelMixture",
    "analysis.distributions.points:Samples",
    "analysis.distributions.points:Quantiles",
    "analysis.distributions.mixtures:CategoricalMixture",
    "analysis.distributions.nested:NestedMixture",
    "analysis.distributions.mixtures:GaussianMixture",
)


class Predictive(ABC):
    """A form is a dataclass of arrays. The steps on noise and units do nothing unless it has a use for them."""

    task: ClassVar[Task]
    keys: ClassVar[tuple[str, ...]]
    """What its fields are called in a prediction and in a predictions file, in their order."""
    has_density: ClassVar[bool] = True
    """If not, `log_density` is NaN."""

    @property
    @abstractmethod
    def mean(self) -> np.ndarray:
        """(rows,) for a number, and the probabilities, (rows, classes), for a class."""

    @abstractmethod
    def log_density(self, targets: ArrayLike) -> np.ndarray:
        """At each row's target, (rows,)."""

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(self.keys, vars(self).values(), strict=False))

    def merit(self, targets: ArrayLike) -> float:
        """What a search maximises."""
        return float(self.log_density(targets).mean())

    def affine(self, scale: float, shift: float) -> Self:
        """The distribution of ``scale * y + shift``: from standardised to original units."""
        return self

    @property
    def typical_noise(self) -> float | None:
        """One number for the size of its noise; None if it has no noise scale."""
        return None

    def fit_noise_factor(self, targets: ArrayLike, limits: tuple[float, float]) -> float:
        """The factor on its noise scale, within the limits, that suits these targets best."""
        return 1.0

    def scale_noise(self, factor: float) -> Self:
        return self

    def floor_noise(self, least: float) -> Self:
        """With a density nowhere higher than that of a Gaussian whose standard deviation is ``least``."""
        return self


class OfNumbers(Predictive):
    task = "regression"

    @property
    @abstractmethod
    def aleatoric(self) -> np.ndarray:
        """The standard deviation due to noise, (rows,)."""

    @property
    @abstractmethod
    def epistemic(self) -> np.ndarray:
        """The standard deviation due to doubt about the model, (rows,)."""

    @property
    def std(self) -> np.ndarray:
        return np.hypot(self.aleatoric, self.epistemic)

    def merit(self, targets: ArrayLike) -> float:
        """Without a density it is minus the logarithm of the CRPS, which moves with the units as the LL does."""
        return (
            super().merit(targets) if self.has_density else -float(np.log(self.crps(targets).mean() + 1e-300))
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """Every form has the moments that a reader of Gaussian mixtures looks for."""
        own = super().arrays()
        return (
            own
            if "std" in own
            else {"weights": np.ones(1), "mean": self.mean[None], "std": self.std[None], **own}
        )

    def _targets(self, y: ArrayLike) -> np.ndarray:
        targets, rows = np.asarray(y, np.float64), next(v for v in vars(self).values() if v.ndim > 1).shape[1]
        if targets.shape not in ((), (rows,)):
            raise ValueError(f"expected a target per row, shape ({rows},); got {targets.shape}")
        return np.broadcast_to(targets, (rows,))

    def _best_factor(self, targets: ArrayLike, limits: tuple[float, float]) -> float:
        """`fit_noise_factor` by a search, for a form that has no better way."""
        best = minimize_scalar(
            lambda log: -self.scale_noise(np.exp(log)).merit(targets),
            bounds=np.log(limits),
            options={"xatol": 1e-3},
        )
        return float(np.exp(best.x))

    @abstractmethod
    def cdf(self, targets: ArrayLike) -> np.ndarray: ...

    @abstractmethod
    def quantile(self, level: float) -> np.ndarray: ...

    @abstractmethod
    def crps(self, targets: ArrayLike) -> np.ndarray: ...

    @abstractmethod
    def affine(self, scale: float, shift: float) -> Self: ...


class OfClasses(Predictive):
    task = "classification"

    @property
    def entropy(self) -> np.ndarray:
        """Of the probabilities, in nats, (rows,)."""
        return entr(self.mean).sum(axis=1)


def pooled(members: Sequence[Predictive]) -> Predictive:
    """The equal mixture of predictions of one form."""
    first, parts = members[0], [Predictive.arrays(each) for each in members]
    shares = {"weights": len(members)}
    joined = (np.concatenate([part[key] for part in parts]) for key in first.keys)
    return type(first)(
        *(v / shares[k] if k in shares else v for k, v in zip(first.keys, joined, strict=True))
    )


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"a quantile's level must lie strictly between 0 and 1; got {level}")


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Predictive:
    """The inverse of ``arrays()``. Other keys, such as a predictions file's ``index``, are ignored."""
    forms = list(map(pkgutil.resolve_name, FORMS))
    for form in forms:
        if set(form.keys) <= arrays.keys():
            return form(*(arrays[key] for key in form.keys))
    wanted = "; or ".join(", ".join(form.keys) for form in forms)
    raise ValueError(f"a prediction needs {wanted}; got {sorted(arrays)}")
