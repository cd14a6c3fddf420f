"""How well each method's doubt picks out images of another data set."""

from __future__ import annotations

import math
from collections.abc import Callable

import pandas as pd

from analysis.report.figures.dots import Dot, Panel, dot_figure
from analysis.report.figures.style import Plot
from analysis.studies.lines import method_looks

_DOUBTS = {"auroc_entropy": "entropy", "auroc_mutual_information": "mutual information"}


def plots(read: Callable[[str], pd.DataFrame]) -> dict[str, Plot]:
    blocks = [
        [
            Panel(
                f"{dataset}\nagainst {against}",
                f"AUROC ↑\n{name}",
                {method: Dot(value, math.nan, math.nan) for method, value in values.dropna().items()},
                direction=1,
                gaps=dict.fromkeys(values.index, "no spread"),
            )
            for (dataset, against), rows in read("detection").groupby(["dataset", "against"], sort=False)
            for values in [rows.set_index("method")[column]]
        ]
        for column, name in _DOUBTS.items()
    ]
    caption = (
        "The AUROC is the chance that an image of the other data set gets more doubt than one of the model's own: "
        "0.5 is guessing, and 1 is perfect. Entropy is all of a prediction's doubt, and mutual information is the "
        "part that comes from its draws' disagreeing."
    )
    return {"detection": Plot(dot_figure(blocks, method_looks(read("methods"))), "Detection", caption)}
