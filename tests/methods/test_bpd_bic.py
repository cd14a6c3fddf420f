import math
from dataclasses import replace

import numpy as np
import pytest

from benchmark.data.dataset import Split
from benchmark.protocol import PROTOCOL
from benchmark.reading.user import from_memory
from benchmark.runs.cell import Cell
from benchmark.training.learner import Conditions, Network, Rows
from benchmark.training.recipes import Recipe
from methods.bpd import BetaProcessDropout
from methods.bpd_bic import PenalisedBetaProcess
from tests.support import build, config, problem, result_of, setup


def test_the_penalty_is_half_the_log_of_the_rows_for_each_expected_unit():
    task = replace(problem(rows=500, width=6, max_depth=2), truncation=3)
    model = build("bpd-bic", task, penalty=0.7)
    without = BetaProcessDropout.exact_penalty(model)
    units = 6 * np.cumprod([4 / 5, 4 / 5, 0.1 / 1.1]).sum()
    added = model.exact_penalty() - without
    assert added.item() == pytest.approx(0.7 * units * math.log(500 / (2 * math.pi)) / 2, rel=1e-5)


def depth_for(target, rows):
    task, generator = replace(problem(0, (4,), rows, 32, 12), truncation=32), np.random.default_rng(0)
    x = generator.normal(size=(rows, 4)).astype(np.float32)
    y = target(x) + 0.1 * generator.normal(size=rows)
    network = Network(config("bpd-bic", task, per_input_noise=0), 0, Rows(x, np.float32(y / y.std())))
    learner = setup("bpd-bic", task).learner([network])
    learner.advance(3000)
    return learner.structures()[0].depth


def winding(x):
    return np.sin(2 * x[:, 0] * x[:, 1]) + np.cos(2 * x[:, 2] + x[:, 3] ** 2)


@pytest.mark.parametrize("start", [PenalisedBetaProcess.start, (10.0, 0.5)])
def test_the_data_decide_the_depth_from_any_open_start(start, monkeypatch):
    monkeypatch.setattr(PenalisedBetaProcess, "start", start)
    real = depth_for(winding, 8000)
    assert depth_for(lambda x: 0, 1000) <= 1
    assert depth_for(lambda x: x.sum(1), 8000) < real
    assert depth_for(winding, 200) < real < 12


def searched_depth(target, noise, seed):
    """Give the final model's depth after a quick search on 1,500 rows."""
    generator = np.random.default_rng(seed)
    x = generator.uniform(-1, 1, (1600, 4))
    dataset = from_memory(
        x, target(*x.T) + noise * generator.normal(size=len(x)), PROTOCOL, task="regression"
    )
    dataset = replace(dataset, splits=(Split(*np.split(np.arange(len(x)), [1275, 1500])),))
    cell = Cell(dataset, 0, Recipe("bpd-bic"), PROTOCOL.preset("quick").small, Conditions(PROTOCOL, seed))
    return result_of(cell).score.metrics["depth"]


def linear(a, b, c, d):
    return a - 0.7 * b + 0.5 * c + 0.3 * d


def nested(a, b, c, d):
    return np.sin(3 * np.sin(2 * a + b) * np.cos(2 * c) + 2 * abs(d - a))


@pytest.mark.slow
def test_a_search_gives_noise_at_most_one_layer():
    assert max(searched_depth(lambda *x: 0, 1, seed) for seed in range(3)) <= 1


@pytest.mark.slow
def test_a_search_gives_a_nested_function_more_layers_than_a_linear_one():
    """One seed may tie them, or even reverse them, so their medians are compared."""
    of_linear = np.median([searched_depth(linear, 0.1, seed) for seed in range(5)])
    of_nested = np.median([searched_depth(nested, 0.05, seed) for seed in range(5)])
    assert of_linear < of_nested
