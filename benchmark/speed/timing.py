"""Times ways of training against each other, in one process with one thread."""

import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.training.learner import Conditions, Learner, Network, Rows
from benchmark.training.recipes import Recipe
from benchmark.training.setup import Setup
from methods.core.problem import Problem

T = TypeVar("T")
Work = Callable[[], float]
"""Does a short piece of work, and says how much that was."""

# With these settings every method uses every layer.
_ALL_LIVE = {"alpha": 50.0, "beta": 0.5, "penalty": 0.0, "survival": 1.0}


@dataclass(frozen=True)
class Section:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def race(works: Sequence[Work], seconds: float) -> list[float]:
    """Median rates over short turns, taken in rotation so that a change in the machine's load touches all alike."""

    def rate(work: Work) -> float:
        began, amount = time.perf_counter(), work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return amount / (time.perf_counter() - began)

    for work in works:
        rate(work)
    rounds, end = list[list[float]](), time.perf_counter() + seconds * len(works)
    while not rounds or time.perf_counter() < end:
        rounds.append(list(map(rate, works)))
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def training(name: str, problem: Problem, sizes: Sizes, steps: int, networks: int = 1) -> Work:
    """Steps of a method's networks with all their layers in use."""
    setup = Setup(Recipe(name), problem, sizes, Conditions(PROTOCOL))
    depth = problem.max_depth - (name == "dun")  # its stem is not counted
    config = {**setup.recipe.defaults(problem.task, problem.max_depth, PROTOCOL), "depth": depth, **_ALL_LIVE}
    rows = random_rows(problem)
    learner = setup.unpooled_learner([Network(config, seed, rows) for seed in range(networks)])
    return advancing(learner, steps)


def advancing(learner: Learner, steps: int) -> Work:
    """Each call trains for so many further steps, and counts them for each network."""
    budgets = itertools.count(steps, steps)

    def work() -> float:
        learner.advance(next(budgets))
        return steps * len(learner)

    return work


def peak() -> Work:
    """Floating-point operations at the core's limit."""
    square = torch.ones(512, 512)
    return lambda: 2 * len(square @ square) ** 3


def random_rows(problem: Problem) -> Rows:
    """Random pixels and classes, or a smooth function of a table's first columns with some noise."""
    generator, shape = np.random.default_rng(0), (problem.rows, *problem.input_shape)
    if problem.classes:
        pixels = generator.integers(256, size=shape, dtype=np.uint8)
        return Rows(pixels, generator.integers(problem.classes, size=shape[0]))
    x = generator.standard_normal(shape, dtype=np.float32)
    y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.5 * x[:, 2] + 0.2 * generator.normal(size=len(x))
    return Rows(x, y.astype(np.float32))


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
