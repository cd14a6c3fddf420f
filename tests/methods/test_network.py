import runpy

import pytest
import torch

from benchmark import BPD
from tests.support import ROOT


@pytest.mark.slow
def test_the_documented_loop_learns_the_curve():
    path = ROOT / "docs" / "examples" / "own_loop.py"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        names = runpy.run_path(str(path))
    assert len(path.read_text().splitlines()) <= 15
    assert path.read_text() in (ROOT / "docs" / "your-own-data.md").read_text()
    assert (names["draws"]["mean"].mean(0) - names["y"]).square().mean().sqrt() < 0.2
    assert 1 <= names["net"].depth <= 10


def test_a_state_dict_moves_between_modules():
    first, second, x = BPD(4, rows=9, classes=3).eval(), BPD(4, rows=9, classes=3).eval(), torch.ones(2, 4)
    second.load_state_dict(first.state_dict())
    results = []
    for module in (first, second):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            results.append(module(x, draws=5)["probs"])
    assert results[0].shape == (5, 2, 3)
    assert torch.equal(*results)


def test_a_stored_state_dict_keeps_its_meaning():
    network = BPD(4, rows=9, per_input_noise=True)
    head = torch.zeros(1, 51, 2)
    head[0, -1] = torch.tensor([0.5, 6.0])  # the biases of the mean and of the raw noise
    network.load_state_dict(network.state_dict() | {"_method.backbone.last.weight": head})
    prediction = network(torch.ones(2, 4), draws=3)
    assert prediction.keys() == {"mean", "std"}
    torch.testing.assert_close(prediction["mean"], torch.full((3, 2), 0.5))
    torch.testing.assert_close(prediction["std"], (3 * torch.full((3, 2), 2.0).tanh()).exp())


def test_wrong_shapes_and_settings_are_named():
    with pytest.raises(ValueError, match=r"\(rows, 4\), not \(2, 3\)"):
        BPD(4, rows=9)(torch.ones(2, 3))
    with pytest.raises(ValueError, match="one target for each of 2 rows"):
        BPD(4, rows=9).loss(torch.ones(2, 4), torch.ones(3))
    with pytest.raises(ValueError, match="alpha must be positive"):
        BPD(4, rows=9, alpha=0)
