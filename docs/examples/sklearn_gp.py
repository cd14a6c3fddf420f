"""scikit-learn's Gaussian process, which fits itself. Its effort is a share of the rows."""

import numpy as np
from ConfigSpace import ConfigurationSpace, Float
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

MOST_ROWS = 2000


class SklearnGP:
    supported_tasks = ("regression",)

    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Float("length", (0.3, 30), default=3, log=True))
        space.add(Float("noise", (1e-4, 1), default=0.1, log=True))
        return space

    def __init__(self, problem, config):
        self.noise, kernel = config["noise"], Matern(config["length"], nu=2.5)
        self.model = GaussianProcessRegressor(kernel, alpha=self.noise, optimizer=None)

    def fit(self, x, y, effort):
        rows = np.random.permutation(len(x))[: max(20, round(effort * MOST_ROWS))]
        self.model.fit(x[rows], y[rows])

    def predict(self, x, draws):
        mean, std = self.model.predict(x, return_std=True)
        return {"mean": mean, "std": np.sqrt(std**2 + self.noise)}
