"""A tuner that tries random settings briefly, then changes the best one setting at a time, and finishes the best."""

import numpy as np


class LocalSearch:
    def __init__(self, space, budgets, steps, seed):
        self.space, self.budgets, self.random = space, budgets, np.random.default_rng(seed)
        self.space.seed(seed)
        self.finalists = 3
        finishing = self.finalists * (budgets[-1] - budgets[0])
        self.left = max(self.finalists, (steps - finishing) // budgets[0])  # brief trials
        self.tried, self.finished = [], False

    def ask(self):
        best = [config for _, config in sorted(self.tried, key=lambda each: -each[0])]
        if self.left:
            count = min(self.left, 4 if best else 12)
            self.left -= count
            return [(self.near(best[0]) if best else self.anywhere(), self.budgets[0]) for _ in range(count)]
        wave = [] if self.finished else [(config, self.budgets[-1]) for config in best[: self.finalists]]
        self.finished = True
        return wave

    def tell(self, config, budget, score):
        if score is not None:
            self.tried.append((score, config))

    def anywhere(self):
        return dict(self.space.sample_configuration())

    def near(self, config):
        name = str(self.random.choice(list(config)))
        return config | {name: self.anywhere()[name]}
