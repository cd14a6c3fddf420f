"""Boosting along the natural gradient of a Gaussian's likelihood (Duan et al., 2020)."""

import re

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from methods.core.problem import Config, Problem
from search_spaces.rivals import boosting, ngboost

TREES = 600
MOST_ROWS = 4000
"""That one tree sees. Its authors also give each tree a tenth of their largest table."""


class NGBoost:
    title = "NGBoost"
    uses_gpu = False
    rival_package = "ngboost"
    search_space = staticmethod(ngboost)

    def __init__(self, problem: Problem, config: Config) -> None:
        self.classes, self.config = problem.classes, config

    def fit(
        self, x: np.ndarray, y: np.ndarray, effort: float, sample_weight: np.ndarray | None = None
    ) -> None:
        import ngboost

        trees, rate = boosting(TREES, self.config["shrinkage"], effort)
        depth, leaf_rows = self.config["tree_depth"], self.config["leaf_rows"]
        tree = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=leaf_rows)
        if self.classes:  # it cannot start from a class that has no rows
            self.seen, y = np.unique(y, return_inverse=True)
        self.model = ngboost.NGBoost(
            ngboost.distns.k_categorical(len(self.seen)) if self.classes else ngboost.distns.Normal,
            Base=tree,
            n_estimators=trees,
            learning_rate=rate,
            minibatch_frac=min(self.config["row_share"], MOST_ROWS / len(x)),
            verbose=False,
        )
        try:
            with np.errstate(all="ignore"):
                self.model.fit(x.reshape(len(x), -1), y, sample_weight=sample_weight)
        except ValueError as error:
            if not re.search("diverged|NaN|infinity", str(error)):
                raise
            self.model.init_params = self.model.init_params * np.nan  # which fails this trial alone

    def predict(self, x: np.ndarray, draws: int) -> dict[str, np.ndarray]:
        given = self.model.pred_dist(x.reshape(len(x), -1))
        if not self.classes:
            return {"mean": given.loc, "std": given.scale}
        probs = np.zeros((len(x), self.classes))
        probs[:, self.seen] = given.class_probs()
        return {"probs": probs}
