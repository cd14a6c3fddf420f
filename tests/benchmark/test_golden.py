import json

import pytest

from tests import golden

TOLERANCE = {"rel": 1e-5, "abs": 1e-7}  # for another processor's rounding


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.slow] * (c == "images")) for c in golden.CASES]
)
def test_protocol_2_gives_its_golden_scores(case, tmp_path):
    expected = json.loads((golden.FOLDER / "2" / f"{case}.json").read_text())
    found = golden.scores(case, tmp_path)
    assert found.keys() == expected.keys()
    for cell, row in expected.items():
        near = {k: pytest.approx(v, **TOLERANCE) if isinstance(v, float) else v for k, v in row.items()}
        assert found[cell] == near, cell
