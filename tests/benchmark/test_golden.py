import json

import pytest

from tests import golden


@pytest.mark.parametrize("case", golden.CASES)
def test_protocol_2_gives_its_golden_scores(case, tmp_path):
    """The tolerance is for another processor's rounding. On the one that wrote them, they are equal to the bit."""
    expected = json.loads((golden.FOLDER / "2" / f"{case}.json").read_text())
    found = golden.scores(case, tmp_path)
    assert found.keys() == expected.keys()
    for cell, row in expected.items():
        assert found[cell] == pytest.approx(row, rel=2e-4, abs=2e-5), cell
