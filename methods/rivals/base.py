"""What the rivals that fit themselves share."""

import re
import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch.linalg import LinAlgError

from methods.core.problem import Config, Problem


class Rival(ABC):
    """A method whose library may refuse some rows or settings. That fails one trial, and the search goes on."""

    title: str
    uses_gpu = False

    def __init__(self, problem: Problem, config: Config) -> None:
        self.classes, self.config = problem.classes, config
        self.failed, self.refusal = False, ""

    def fit(
        self, x: np.ndarray, y: np.ndarray, effort: float, sample_weight: np.ndarray | None = None
    ) -> None:
        try:
            self._fit(x.reshape(len(x), -1), y, effort, sample_weight)
        except (ValueError, LinAlgError) as error:
            self.failed = True
            if not re.search("diverged|NaN|infinity|positive-definite", str(error)):  # those are ordinary
                self.refusal = f"{self.title} cannot fit these rows: {' '.join(str(error).split())}"
                warnings.warn(self.refusal, stacklevel=1)

    def predict(self, x: np.ndarray, draws: int) -> dict[str, Any]:
        if not self.failed:
            return self._predict(x.reshape(len(x), -1))
        if self.classes:
            return {"probs": np.full((len(x), self.classes), np.nan)}
        return dict.fromkeys(("mean", "std"), np.full(len(x), np.nan))

    @abstractmethod
    def _fit(self, x: np.ndarray, y: np.ndarray, effort: float, weights: np.ndarray | None) -> None:
        """Fit inputs of the shape (rows, features)."""

    @abstractmethod
    def _predict(self, x: np.ndarray) -> dict[str, Any]:
        """Predict inputs of the shape (rows, features)."""
