"""The `Predictive` seam: what a method predicts, which is a distribution for each row."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.special import entr

from analysis.distributions.temperature import best_temperature

TaskType = Literal["regression", "classification"]

Prediction = dict[str, np.ndarray]
"""The arrays of one of the `FORMS`, each `(T,)` or `(T, rows, ...)`. NaN marks divergence."""
DIVERGED: Prediction = {"weights": np.full(1, np.nan)}

# Arrays are of the first form that finds all its keys among them.
FORMS = (
    "analysis.distributions.families:StudentMixture",
    "analysis.distributions.families:LaplaceMixture",
    "analysis.distributions.families:GumbelMixture",
    "analysis.distributions.points:Samples",
    "analysis.distributions.points:Quantiles",
    "analysis.distributions.mixtures:CategoricalMixture",
    "analysis.distributions.mixtures:NestedMixture",
    "analysis.distributions.mixtures:GaussianMixture",
)

HALF_CELL = 0.5 - 1e-9
"""Of the resolution. It is just under a half, so that rounding cannot put one spike into two cells."""
DENSITY_SHARE = 0.02
"""The density's weight in fitting a noise factor. It decides where all errors are too small for cells to show."""
_LEAST_MASS = 1e-12  # under which a difference of two CDFs is mostly rounding


class Predictive(ABC):
    """A form is a dataclass of arrays. The steps on noise and units do nothing unless it has a use for them."""

    task: ClassVar[TaskType]
    keys: ClassVar[tuple[str, ...]]
    """What its fields are called in a prediction and in a predictions file, in their order."""
    given: ClassVar[tuple[str, ...]] = ()
    """The keys that a user's `predict` returns for this form, beside any weights. The first is its centre."""
    positive: ClassVar[tuple[str, ...]] = ()
    """The keys whose values must lie above zero."""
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

    def log_likelihood(self, targets: ArrayLike, resolution: float = 0.0) -> np.ndarray:
        """What each row is judged by, (rows,). Only a number has a resolution."""
        return self.log_density(targets)

    def merit(self, targets: ArrayLike, resolution: float = 0.0) -> float:
        """What a search maximises."""
        return float(self.log_likelihood(targets, resolution).mean())

    @property
    def crossed(self) -> float:
        """The share of rows whose quantiles had to be sorted; NaN for any other form."""
        return math.nan

    def check_order(self) -> None:
        """Raise ValueError if it was given quantiles that are too far from rising for sorting to mend."""
        return

    def affine(self, scale: float, shift: float) -> Self:
        """The distribution of ``scale * y + shift``: from standardised to original units."""
        return self

    @property
    def typical_noise(self) -> float | None:
        """One number for the size of its noise; None if it has no noise scale."""
        return None

    def fit_noise_factor(
        self, targets: ArrayLike, limits: tuple[float, float], resolution: float = 0.0
    ) -> float:
        """The factor on its noise scale, within the limits, that suits these targets best."""
        return 1.0

    def scale_noise(self, factor: float) -> Self:
        return self

    def fit_temperature(self, targets: ArrayLike) -> float | None:
        """The temperature that suits these targets best; None unless they are classes."""
        return None


class OfNumbers(Predictive):
    """A target stands for its *cell*: all the values within half its resolution of it."""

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

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the central interval that holds this share of each row's distribution."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def cell_levels(self, targets: ArrayLike, resolution: float) -> tuple[np.ndarray, np.ndarray]:
        """The CDF at the lower and at the upper edge of each target's cell."""
        y, half = np.asarray(targets, np.float64), HALF_CELL * resolution
        return self.cdf(y - half), self.cdf(y + half)

    def log_likelihood(self, targets: ArrayLike, resolution: float = 0.0) -> np.ndarray:
        """The logarithm of the cell's probability over its width. For a narrow cell that is the log-density."""
        logs = self.log_density(targets)
        if not (resolution and self.has_density):
            return logs
        below, upto = self.cell_levels(targets, resolution)
        means = np.log(np.maximum(upto - below, _LEAST_MASS) / resolution)
        return np.where(upto - below > _LEAST_MASS, means, np.minimum(logs, means))

    def merit(self, targets: ArrayLike, resolution: float = 0.0) -> float:
        """Without a density it is minus the logarithm of the CRPS, which moves with the units as the LL does."""
        if self.has_density:
            return super().merit(targets, resolution)
        return -float(np.log(self.crps(targets).mean() + 1e-300))

    def arrays(self) -> dict[str, np.ndarray]:
        """Every form has the moments that a reader of Gaussian mixtures looks for."""
        own = super().arrays()
        if "std" in own:
            return own
        return {"weights": np.ones(1), "mean": self.mean[None], "std": self.std[None], **own}

    def _targets(self, y: ArrayLike) -> np.ndarray:
        targets = np.asarray(y, np.float64)
        rows = next(v for v in vars(self).values() if v.ndim > 1).shape[1]
        if targets.shape not in ((), (rows,)):
            raise ValueError(f"expected a target per row, shape ({rows},); got {targets.shape}")
        return np.broadcast_to(targets, (rows,))

    def _best_factor(self, targets: ArrayLike, limits: tuple[float, float], resolution: float = 0.0) -> float:
        """`fit_noise_factor` by a search, for a form that has no better way."""

        def loss(log_factor: float) -> float:
            scaled = self.scale_noise(np.exp(log_factor))
            return -scaled.merit(targets, resolution) - (resolution and DENSITY_SHARE * scaled.merit(targets))

        return float(
            np.exp(scipy.optimize.minimize_scalar(loss, bounds=np.log(limits), options={"xatol": 1e-3}).x)
        )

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

    def fit_temperature(self, targets: ArrayLike) -> float:
        labels = np.asarray(targets, np.intp)
        return best_temperature(self.mean, labels, np.ones(len(labels)))


def pool(members: Sequence[Prediction]) -> Prediction:
    """Join predictions of one form into their equal mixture. If their keys differ, one has diverged."""
    if any(member.keys() != members[0].keys() for member in members):
        return DIVERGED
    joined = {key: np.concatenate([member[key] for member in members]) for key in members[0]}
    return {key: values / len(members) if key == "weights" else values for key, values in joined.items()}


def pooled(members: Sequence[Predictive]) -> Predictive:
    """Join distributions of one form into their equal mixture."""
    return from_arrays(pool([Predictive.arrays(member) for member in members]))


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"a quantile's level must lie strictly between 0 and 1; got {level}")


def forms() -> list[type[Predictive]]:
    return list(map(pkgutil.resolve_name, FORMS))


def form_of(keys: Collection[str]) -> type[Predictive]:
    """Find the form of these arrays. Other keys, such as a predictions file's ``index``, are ignored."""
    for form in forms():
        if set(form.keys) <= set(keys):
            return form
    wanted = "; or ".join(", ".join(form.keys) for form in forms())
    raise ValueError(f"a prediction needs {wanted}; got {sorted(keys)}")


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Predictive:
    """The inverse of ``arrays()``."""
    form = form_of(arrays)
    return form(*(arrays[key] for key in form.keys))


def to_predictive(prediction: Prediction) -> Predictive | None:
    """Make the distribution that a learner predicted, or None if its network has diverged."""
    if not all(np.isfinite(values).all() for values in prediction.values()):
        return None
    form = form_of(prediction)
    positive = all(np.all(prediction[key] > 0) for key in form.positive)
    return form(*(prediction[key] for key in form.keys)) if positive else None
