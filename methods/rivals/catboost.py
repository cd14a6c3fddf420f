"""Boosted trees that predict a mean and a variance (Malinin, Prokhorenkova and Ustimenko, 2021)."""

import numpy as np

from methods.rivals.base import Rival
from search_spaces.rivals import boosting, catboost

TREES = 2000


class CatBoost(Rival):
    title = "CatBoost"
    rival_package = "catboost"
    search_space = staticmethod(catboost)

    def _fit(self, x: np.ndarray, y: np.ndarray, effort: float, weights: np.ndarray | None) -> None:
        import catboost

        trees, rate = boosting(TREES, self.config["shrinkage"], effort)
        task = {"loss_function": "MultiClass", "classes_count": self.classes}
        self.model = catboost.CatBoost(
            {
                **(task if self.classes else {"loss_function": "RMSEWithUncertainty"}),
                "iterations": trees,
                "learning_rate": rate,
                "depth": self.config["tree_depth"],
                "l2_leaf_reg": self.config["leaf_penalty"],
                "random_strength": self.config["random_strength"],
                "random_seed": np.random.randint(2**31),  # noqa: NPY002
                "thread_count": 1,
                "metric_period": trees,
                "allow_const_label": True,
                "allow_writing_files": False,
            }
        )
        try:
            self.model.fit(x, y, sample_weight=weights, silent=True)
        except catboost.CatBoostError as error:
            raise ValueError(
                str(error).partition(": ")[2] or error
            ) from error  # without its own file and line

    def _predict(self, x: np.ndarray) -> dict[str, np.ndarray]:
        kind = "Probability" if self.classes else "RMSEWithUncertainty"
        given = self.model.predict(x, kind, thread_count=1)
        return {"probs": given} if self.classes else {"mean": given[:, 0], "std": np.sqrt(given[:, 1])}
