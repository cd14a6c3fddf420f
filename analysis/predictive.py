"""The `Predictive` seam: what a method predicts, which is a distribution for each row."""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

Task = Literal["regression", "classification"]

# Arrays are of the first form that finds all its keys among them.
FORMS = (
    "analysis.mixtures:CategoricalMixture",
    "analysis.nested:NestedMixture",
    "analysis.mixtures:GaussianMixture",
)


class Predictive(ABC):
    """A form is a dataclass of arrays. The steps on noise and units do nothing unless it has a use for them."""

    task: ClassVar[Task]
    keys: ClassVar[tuple[str, ...]]
    """What its fields are called in a prediction and in a predictions file, in their order."""

    @property
    @abstractmethod
    def mean(self) -> np.ndarray:
        """(rows,) for a number, and the probabilities, (rows, classes), for a class."""

    @abstractmethod
    def log_density(self, targets: ArrayLike) -> np.ndarray:
        """At each row's target, (rows,)."""

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(self.keys, vars(self).values(), strict=True))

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


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Predictive:
    """The inverse of ``arrays()``. Other keys, such as a predictions file's ``index``, are ignored."""
    forms = list(map(pkgutil.resolve_name, FORMS))
    for form in forms:
        if set(form.keys) <= arrays.keys():
            return form(*(arrays[key] for key in form.keys))
    wanted = "; or ".join(", ".join(form.keys) for form in forms)
    raise ValueError(f"a prediction needs {wanted}; got {sorted(arrays)}")
