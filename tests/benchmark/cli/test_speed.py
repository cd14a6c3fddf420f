import numpy as np
import torch

from benchmark.speed import driver
from benchmark.speed.plain_loop import PlainLoop
from tests.support import batch, config, easy_rows, problem


def test_the_command_compares_at_equal_live_depth(cli):
    result = cli("speed", "--seconds", 0)
    rows = [
        line.split() for line in result.out.splitlines() if line.startswith(("plain", "one net", "cohort"))
    ]
    assert result.status == 0
    assert [row[-4] for row in rows] == ["6.0"] * 3


def test_the_plain_loop_really_trains():
    rows = easy_rows()
    x, y = (part[0] for part in batch(rows))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        loop = PlainLoop(problem(), config("bpd", alpha=9.0), rows, 50)
        losses = [loop.network.loss(x, y).item()]
        loop.train(100)
        losses.append(loop.network.loss(x, y).item())
    assert np.diff(losses) < -0.5


def test_the_drivers_cost_is_measured_on_a_plan_that_it_finishes(monkeypatch):
    monkeypatch.setattr(driver, "_DATASETS", 1)
    monkeypatch.setattr(driver, "_IN_FLIGHT", 1)
    monkeypatch.setattr(driver, "_SPLITS", 1)
    cells, seconds = driver._last_blocks_of_a_large_plan()
    assert cells == 8
    assert seconds > 0
