"""What a training step costs, beside the processor's limit and the fastest peer."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmark.execution.workers import describe_hardware
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.speed.peer import race_with_jax
from benchmark.speed.timing import Section, Work, in_fresh_process, peak, race, training
from benchmark.training.runtime import one_thread
from methods.core.network import Backbone
from methods.core.problem import Design, Problem
from methods.core.registry import ALL

TABLE = Problem("regression", (8,), 0, rows=1024, width=50, max_depth=6, design=Design(components=1))
"""Its noise is one Gaussian, as the peer's is."""
_SIZES = Sizes(TABLE.width, TABLE.max_depth, (), (), batch_size=128)
_SHAPE = f"width {TABLE.width}, depth {TABLE.max_depth} and batch {_SIZES.batch_size}"
_STEPS = 200  # to a turn
_COHORT = 15
_IMAGES = Problem("classification", (3, 32, 32), 10, rows=1024, width=0, max_depth=8)
_PRESETS = ("quick", "standard", "paper")


def operations(problem: Problem, batch_size: int) -> int:
    """Of the products in one step: two for the stem, which passes no gradient on, and three for each other layer."""
    width, (inputs,) = problem.width, problem.input_shape
    hidden = 2 * inputs * width + 3 * (problem.max_depth - 1) * width**2
    return 2 * batch_size * (hidden + 3 * width * problem.outputs)


def _operations_an_image(problem: Problem) -> float:
    """Count those of the products in a forward and a backward pass of the CNN."""
    with FlopCounterMode(display=False) as counter:
        Backbone(problem, problem.max_depth)(torch.zeros(1, *problem.input_shape)).sum().backward()
    return counter.get_total_flops()


def measure_steps(seconds: float) -> Iterator[Section]:
    work, rows = operations(TABLE, _SIZES.batch_size), list[tuple[str, ...]]()
    with one_thread():
        for name in ALL:
            limit, one, many = race([peak(), _table(name), _table(name, _COHORT)], seconds / 3)
            rows.append((name, _micro(one), _micro(many), f"{limit / 1e9:.0f}", f"{many * work / limit:.0%}"))
    hardware = describe_hardware("cpu")
    title = f"Microseconds a step a network at {_SHAPE}, on one core of {hardware}"
    header = ("method", "alone", f"among {_COHORT}", "the core's peak, GFLOP/s", "share of it")
    yield Section(title, header, rows)
    if find_spec("jax"):
        timed = in_fresh_process(race_with_jax, TABLE, _SIZES, _STEPS, (1, _COHORT), seconds)
        rows = [(str(count), _micro(ours), _micro(peer), f"{ours / peer:.1f}") for count, ours, peer in timed]
        title = "The same for dropout, beside JAX with jit, vmap and scan"
        yield Section(title, ("networks", "ours", "JAX", "times as fast"), rows)


def measure_images(seconds: float) -> Iterator[Section]:
    rows, hardware = [], describe_hardware("cpu")
    with one_thread():
        for sizes in (PROTOCOL.preset(name).images for name in _PRESETS):
            images = replace(_IMAGES, width=sizes.width)
            limit, rate = race([peak(), training("bpd", images, sizes, 2)], seconds)
            share = rate * sizes.batch_size * _operations_an_image(images) / limit
            rows.append((str(sizes.width), f"{rate * sizes.batch_size:,.0f}", f"{share:.0%}"))
    title = f"The bpd CNN at depth {_IMAGES.max_depth} on 32x32 colour images, on one core of {hardware}"
    yield Section(title, ("channels", "images a second", "share of the core's peak"), rows)


def _table(name: str, networks: int = 1) -> Work:
    return training(name, TABLE, _SIZES, _STEPS, networks)


def _micro(rate: float) -> str:
    return f"{1e6 / rate:.1f}"
