"""A small problem that is easy to learn, on which a user's method is tried."""

from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmark.data.dataset import TaskType
from benchmark.errors import ContractError, blaming_method
from benchmark.protocol import PROTOCOL
from benchmark.training.learner import Conditions, Network, Rows
from benchmark.training.recipes import Recipe, defaults_of
from benchmark.training.setup import Setup, make_model
from benchmark.training.train import Trial, train_unvalidated
from methods.core.likelihood import Likelihood
from methods.core.problem import Problem

ROWS, CLASSES = 200, 3
_FEATURES, _IMAGE = 5, (ROWS, CLASSES, 8, 8)
_STEPS = 100


def easy_problem(recipe: Recipe, task: TaskType, images: bool) -> tuple[Setup, Rows]:
    generator = np.random.default_rng(0)
    x = generator.normal(size=(ROWS, _FEATURES)).astype(np.float32)
    classes = 0 if task == "regression" else CLASSES
    y = x[:, :classes].argmax(1) if classes else 0.95 * x[:, 0] + 0.3 * x[:, 1] ** 2 - 0.3
    if images:  # the first features are the channels' brightness
        x = x[:, :CLASSES, None, None] + generator.normal(0, 0.3, _IMAGE).astype(np.float32)
    sizes = replace(PROTOCOL.preset("smoke").small, max_depth=4)
    numbers = () if images else tuple(range(_FEATURES))
    problem = Problem(task, x.shape[1:], classes, ROWS, sizes.width, sizes.max_depth, numbers=numbers)
    return Setup(recipe, problem, sizes, Conditions(PROTOCOL)), Rows(x, y)


def check_mean(setup: Setup, rows: Rows) -> None:
    """Raise if a module trains a mixture through `Likelihood`, and takes a raw output for its mean.

    Under a likelihood that negates the outputs, such a module learns the wrong sign, and no other does.
    """
    trial = Trial(defaults_of(setup.space()), _STEPS)
    with blaming_method(setup.recipe.name):
        parts = make_model(setup, [Network(trial.config, 0)]).modules()
    if setup.problem.classes or not any(isinstance(part, Likelihood) for part in parts):
        return

    def negating(name: str) -> Any:
        usual = getattr(Likelihood, name)
        return patch.object(Likelihood, name, lambda own, outputs, *a, **k: usual(own, -outputs, *a, **k))

    with negating("nll"), negating("predictive"):
        ((trained,),) = train_unvalidated(setup, [trial], rows, rows)
    if trained.test and np.cov(trained.test.mean, rows.targets)[0, 1] < -0.3 * rows.targets.var():
        raise ContractError(
            "predict() reads the network's outputs itself, but they describe a mixture, whose first output is "
            "not its mean; take the mean from likelihood.predictive(outputs)"
        )
