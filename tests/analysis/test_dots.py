import pytest

from analysis.report.dots import Dot, Panel, dot_figure
from analysis.report.figures import Look, styled


@pytest.mark.parametrize("lines", [1, 2, 3])
def test_titles_and_labels_of_several_lines_stay_inside_the_figure(lines):
    text = "\n".join(["Ag"] * lines)
    panel = Panel(text, text, {"a": Dot(0.5), "b": Dot(0.7)}, direction=1)
    with styled():
        figure = dot_figure([[panel]], {name: Look(name, "black", "o") for name in "ab"})
        drawn = figure.get_tightbbox()
    assert 0 <= drawn.y0 < drawn.y1 <= figure.get_figheight()
