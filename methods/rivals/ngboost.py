"""Boosting along the natural gradient of a Gaussian's likelihood (Duan et al., 2020)."""

import numpy as np

from methods.rivals.base import Rival
from search_spaces.rivals import boosting, ngboost

TREES = 600
MOST_ROWS = 4000
"""That one tree sees. Its authors also give each tree a tenth of their largest table."""


class NGBoost(Rival):
    title = "NGBoost"
    rival_package = "ngboost"
    search_space = staticmethod(ngboost)

    def _fit(self, x: np.ndarray, y: np.ndarray, effort: float, weights: np.ndarray | None) -> None:
        import ngboost

        from methods.rivals.ngboost_parts import Normal, Tree

        trees, rate = boosting(TREES, self.config["shrinkage"], effort)
        depth, leaf_rows = self.config["tree_depth"], self.config["leaf_rows"]
        tree = Tree(max_depth=depth, min_samples_leaf=leaf_rows)
        if self.classes:  # it cannot start from a class that has no rows
            self.seen, y = np.unique(y, return_inverse=True)
            if len(self.seen) < 2:
                raise ValueError("They have only one class.")
        self.model = ngboost.NGBoost(
            ngboost.distns.k_categorical(len(self.seen)) if self.classes else Normal,
            Base=tree,
            n_estimators=trees,
            learning_rate=rate,
            minibatch_frac=min(self.config["row_share"], MOST_ROWS / len(x)),
            verbose=False,
        )
        with np.errstate(all="ignore"):
            self.model.fit(x.astype(np.float32), y, sample_weight=weights)

    def _predict(self, x: np.ndarray) -> dict[str, np.ndarray]:
        given = self.model.pred_dist(x.astype(np.float32))
        if not self.classes:
            return {"mean": given.loc, "std": given.scale}
        probs = np.zeros((len(x), self.classes))
        probs[:, self.seen] = given.class_probs()
        return {"probs": probs}
