"""The depth of the final models, by data set and against the prior's."""

from dataclasses import replace

from matplotlib.ticker import MaxNLocator

from analysis.metrics import METRICS
from analysis.report.figures import GREY, Plot, looks, panel_grid
from analysis.report.formatting import counted
from analysis.report.page import PageSection
from analysis.report.sections.scores import score_table
from analysis.results import Results


def section(results: Results) -> PageSection:
    inferring = ", ".join(results.titles[method.name] for method in results.methods if method.infers_depth)
    table = score_table(results, METRICS["depth"])
    table = replace(table, caption=f"{table.caption} Training inferred it for: {inferring or 'no method'}.")
    return PageSection("Depth", {"depth-prior": prior_plot(results)}, {"scores-depth": table})


def prior_plot(results: Results) -> Plot | None:
    """A panel per method, and a mark for each pair of depths that any of its cells has, if they are several."""
    cells = results.ok_cells.dropna(subset=["prior_depth", "depth"])
    style = looks(results, cells["method"])
    if len(cells) <= len(style):
        return None
    cells = cells.assign(capped=cells["capped"] == 1)
    marks = cells.groupby(["method", "prior_depth", "depth", "capped"]).size().reset_index(name="cells")
    marks["area"] = (marks["cells"] * min(9, 150 / marks["cells"].max())).clip(lower=4)
    top = max(cells["prior_depth"].max(), cells["depth"].max(), 1)
    limits = (-0.06 * top, 1.08 * top)
    figure, panels = panel_grid(len(style), height=2.7)
    for axes, (method, look) in zip(panels, style.items(), strict=True):
        own, drawn = cells[cells["method"] == method], marks[marks["method"] == method]
        faces = ["none" if capped else look.colour for capped in drawn["capped"]]
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--", zorder=0.9)
        axes.scatter(drawn["prior_depth"], drawn["depth"], drawn["area"], fc=faces, ec=look.colour, lw=0.6)
        same = (own["depth"] == own["prior_depth"]).sum()
        counts = f"{counted(len(own), 'cell')}: {same} at the prior's depth, {own['capped'].sum()} capped"
        axes.set_title(f"{look.label}\n{counts}", y=1)
        axes.set(xlim=limits, ylim=limits, xlabel="depth of the prior", ylabel="depth after training")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
    caption = (
        "The final models of all data sets and splits. A mark's area grows with its number of cells. On the diagonal, "
        "the depth after training equals the prior's, which need not be where the network started. "
        "A hollow mark is capped: its depth is the truncation level. "
        "Where the search picks the prior, the prior has itself been chosen on validation rows."
    )
    return Plot(figure, "Prior and posterior depth", caption)
