import json

import pytest
import torch

from tests import golden


def tolerance(case):
    """For another processor's rounding. Other convolution kernels end a few percent apart within 30 steps of Adam."""
    if case == "images" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        return {"rel": 0.05, "abs": 0.05}
    return {"rel": 1e-5, "abs": 1e-7}


@pytest.mark.parametrize("case", golden.CASES)
def test_protocol_2_gives_its_golden_scores(case, tmp_path):
    expected = json.loads((golden.FOLDER / "2" / f"{case}.json").read_text())
    found = golden.scores(case, tmp_path)
    assert found.keys() == expected.keys()
    for cell, row in expected.items():
        near = {k: pytest.approx(v, **tolerance(case)) if isinstance(v, float) else v for k, v in row.items()}
        assert found[cell] == near, cell
