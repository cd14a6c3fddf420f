"""Times ways of training against each other, in one process with one thread."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numba import njit

from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.training.learner import Conditions, Learner, Network, Rows
from benchmark.training.recipes import Recipe, defaults_of
from benchmark.training.setup import Setup
from methods.core.problem import Config, Problem
from methods.kernel.products import multiply
from methods.kernel.routes import zeros

Work = Callable[[], float]
"""Does a short piece of work, and says how much that was."""

TABLE = Problem("regression", (8,), 0, rows=1024, width=0, max_depth=0, numbers=tuple(range(8)))
"""Eight columns of numbers, each of which is embedded. A preset's sizes give it its width and depth."""
STEPS = 256
"""To a turn on a table. This is a whole number of draws, whether or not a structure learns."""
_PEAK_PRODUCTS = 2000  # to a turn


def race(
    works: Sequence[Work], seconds: float, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Give median rates over short turns, taken in rotation so that a change in the machine's load touches all alike.

    Each work's first turn is not counted. The default clock counts the processor time of all this process's threads.
    """

    def rate(work: Work) -> float:
        began = clock()
        return work() / (clock() - began)

    for work in works:
        rate(work)
    rounds, end = list[list[float]](), clock() + seconds * len(works)
    while not rounds or clock() < end:
        rounds.append(list(map(rate, works)))
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def setup_of(recipe: Recipe, shape: Problem, sizes: Sizes) -> Setup:
    """Set a method up as a run with these sizes would."""
    problem = replace(shape, width=sizes.width, max_depth=sizes.max_depth, truncation=sizes.truncation)
    return Setup(recipe, problem, sizes, Conditions(PROTOCOL))


def default_network(setup: Setup, **settings: float) -> Network:
    """Give a network on random rows, with the method's default settings but for these."""
    config: Config = defaults_of(setup.space()) | settings
    return Network(config, 0, random_rows(setup.problem))


def training(setup: Setup, network: Network) -> Work:
    """Each call takes a turn of the steps that a promoted trial takes, from the lowest rung to the top one.

    So a learnt structure is neither as it starts nor older than any in a run. The turn that begins a trial also trains
    it through the lowest rung: `race` drops the first such turn, and its median passes over the few others.
    """
    first, top = (STEPS * (setup.sizes.budgets[rung] // STEPS + 1) for rung in (0, -1))

    def turns() -> Iterator[float]:
        for seed in itertools.count():
            learner = setup.learner([replace(network, seed=seed)])
            for budget in range(first, top + 2 * STEPS, STEPS):
                learner.advance(budget)
                yield STEPS * setup.recipe.members

    return turns().__next__


def advancing(learner: Learner, steps: int) -> Work:
    """Each call trains for so many further steps, and counts them for each network."""
    budgets = itertools.count(steps, steps)

    def work() -> float:
        learner.advance(next(budgets))
        return steps * len(learner)

    return work


def peak() -> Work:
    """Each call does arithmetic at the core's limit: products in whole tiles, of matrices in its nearest cache."""
    left, right, out = zeros(24, 64), zeros(64, 64), zeros(24, 64)
    left[:], right[:] = 1, 1

    def work() -> float:
        _multiply_often(left, right, out)
        return _PEAK_PRODUCTS * 2 * len(left) * right.size

    return work


@njit
def _multiply_often(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for _ in range(_PEAK_PRODUCTS):
        multiply(left, right, out, False)


def random_rows(problem: Problem) -> Rows:
    """Random pixels and classes, or a smooth function of a table's first columns with some noise."""
    generator, shape = np.random.default_rng(0), (problem.rows, *problem.input_shape)
    if problem.classes:
        pixels = generator.integers(256, size=shape, dtype=np.uint8)
        return Rows(pixels, generator.integers(problem.classes, size=shape[0]))
    x = generator.standard_normal(shape, dtype=np.float32)
    y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.5 * x[:, 2] + 0.2 * generator.normal(size=len(x))
    return Rows(x, y.astype(np.float32))
