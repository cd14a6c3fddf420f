import math
from dataclasses import replace

import numpy as np
import pytest

from benchmark.training.learner import Network, Rows
from methods.bpd import BetaProcessDropout
from methods.bpd_bic import PenalisedBetaProcess
from tests.support import build, config, problem, setup


def test_the_penalty_is_half_the_log_of_the_rows_for_each_expected_unit():
    task = replace(problem(rows=500, width=6, max_depth=2), truncation=3)
    model = build("bpd-bic", task, penalty=0.7)
    without = BetaProcessDropout.exact_penalty(model)
    units = 6 * np.cumprod([10 / 10.5, 10 / 10.5, 1.1 / 3.1]).sum()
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


@pytest.mark.parametrize("start", [(10.0, 0.5), (5.0, 1.0)])
def test_the_data_decide_the_depth_from_any_open_start(start, monkeypatch):
    monkeypatch.setattr(PenalisedBetaProcess, "start", start)
    real = depth_for(winding, 8000)
    assert depth_for(lambda x: 0, 1000) <= 1
    assert depth_for(lambda x: x.sum(1), 8000) < real
    assert depth_for(winding, 200) < real < 12
