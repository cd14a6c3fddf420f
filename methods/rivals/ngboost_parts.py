"""NGBoost's Gaussian and its tree, with the same numbers but without the checks that take most of a small table's time.

NGBoost makes several of each at every step. This file needs its package, so it is imported only for a fit.
"""

import copy
import functools
from types import SimpleNamespace
from typing import Any, Self

import ngboost
import numpy as np
from scipy.stats import norm
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor


class Normal(ngboost.distns.Normal):
    """NGBoost's own makes a frozen SciPy distribution, which writes its documentation each time."""

    var: Any = None  # older releases read this, and newer ones `_var`

    def __init__(self, params: np.ndarray) -> None:
        self._params = params
        self.loc, self.scale = params[0], np.exp(params[1])
        self._var = self.var = self.scale**2
        self.dist = SimpleNamespace(logpdf=functools.partial(norm.logpdf, loc=self.loc, scale=self.scale))


class Tree:
    """A regression tree whose inputs are known to be finite and float32."""

    def __init__(self, **settings: Any) -> None:
        self.settings = {"random_state": None, **settings}

    def __sklearn_clone__(self) -> Self:
        return copy.copy(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.settings

    def set_params(self, **settings: Any) -> Self:
        self.settings = self.settings | settings
        return self

    def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        if not (len(y) and np.isfinite(y).all()):
            raise ValueError("The fit diverged." if len(y) else "They are too few to take a share of.")
        with config_context(skip_parameter_validation=True):
            self.tree = (
                DecisionTreeRegressor(**self.settings).fit(x, y, sample_weight, check_input=False).tree_
            )
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.tree.predict(x)[:, 0]
