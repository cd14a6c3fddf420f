"""What training and prediction on images cost."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from benchmark.datasets.image_sets import CLASSES, IMAGE_SETS
from benchmark.datasets.schema import Schema
from benchmark.datasets.splittings import Official, split_dataset
from benchmark.execution.hardware import describe_hardware
from benchmark.learners.learner import Network, Rows
from benchmark.learners.networks import make_trainer
from benchmark.learners.recipes import Recipe
from benchmark.learners.runtime import one_thread, seeded
from benchmark.learners.setup import Conditions, Setup
from benchmark.protocols import NEWEST
from benchmark.runs.plan import Plan
from benchmark.speed.plain_loop import PlainBetaProcess, PlainLoop
from benchmark.speed.timing import ALL_LIVE, PROBLEM, Contender, Section, contender, default_config, race
from benchmark.speed.whole_run import in_fresh_process, measure_plan
from benchmark.tuners.tuner import resolve_tuner
from methods.problem import Config, Problem

_PRESET = "standard"
_WIDTHS = (16, 32, 64)
BATCH_IMAGES = NEWEST.preset(_PRESET).images.batch_size


def measure_images(seconds: float) -> Iterator[Section]:
    with one_thread(), seeded(0, torch.device("cpu")):
        yield Section(
            f"The bpd CNN on 28x28 images, on one core of {describe_hardware('cpu')}",
            (
                "channels",
                "live depth",
                "its plain loop's",
                "images a second",
                "its plain loop's",
                "times that loop",
            ),
            [_rates(width, seconds) for width in _WIDTHS],
        )
    yield Section(
        f"One short cell of bpd at the {_PRESET} width, on as many random images as cifar10 has",
        ("measure", "value"),
        [("peak GB of worker and driver together", f"{in_fresh_process(_peak_on_cifar10) / 1e9:.2f}")],
    )


def _random_images(count: int, shape: tuple[int, ...]) -> Rows:
    generator = np.random.default_rng(0)
    return Rows(
        generator.integers(256, size=(count, *shape), dtype=np.uint8), generator.integers(CLASSES, size=count)
    )


def cnn(width: int, device: str = "cpu", bf16: bool = False) -> Contender:
    """bpd on images of MNIST's shape, with all its layers live."""
    problem, config, rows = _digits(width)
    setup = Setup(Recipe("bpd"), problem, NEWEST.preset(_PRESET).images, Conditions(NEWEST, 0, device, bf16))
    return contender(make_trainer(setup, [Network(config, 0, rows)]))


def plain_cnn(width: int, device: str = "cpu") -> Contender:
    problem, config, rows = _digits(width)
    network, scaled = PlainBetaProcess(problem, config), Rows(rows.inputs / np.float32(255), rows.targets)
    loop = PlainLoop(network, config["learning_rate"], scaled, BATCH_IMAGES, device)
    return Contender(1, loop.train, lambda: network.live_depth)


def _digits(width: int) -> tuple[Problem, Config, Rows]:
    shape = IMAGE_SETS["mnist"].shape
    problem = Problem("classification", shape, CLASSES, PROBLEM.rows, width, PROBLEM.max_depth)
    return problem, default_config("bpd", ALL_LIVE, problem), _random_images(PROBLEM.rows, shape)


def _rates(width: int, seconds: float) -> tuple[str, ...]:
    ours, plain = race([cnn(width), plain_cnn(width)], seconds, 1)
    rates = (f"{each.rate * BATCH_IMAGES:,.0f}" for each in (ours, plain))
    return (
        str(width),
        f"{ours.live_depth:.1f}",
        f"{plain.live_depth:.1f}",
        *rates,
        f"{ours.rate / plain.rate:.1f}",
    )


def _peak_on_cifar10() -> int:
    source, preset = IMAGE_SETS["cifar10"], NEWEST.preset(_PRESET)
    rows = _random_images(source.train_images + source.test_images, source.shape)
    schema, splitting = Schema(image_shape=source.shape), Official(source.train_images)
    images = split_dataset("images", schema, rows.inputs, rows.targets, source.classes, splitting, 1, NEWEST)
    short = replace(preset, images=replace(preset.images, budgets=(20,), validation_draws=1, draws=2))
    plan = Plan(
        (Recipe("bpd"),),
        (replace(images, augmentation=source.augmentation),),
        short,
        1,
        Conditions(NEWEST),
        resolve_tuner("default"),
    )
    return measure_plan(plan, 1).peak_bytes
