"""Boosted trees that predict a mean and a variance (Malinin, Prokhorenkova and Ustimenko, 2021)."""

import numpy as np

from methods.core.problem import Config, Problem
from search_spaces.rivals import boosting, catboost

TREES = 2000


class CatBoost:
    title = "CatBoost"
    uses_gpu = False
    rival_package = "catboost"
    search_space = staticmethod(catboost)

    def __init__(self, problem: Problem, config: Config) -> None:
        self.classes, self.config = problem.classes, config

    def fit(
        self, x: np.ndarray, y: np.ndarray, effort: float, sample_weight: np.ndarray | None = None
    ) -> None:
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
                "allow_const_label": True,
                "allow_writing_files": False,
            }
        )
        self.model.fit(x.reshape(len(x), -1), y, sample_weight=sample_weight, silent=True)

    def predict(self, x: np.ndarray, draws: int) -> dict[str, np.ndarray]:
        kind = "Probability" if self.classes else "RMSEWithUncertainty"
        given = self.model.predict(x.reshape(len(x), -1), kind, thread_count=1)
        return {"probs": given} if self.classes else {"mean": given[:, 0], "std": np.sqrt(given[:, 1])}
