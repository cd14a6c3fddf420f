"""What a training step costs, beside the processor's limit and the fastest peer."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmark.execution.workers import describe_hardware
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.speed import Section
from benchmark.speed.peer import race_with_jax
from benchmark.speed.timing import TABLE, advancing, default_network, peak, race, setup_of, training
from benchmark.training.learner import Network
from benchmark.training.lookup import resolve_methods
from benchmark.training.recipes import Recipe
from benchmark.training.runtime import one_thread
from benchmark.training.setup import Setup
from benchmark.training.warm_up import prepare_kernel
from methods.core.network import Backbone
from methods.core.problem import Problem

_IMAGES = Problem("classification", (3, 32, 32), 10, rows=1024, width=0, max_depth=0)
_IMAGE_DEPTH = 8
_ALL_LIVE = {"alpha": 50.0, "beta": 0.5}  # with this prior, bpd uses every layer
_PRESETS = ("quick", "standard", "paper")
_USERS_ROUTE = f"{Path(__file__).with_name('variational_dropout.py')}:VariationalDropout"


def operations(problem: Problem, depth: int) -> float:
    """Count those of the products in a forward and a backward pass of one row."""
    with FlopCounterMode(display=False) as counter:
        Backbone(problem, depth)(torch.zeros(1, *problem.input_shape)).sum().backward()
    return counter.get_total_flops()


def tables() -> list[tuple[Problem, Sizes]]:
    """Give a table and its sizes for each width and batch that some preset trains."""
    found: dict[tuple[int, int], tuple[Problem, Sizes]] = {}
    for preset in map(PROTOCOL.preset, _PRESETS):
        for rows in (TABLE.rows, preset.large_rows, preset.huge_rows):
            sizes = preset.sizes((rows, *TABLE.input_shape), rows)
            found.setdefault((sizes.width, sizes.batch_size), (replace(TABLE, rows=rows), sizes))
    return [found[key] for key in sorted(found)]


def measure_steps(seconds: float) -> Iterator[Section]:
    """Each method is timed for so many seconds in all, and so is each side of a race with the peer."""
    prepare_kernel(print)
    cases, hardware = tables(), describe_hardware("cpu")
    recipes, columns = resolve_methods(["all", _USERS_ROUTE]), []
    with one_thread():
        for case in cases:
            setups = [setup_of(recipe, *case) for recipe in recipes]
            rates = race([training(each, default_network(each)) for each in setups], seconds / len(cases))
            columns.append(list(map(_micro, rates)))
    title = f"Microseconds a step a network, by width/batch, at default settings, on one core of {hardware}"
    header = ("method", *(_name(sizes) for _, sizes in cases))
    yield Section(title, header, list(zip((recipe.name for recipe in recipes), *columns, strict=True)))
    yield _beside_limits([setup_of(Recipe("dropout"), *case) for case in cases], seconds / len(cases))


def _beside_limits(setups: list[Setup], seconds: float) -> Section:
    cases = [(setup, default_network(setup)) for setup in setups]
    with one_thread():
        limit, *rates = race([peak(), *(training(*case) for case in cases)], seconds)
    shares = (rate * _operations_a_step(*case) / limit for rate, case in zip(rates, cases, strict=True))
    rows = [(f"share of the core's peak, {limit / 1e9:.0f} GFLOP/s", *(f"{share:.0%}" for share in shares))]
    if find_spec("jax"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            timed = fresh.submit(race_with_jax, cases, 2 * seconds).result()
        rows.append(("our microseconds a step", *(_micro(ours) for ours, _ in timed)))
        rows.append(("JAX's", *(_micro(peer) for _, peer in timed)))
        rows.append(("times as fast as JAX", *(f"{ours / peer:.1f}" for ours, peer in timed)))
    title = f"dropout at its default depth of {cases[0][1].config['depth']}, by width/batch"
    return Section(title, ("measure", *(_name(setup.sizes) for setup in setups)), rows)


def _operations_a_step(setup: Setup, network: Network) -> float:
    return setup.sizes.batch_size * operations(setup.method_problem, network.config["depth"])


def measure_images(seconds: float) -> Iterator[Section]:
    rows, hardware = [], describe_hardware("cpu")
    with one_thread():
        for sizes in (PROTOCOL.preset(name).images for name in _PRESETS):
            setup = setup_of(Recipe("bpd"), _IMAGES, replace(sizes, max_depth=_IMAGE_DEPTH))
            learner = setup.learner([default_network(setup, **_ALL_LIVE)])
            limit, rate = race([peak(), advancing(learner, 2)], seconds)
            share = rate * sizes.batch_size * operations(setup.problem, _IMAGE_DEPTH) / limit
            rows.append((str(sizes.width), f"{rate * sizes.batch_size:,.0f}", f"{share:.0%}"))
    title = f"The bpd CNN at depth {_IMAGE_DEPTH} on 32x32 colour images, on one core of {hardware}"
    yield Section(title, ("channels", "images a second", "share of the core's peak"), rows)


def _name(sizes: Sizes) -> str:
    return f"{sizes.width}/{sizes.batch_size}"


def _micro(rate: float) -> str:
    return f"{1e6 / rate:.1f}"
