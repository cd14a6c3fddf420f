"""A user's methods and tuner, one of each kind, written against the public API alone."""

from typing import ClassVar

import numpy as np
import torch
from ConfigSpace import ConfigurationSpace, Float, Integer
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from torch import nn
from torch.nn.functional import dropout

from benchmark import Backbone, Draw, Likelihood, Method, Route, built_in


def depth_and_rate(max_depth):
    space = ConfigurationSpace()
    space.add(Integer("depth", (1, max_depth), default=2, log=True))
    space.add(Float("rate", (0.01, 0.5), default=0.1, log=True))
    return space


class Module(nn.Module):
    """A torch module with our backbone and likelihood, which drops its inputs."""

    search_space = staticmethod(depth_and_rate)

    def __init__(self, problem, config):
        super().__init__()
        self.depth, self.rate = config["depth"], config["rate"]
        self.backbone = Backbone(problem, self.depth)
        self.likelihood = Likelihood(problem, config)

    def forward(self, x):
        return self.backbone(x * dropout(torch.ones_like(x[0]), self.rate))

    def loss(self, x, y):
        return self.likelihood.nll(self(x), y).mean()

    def predict(self, x, draws):
        return self.likelihood.predictive(torch.stack([self(x) for _ in range(draws)]))


class Hooked(nn.Module):
    """A torch module with a likelihood and an optimiser of its own, a step after training, and two members."""

    supported_tasks = ("regression",)
    members = 2
    search_space = staticmethod(depth_and_rate)

    def __init__(self, problem, config):
        super().__init__()
        self.backbone = Backbone(problem, config["depth"], outputs=1)
        self.scale = 1.0

    def make_optimizer(self, config):
        return torch.optim.SGD(self.parameters(), config["learning_rate"], momentum=config["rate"])

    def loss(self, x, y):
        return (self.backbone(x)[:, 0] - y).abs().mean()

    def after_training(self, x, y):
        self.scale = self.loss(x, y).item()

    def predict(self, x, draws):
        return torch.distributions.Laplace(self.backbone(x)[:, 0], self.scale)


class FixedGates(Method):
    """A route that learns nothing."""

    training_draws = 4
    search_space = staticmethod(depth_and_rate)

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.add_setting("rate")

    def noise(self, draws, random):
        return self.rate * random.normal(len(self.used) + 1, self.networks, draws, self.problem.width)

    def draw(self, draws, random):
        return Draw(Route(self.used, after=1 + self.noise(draws, random)))


class LearntGates(FixedGates):
    """A route with a parameter and a penalty."""

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.log_spread = nn.Parameter(torch.zeros(self.networks, 1, problem.width))

    def draw(self, draws, random):
        gates = 1 + self.log_spread.exp() * self.noise(draws, random)
        return Draw(Route(self.used, after=gates), self.log_spread.square().sum((1, 2)))


class Variant(built_in("dropout")):
    """A built-in method with one setting fixed and one range narrowed."""

    search_ranges: ClassVar = {"rate": (0.001, 0.01), "depth": 2}


class Forest:
    """A method that fits itself, from NumPy's global generator. For regression it gives samples."""

    search_space = staticmethod(depth_and_rate)

    def __init__(self, problem, config):
        self.classes = problem.classes
        forest = ExtraTreesClassifier if self.classes else ExtraTreesRegressor
        self.forest = forest(max_depth=2 * config["depth"], max_features=2 * config["rate"])

    def fit(self, x, y, effort):
        self.forest.set_params(n_estimators=max(2, round(9 * effort))).fit(x, y)

    def predict(self, x, draws):
        if self.classes:
            return {"probs": 0.9 * self.forest.predict_proba(x) + 0.1 / self.classes}
        return {"samples": np.stack([tree.predict(x) for tree in self.forest.estimators_])}


class Greedy:
    """A tuner that tries random settings briefly, and then continues the best until it is cut short."""

    def __init__(self, space, budgets, steps, seed):
        space.seed(seed)
        self.first = [(dict(each), budgets[0]) for each in space.sample_configuration(5)]
        self.top, self.scored = budgets[-1], []

    def ask(self):
        if not self.scored:
            return self.first
        ranked = sorted(self.scored, key=lambda each: -each[0])
        return [(config, self.top) for _, config in ranked[:2]]

    def tell(self, config, budget, score):
        self.scored.append((-np.inf if score is None else score, config))
