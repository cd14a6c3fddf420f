"""Times ways of training against each other, in one process with one thread."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from benchmark.learners.learner import Network, Rows
from benchmark.learners.networks import make_trainer
from benchmark.learners.recipes import Recipe
from benchmark.learners.setup import Conditions, Setup
from benchmark.learners.trainer import Trainer
from benchmark.protocols import NEWEST
from methods.base import Method
from methods.problem import Config, Problem

SIZES = NEWEST.preset("quick").large
PROBLEM = Problem("regression", (8,), 0, rows=1024, width=SIZES.width, max_depth=6)
ALL_LIVE = {"alpha": 50.0, "beta": 0.5}
"""A prior that keeps every layer of bpd live, so that depths are equal."""


@dataclass(frozen=True)
class Section:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass(frozen=True)
class Contender:
    networks: int
    train: Callable[[int], None]
    live_depth: Callable[[], float]


@dataclass(frozen=True)
class Timing:
    rate: float
    """Steps a second, summed over the networks."""
    live_depth: float

    def row(self, name: str, *extra: str) -> tuple[str, ...]:
        return (name, f"{self.live_depth:.1f}", f"{1000 / self.rate:.3f}", *extra)


COLUMNS = ("live depth", "ms a step a network")


def race(contenders: Sequence[Contender], seconds: float, steps: int = 20) -> list[Timing]:
    """Median rates over short turns, taken in rotation so that a change in the machine's load touches all alike."""
    steps = steps if seconds else 1
    for contender in contenders:
        contender.train(steps)
    _wait_for_gpu()
    samples: list[list[Timing]] = [[] for _ in contenders]
    end = time.perf_counter() + seconds * len(contenders)
    while not samples[0] or time.perf_counter() < end:
        for contender, taken in zip(contenders, samples, strict=True):
            began = time.perf_counter()
            contender.train(steps)
            _wait_for_gpu()
            taken.append(
                Timing(steps * contender.networks / (time.perf_counter() - began), contender.live_depth())
            )
    return [
        Timing(statistics.median(t.rate for t in taken), statistics.mean(t.live_depth for t in taken))
        for taken in samples
    ]


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def contender(trainer: Trainer) -> Contender:
    assert isinstance(trainer.model, Method)
    backbone = trainer.model.backbone
    return Contender(
        len(trainer),
        lambda steps: trainer.advance(trainer.step + steps),
        lambda: 1 + backbone.used.sum(0).mean(),
    )


def cohort_size(device: str = "cpu") -> int:
    return Setup(Recipe("bpd"), PROBLEM, SIZES, Conditions(NEWEST, device=device)).cohort_trials


def cohort(name: str, networks: int, settings: Config, device: str = "cpu", **changes: Any) -> Trainer:
    """A trainer for `PROBLEM` with these changes."""
    problem = replace(PROBLEM, **changes)
    config, rows = default_config(name, settings), smooth_rows(problem.rows)
    setup = Setup(Recipe(name), problem, SIZES, Conditions(NEWEST, device=device))
    return make_trainer(setup, [Network(config, s, rows) for s in range(networks)])


def default_config(name: str, settings: Config, problem: Problem = PROBLEM) -> Config:
    return {
        **Recipe(name).defaults(problem.task, problem.max_depth, NEWEST),
        "depth": problem.max_depth,
        **settings,
    }


def smooth_rows(count: int = PROBLEM.rows, seed: int = 0) -> Rows:
    """A smooth function of eight inputs, with noise of 0.2."""
    generator = np.random.default_rng(seed)
    x = generator.standard_normal((count, *PROBLEM.input_shape), dtype=np.float32)
    y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.5 * x[:, 2] + 0.2 * generator.normal(size=count)
    return Rows(x, y.astype(np.float32))
