"""What a training step on a table costs, and what it achieves."""

import math
import statistics
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from benchmark.execution.hardware import describe_hardware
from benchmark.learners.runtime import one_thread, seeded
from benchmark.learners.trainer import Trainer
from benchmark.speed.plain_baselines import PLAIN_BASELINES
from benchmark.speed.plain_loop import PlainBetaProcess, PlainLoop, PlainNetwork
from benchmark.speed.timing import (
    ALL_LIVE,
    COLUMNS,
    PROBLEM,
    SIZES,
    Contender,
    Section,
    cohort,
    cohort_size,
    contender,
    default_config,
    race,
    smooth_rows,
)
from methods.compiled.library import library
from methods.registry import BUILT_IN

_CHECK_EVERY = 25  # steps
_PLAIN_CHECKS_A_SECOND = 10
_SEEDS = 3


def measure_steps(seconds: float) -> Iterator[Section]:
    with one_thread(), seeded(0, torch.device("cpu")):
        for section in (_against_the_plain_loop, _time_to_target, _every_method, _truncation, _more_rows):
            yield section(seconds)


def _plain_loop(name: str) -> PlainLoop:
    config = default_config(name, ALL_LIVE)
    network: PlainNetwork = PLAIN_BASELINES.get(name, PlainBetaProcess)(PROBLEM, config)
    return PlainLoop(network, config["learning_rate"], smooth_rows(), SIZES.batch_size)


def _plain(name: str) -> Contender:
    loop = _plain_loop(name)
    return Contender(1, loop.train, lambda: loop.network.live_depth)


def _against_the_plain_loop(seconds: float) -> Section:
    counts = (1, 15, cohort_size())
    timings = race([_plain("bpd"), *(contender(cohort("bpd", n, ALL_LIVE)) for n in counts)], seconds)
    names = ("plain loop", "one network", *(f"cohort of {n}" for n in counts[1:]))
    code = "compiled code" if library() else "PyTorch alone"
    return Section(
        f"bpd at width {SIZES.width}, batch {SIZES.batch_size}, with {code}, on one core of {describe_hardware('cpu')}",
        ("training", *COLUMNS, "times the plain loop"),
        [t.row(name, f"{t.rate / timings[0].rate:.1f}") for name, t in zip(names, timings, strict=True)],
    )


def _time_to_target(seconds: float) -> Section:
    """Cheaper steps could be worse steps. Times leave out validation, and ours are for the cohort's median network."""
    held_out, checks = smooth_rows(500, seed=1), max(1, round(_PLAIN_CHECKS_A_SECOND * seconds))

    def rmse(mean: np.ndarray) -> float:
        return math.sqrt(np.mean((mean - held_out.targets) ** 2))

    def curve(train: Callable[[int], None], score: Callable[[], float]) -> Iterator[tuple[float, int, float]]:
        spent = 0.0
        for check in range(1, checks + 1):
            began = time.perf_counter()
            train(_CHECK_EVERY)
            spent += time.perf_counter() - began
            yield score(), check * _CHECK_EVERY, spent

    def plain_best(seed: int) -> tuple[float, int, float]:
        with seeded(seed, torch.device("cpu")):
            loop = _plain_loop("bpd")
            return min(curve(loop.train, lambda: rmse(loop.predict(held_out.inputs, SIZES.validation_draws))))

    def ours(name: str, count: int) -> tuple[str, ...]:
        trainer = cohort("bpd", count, ALL_LIVE)

        def score() -> float:
            each = trainer.predict([held_out.inputs] * count, SIZES.validation_draws)
            return statistics.median(rmse(p["weights"] @ p["mean"]) for p in each)

        for error, steps, spent in curve(contender(trainer).train, score):
            if error <= target:
                ratio = plain_seconds * count / spent
                return name, f"{error:.3f}", str(steps), f"{spent / count:.3f}", f"{ratio:.1f}"
        return name, f"{error:.3f}", str(steps), "", "not reached"

    target, plain_steps, plain_seconds = sorted(map(plain_best, range(_SEEDS)))[_SEEDS // 2]
    rows = [
        ("plain loop", f"{target:.3f}", str(plain_steps), f"{plain_seconds:.3f}", "1.0"),
        ours("one network", 1),
        ours(f"cohort of {cohort_size()}", cohort_size()),
    ]
    return Section(
        f"Reaching the plain loop's best validation RMSE in {checks * _CHECK_EVERY} steps (median of {_SEEDS} seeds)",
        ("training", "RMSE", "steps", "seconds a network", "times the plain loop"),
        rows,
    )


def _every_method(seconds: float) -> Section:
    rows = []
    for name in BUILT_IN:
        ours, plain, products = race(
            [contender(cohort(name, cohort_size(), ALL_LIVE)), _plain(name), _block_products()], seconds / 2
        )
        share = (ours.live_depth - 1) * ours.rate / products.rate
        rows.append(
            ours.row(name, f"{1000 / plain.rate:.2f}", f"{ours.rate / plain.rate:.1f}", f"{share:.0%}")
        )
    return Section(
        f"Every method in a cohort of {cohort_size()} networks",
        ("method", *COLUMNS, "its plain loop's ms", "times that loop", "share of torch.mm's rate"),
        rows,
    )


def _block_products() -> Contender:
    """The three products of one block's step. Leaving out the stem's and the head's understates our share."""
    h, delta = torch.randn(2, SIZES.batch_size, SIZES.width)
    weight = torch.randn(SIZES.width, SIZES.width)
    pairs = [(a, b, a @ b) for a, b in ((h, weight), (delta, weight.T), (h.T, delta))]

    def multiply(steps: int) -> None:
        for _ in range(steps * cohort_size()):
            for a, b, out in pairs:
                torch.mm(a, b, out=out)

    return Contender(cohort_size(), multiply, lambda: 1)


def _truncation(seconds: float) -> Section:
    trainers = {level: cohort("bpd", cohort_size(), {}, max_depth=level) for level in (10, 100)}
    return _costs("bpd in a cohort, with its default prior", "truncation level", trainers, seconds, 20)


def _more_rows(seconds: float) -> Section:
    trainers = {rows: cohort("dropout", 15, {}, rows=rows) for rows in (10_000, 100_000)}
    epoch = max(trainers) // SIZES.batch_size  # a turn begins with a shuffle of all rows
    return _costs("dropout in a cohort of 15", "rows", trainers, seconds, epoch)


def _costs(title: str, label: str, trainers: dict[int, Trainer], seconds: float, steps: int) -> Section:
    timings = race(list(map(contender, trainers.values())), seconds, steps)
    rows = [
        t.row(f"{v:,}", f"{timings[0].rate / t.rate:.2f}") for v, t in zip(trainers, timings, strict=True)
    ]
    return Section(title, (label, *COLUMNS, "cost"), rows)
