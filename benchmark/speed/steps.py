"""Times the ways of training against each other, in one process and on one core."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmark.execution.workers import describe_hardware
from benchmark.presets import PRESETS
from benchmark.recipes import Recipe
from benchmark.speed.plain_loop import PlainLoop
from benchmark.training.learner import Network, Rows
from benchmark.training.runtime import one_thread, seeded
from benchmark.training.setup import Setup
from methods.base import Method
from methods.problem import Config, Problem
from methods.registry import BUILT_IN

_SIZES = PRESETS["quick"].small
_PROBLEM = Problem("regression", (8,), 0, rows=1024, width=_SIZES.width, max_depth=6)
_ALL_LIVE = {"alpha": 50.0, "beta": 0.5}  # a prior that keeps every layer live, so that depths are equal
_STEPS = 20


@dataclass(frozen=True)
class Section:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass(frozen=True)
class _Contender:
    networks: int
    train: Callable[[int], None]
    live_depth: Callable[[], float]


@dataclass(frozen=True)
class _Timing:
    rate: float
    """Steps a second, summed over the networks."""
    live_depth: float

    def row(self, name: str, *extra: str) -> tuple[str, ...]:
        return (name, f"{self.live_depth:.1f}", f"{1000 / self.rate:.2f}", f"{self.rate:,.0f}", *extra)


def measure(seconds: float) -> Iterator[Section]:
    columns = ("live depth", "ms a step a network", "steps a second")
    cohort = Setup(Recipe("bpd"), _PROBLEM, _SIZES, "cpu").cohort_trials
    with one_thread(), seeded(0, torch.device("cpu")):
        loop = PlainLoop(_PROBLEM, _config("bpd", _ALL_LIVE), _rows(), _SIZES.batch_size)
        plain = _Contender(1, loop.train, lambda: loop.network.live_depth)
        timings = _race([plain, _ours("bpd", 1, _ALL_LIVE), _ours("bpd", cohort, _ALL_LIVE)], seconds)
        names = ("plain loop", "one network", f"cohort of {cohort}")
        yield Section(
            f"bpd at width {_SIZES.width}, batch {_SIZES.batch_size}, on one core of {describe_hardware('cpu')}",
            ("training", *columns, "times the plain loop"),
            [t.row(name, f"{t.rate / timings[0].rate:.1f}") for name, t in zip(names, timings, strict=True)],
        )

        levels = (10, 100)
        timings = _race([_ours("bpd", cohort, {}, max_depth=level) for level in levels], seconds)
        yield Section(
            "bpd in a cohort, with its default prior",
            ("truncation level", *columns, "cost"),
            [t.row(str(k), f"{timings[0].rate / t.rate:.2f}") for k, t in zip(levels, timings, strict=True)],
        )

        timings = _race([_ours(name, cohort, _ALL_LIVE) for name in BUILT_IN], seconds)
        yield Section(
            f"Every method in a cohort of {cohort} networks",
            ("method", *columns),
            [timing.row(name) for name, timing in zip(BUILT_IN, timings, strict=True)],
        )


def _race(contenders: Sequence[_Contender], seconds: float) -> list[_Timing]:
    """Median rates over short turns, taken in rotation so that a change in the machine's load touches all alike."""
    for contender in contenders:
        contender.train(_STEPS)
    samples: list[list[_Timing]] = [[] for _ in contenders]
    end = time.perf_counter() + seconds * len(contenders)
    while not samples[0] or time.perf_counter() < end:
        for contender, taken in zip(contenders, samples, strict=True):
            began = time.perf_counter()
            contender.train(_STEPS)
            taken.append(
                _Timing(_STEPS * contender.networks / (time.perf_counter() - began), contender.live_depth())
            )
    return [
        _Timing(statistics.median(t.rate for t in taken), statistics.mean(t.live_depth for t in taken))
        for taken in samples
    ]


def _ours(name: str, networks: int, settings: Config, max_depth: int = _PROBLEM.max_depth) -> _Contender:
    setup = Setup(Recipe(name), replace(_PROBLEM, max_depth=max_depth), _SIZES, "cpu")
    config, rows = _config(name, settings), _rows()
    trainer = setup.trainer([Network(config, seed, rows) for seed in range(networks)])
    assert isinstance(trainer.model, Method)
    backbone = trainer.model.backbone
    return _Contender(
        networks, lambda steps: trainer.advance(trainer.step + steps), lambda: 1 + backbone.used.sum(0).mean()
    )


def _config(name: str, settings: Config) -> Config:
    defaults = Recipe(name).space(_PROBLEM.task, _PROBLEM.max_depth).get_default_configuration()
    return {**defaults, "depth": _PROBLEM.max_depth, **settings}


def _rows() -> Rows:
    """A smooth function of eight inputs: about the size of the concrete data."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(_PROBLEM.rows, *_PROBLEM.input_shape))
    y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.5 * x[:, 2] + 0.2 * generator.normal(size=len(x))
    return Rows(x.astype(np.float32), y.astype(np.float32))
