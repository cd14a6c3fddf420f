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


def test_only_noise_that_differs_by_row_is_a_mixture():
    x = torch.ones(2, 4)
    assert BPD(4, rows=9)(x, draws=3).keys() == {"mean", "std"}
    mixture = BPD(4, rows=9, per_input_noise=True)(x, draws=3)
    assert mixture["mean"].shape == mixture["std"].shape == (3, 2)
    assert mixture["shares"].shape == (3, 2, 5)


def test_wrong_shapes_and_settings_are_named():
    with pytest.raises(ValueError, match=r"\(rows, 4\), not \(2, 3\)"):
        BPD(4, rows=9)(torch.ones(2, 3))
    with pytest.raises(ValueError, match="one target for each of 2 rows"):
        BPD(4, rows=9).loss(torch.ones(2, 4), torch.ones(3))
    with pytest.raises(ValueError, match="alpha must be positive"):
        BPD(4, rows=9, alpha=0)
