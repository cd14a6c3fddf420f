import json

import pytest

from tests import golden

TOLERANCE = {"rel": 1e-5, "abs": 1e-7}  # for another processor's rounding


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.slow] * (c == "images")) for c in golden.CASES]
)
def test_the_protocol_gives_its_golden_scores(case, tmp_path):
    """Later versions may add methods and columns."""
    expected = json.loads((golden.FOLDER / f"{case}.json").read_text())
    found = golden.scores(case, tmp_path)
    for cell, row in expected.items():
        near = {k: pytest.approx(v, **TOLERANCE) if isinstance(v, float) else v for k, v in row.items()}
        assert {k: v for k, v in found[cell].items() if k in row or k.startswith("config.")} == near, cell
