"""A quantile regression forest (Meinshausen, 2006), which has no density. Its effort is a share of the trees."""

import numpy as np
from ConfigSpace import ConfigurationSpace, Float, Integer
from sklearn.ensemble import ExtraTreesRegressor

LEVELS = np.linspace(0.025, 0.975, 39)


class QuantileForest:
    supported_tasks = ("regression",)

    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Integer("leaf", (1, 20), default=2, log=True), Float("columns", (0.2, 1), default=0.7))
        return space

    def __init__(self, problem, config):
        self.forest = ExtraTreesRegressor(min_samples_leaf=config["leaf"], max_features=config["columns"])

    def fit(self, x, y, effort):
        self.forest.set_params(n_estimators=max(10, round(200 * effort))).fit(x, y)
        # Each leaf keeps one of its targets, chosen at random: the last to be written.
        self.kept = np.zeros((len(self.forest), 2 * len(x)))
        for kept, leaves in zip(self.kept, self.forest.apply(x).T, strict=True):
            order = np.random.permutation(len(x))
            kept[leaves[order]] = y[order]

    def predict(self, x, draws):
        targets = np.take_along_axis(self.kept, self.forest.apply(x).T, axis=1)
        return {"quantiles": np.quantile(targets, LEVELS, axis=0), "levels": LEVELS}
