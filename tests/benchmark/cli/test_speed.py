import numpy as np
import torch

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
