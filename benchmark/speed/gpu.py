"""What a GPU is worth beside all the machine's cores, on the networks that a search really trains."""

import functools
import itertools
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from threading import Barrier

import torch

from benchmark.errors import InputError
from benchmark.execution.workers import available_cores, describe_hardware
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from benchmark.runs.plan import SIDE_BY_SIDE
from benchmark.speed import Section
from benchmark.speed.timing import TABLE, Work, advancing, race, random_rows, setup_of
from benchmark.training.learner import Network
from benchmark.training.recipes import Recipe, plain_values
from benchmark.training.replayed import LANES
from benchmark.training.runtime import clock, one_thread
from benchmark.training.setup import Setup
from methods.core.problem import Problem

_METHODS = ("bpd", "dropout", "plain")
_IMAGES = Problem("classification", (1, 28, 28), 10, rows=1024, width=0, max_depth=0)
_CONFIGURATIONS = 8
_STEPS = 300  # to a turn, which on a GPU includes recording the step
_IMAGE_STEPS = 100
_START_SECONDS = 300  # for which a core waits until the others are ready


def measure_gpu(seconds: float) -> Iterator[Section]:
    """Each section is given as soon as it is measured."""
    if not torch.cuda.is_available():
        raise InputError("torch finds no CUDA device here; leave out --gpu.")
    cores, hardware = available_cores(), describe_hardware("cuda")
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(cores, spawn) as pool:
        ready = manager.Barrier(cores, timeout=_START_SECONDS)
        for title, shape, sizes, cohorts in _cases():
            rows = []
            for name in _METHODS:
                setup = setup_of(Recipe(name), shape, sizes)
                on_cores = [pool.submit(_on_a_core, setup, seconds, ready) for _ in range(cores)]
                rates = [sum(each.result() for each in on_cores)]
                with one_thread():
                    works = [_on_the_gpu(setup, *cohort) for cohort in cohorts]
                    rates += race(works, seconds / len(cohorts), functools.partial(clock, "cuda"))
                    del works  # the next method needs their memory
                worth = cores * max(rates[1:]) / rates[0]
                rows.append((name, *(f"{1e6 / rate:,.1f}" for rate in rates), f"{worth:.0f}"))
            columns = (f"GPU, {networks} at once{', bf16' if bf16 else ''}" for networks, bf16 in cohorts)
            where = f"on {title}, at width {sizes.width} and batch {sizes.batch_size}, on {hardware}"
            header = ("method", f"all {cores} cores", *columns, "the GPU's best, in cores")
            yield Section(f"Microseconds a step a network {where}", header, rows)


def _cases() -> Iterator[tuple[str, Problem, Sizes, list[tuple[int, bool]]]]:
    """The data and the sizes to time, with each cohort's number of networks and whether it uses bfloat16."""
    standard, splits = PROTOCOL.preset("standard"), SIDE_BY_SIDE["cuda"]
    for sizes in (standard.small, standard.large):
        first_wave = splits * sizes.brackets[0].waves[0]
        yield "a table", TABLE, sizes, [(splits, False), (first_wave, False)]
    for width in (PROTOCOL.preset("quick").images.width, standard.images.width):
        sizes = replace(standard.images, width=width)
        yield "28x28 images", _IMAGES, sizes, [(1, False), (LANES, False), (LANES, True)]


def _networks(setup: Setup, count: int) -> list[Network]:
    """The same few random configurations over and over, the deepest first. One network has the median depth."""
    space, rows = setup.space(), random_rows(setup.problem)
    space.seed(0)
    sampled = sorted(map(plain_values, space.sample_configuration(_CONFIGURATIONS)), key=setup.recipe.cost)
    configs = itertools.islice(itertools.cycle(sampled), _CONFIGURATIONS // 2, _CONFIGURATIONS // 2 + count)
    deepest_first = sorted(configs, key=setup.recipe.cost, reverse=True)
    return [Network(config, seed, rows) for seed, config in enumerate(deepest_first)]


def _on_the_gpu(setup: Setup, networks: int, bf16: bool) -> Work:
    setup = replace(setup, conditions=replace(setup.conditions, device="cuda", bf16=bf16))
    steps = _IMAGE_STEPS if len(setup.problem.input_shape) > 1 else _STEPS
    return advancing(setup.learner(_networks(setup, networks)), steps)


def _on_a_core(setup: Setup, seconds: float, ready: Barrier) -> float:
    """Steps a second, while all other cores do the same."""
    with one_thread():
        steps = 1 if len(setup.problem.input_shape) > 1 else _STEPS
        work = advancing(setup.learner(_networks(setup, _CONFIGURATIONS)), steps)
        ready.wait()
        return race([work], seconds, time.perf_counter)[0]
