"""The depth of the final models, by data set and against the prior's."""

from dataclasses import replace

from matplotlib.ticker import MaxNLocator

from analysis.report.dots import dot_figure
from analysis.report.figures import GREY, Plot, looks, panel_grid
from analysis.report.formatting import counted
from analysis.report.page import PageSection
from analysis.report.sections.scores import RANGES, range_panels
from analysis.results import Results


def section(results: Results) -> PageSection:
    return PageSection("Depth", plots={"depth": depth_plot(results), "depth-prior": prior_plot(results)})


def depth_plot(results: Results) -> Plot | None:
    """Draw panels of the depth by data set, and one of the active units over all of them."""
    cells = results.ok.dropna(subset=["depth", "active_units"], how="all")
    panels = range_panels(cells, "depth", "layers", results.groups())
    everything = {"all data sets": [info.name for info in results.started()]}
    panels += [
        replace(one, overall=True) for one in range_panels(cells, "active_units", "active units", everything)
    ]
    if not panels:
        return None
    inferring = ", ".join(results.titles[method.name] for method in results.methods if method.infers_depth)
    caption = f"{RANGES} The search chose the depth" + (
        f", but for {inferring}, where training did." if inferring else "."
    )
    return Plot(dot_figure([panels], looks(results, cells["method"])), "Size of the final models", caption)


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
    figure, panels, _ = panel_grid(len(style), height=2.7)
    for axes, (method, look) in zip(panels, style.items(), strict=True):
        own, drawn = cells[cells["method"] == method], marks[marks["method"] == method]
        faces = ["none" if capped else look.colour for capped in drawn["capped"]]
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.6, linestyle="--", zorder=0.9)
        axes.scatter(
            "prior_depth", "depth", "area", data=drawn, facecolors=faces, edgecolors=look.colour, lw=0.6
        )
        same = (own["depth"] == own["prior_depth"]).sum()
        counts = f"{counted(len(own), 'cell')}: {same} at the prior's depth, {own['capped'].sum()} capped"
        axes.set_title(f"{look.label}\n{counts}", y=1)
        axes.set(xlim=limits, ylim=limits, xlabel="depth of the prior", ylabel="depth after training")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=True))
        axes.grid()
    caption = (
        "The final models of all data sets and splits. A mark's area grows with its number of cells. On the diagonal, "
        "the depth after training equals the prior's, which need not be where the network started. "
        "A hollow mark is capped: its depth is the truncation level. "
        "Where the search picks the prior, the prior has itself been chosen on validation rows."
    )
    return Plot(figure, "Prior and posterior depth", caption)
