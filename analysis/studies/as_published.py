"""The paper's figure 3, for the set-up that the paper had."""

import pandas as pd

from analysis.report.figures import Plot
from analysis.report.sections.scores import score_plot
from analysis.results import DatasetInfo, MethodInfo, Results, StudyResults
from analysis.statistics.standings import standings_of


def scores(study: StudyResults) -> Plot | None:
    """Draw it as a run's report would, but by the paper's own LL. A split tests on a tenth of the rows."""
    cells = study.read("scores")
    methods = tuple(MethodInfo(name, name, study.colours.get(name)) for name in cells["method"].unique())
    splits = cells.groupby("dataset")["split"].nunique()
    datasets = tuple(DatasetInfo(str(name), "regression", 0, count, 0.1) for name, count in splits.items())
    results = Results(cells.assign(ll=cells["ll_gaussian"]), pd.DataFrame(), methods, datasets, {})
    plot = score_plot(results, standings_of(results, "regression", None))
    title, note = "The UCI tables as the paper ran them", "The LL is that of the moment-matched Gaussian."
    return plot and Plot(plot.figure, title, f"{plot.caption} {note}")
