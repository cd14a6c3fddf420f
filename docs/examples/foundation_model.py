"""TabPFN (Hollmann et al., 2025), a pretrained network that reads the training rows in place of learning from them.

It needs `pip install tabpfn`, which downloads weights under their own licence. We could not get them, so this
example is untested. Its space is empty, so a cell takes one trial, from which the noise factor is fitted.
"""

import numpy as np
from ConfigSpace import ConfigurationSpace

LEVELS = np.linspace(0.01, 0.99, 99)
MOST_ROWS = 10_000


class TabPFN:
    @staticmethod
    def search_space(max_depth):
        return ConfigurationSpace()

    def __init__(self, problem, config):
        from tabpfn import TabPFNClassifier, TabPFNRegressor

        self.classes = problem.classes
        self.model = (TabPFNClassifier if self.classes else TabPFNRegressor)(ignore_pretraining_limits=True)

    def fit(self, x, y, effort):
        rows = np.random.permutation(len(x))[:MOST_ROWS]
        self.model.fit(x[rows], y[rows])

    def predict(self, x, draws):
        if not self.classes:
            quantiles = self.model.predict(x, output_type="quantiles", quantiles=LEVELS.tolist())
            return {"quantiles": quantiles, "levels": LEVELS}
        probs = np.zeros((len(x), self.classes))
        probs[:, self.model.classes_] = self.model.predict_proba(x)
        return {"probs": probs}
