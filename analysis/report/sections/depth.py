"""The depth of the final models, by data set and against the prior's."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from analysis.report.figures import GREY, Plot, add_legend, blank_figure, looks, mean_and_range, panel_grid
from analysis.report.formatting import counted, shortened
from analysis.report.page import PageSection
from analysis.results import Results


def section(results: Results) -> PageSection:
    return PageSection("Depth", plots={"depth": depth_plot(results), "depth-prior": prior_plot(results)})


def depth_plot(results: Results) -> Plot | None:
    """A row of axes for the methods that infer depth, one for those that search it, one for active units."""
    inferring = results.ok["method"].isin([method.name for method in results.methods if method.infers_depth])
    candidates = (
        ("Depth inferred in training", "layers", "depth", results.ok[inferring].dropna(subset="depth")),
        ("Depth chosen by the search", "layers", "depth", results.ok[~inferring].dropna(subset="depth")),
        ("Active units", "active units", "active_units", results.ok.dropna(subset="active_units")),
    )
    rows = [(title, label, column, cells) for title, label, column, cells in candidates if len(cells)]
    if not rows:
        return None
    style = looks(results, (method for *_, cells in rows for method in cells["method"]))
    datasets = [info.name for info in results.started()]
    figure = blank_figure(0.45 + 1.35 * len(rows), width=2.2 + 0.8 * len(datasets))
    for place, (title, label, column, cells) in enumerate(rows, start=1):
        axes = figure.add_subplot(len(rows), 1, place)
        methods = [method for method in style if method in set(cells["method"])]
        offsets = (np.arange(len(methods)) - (len(methods) - 1) / 2) * min(0.2, 0.75 / len(methods))
        for method, offset in zip(methods, offsets, strict=True):
            spread = mean_and_range(cells[cells["method"] == method], "dataset", column).reindex(datasets)
            style[method].plot_range(axes, np.arange(len(datasets)) + offset, spread, linestyle="", mew=0.5)
        for stripe in range(1, len(datasets), 2):
            axes.axvspan(stripe - 0.5, stripe + 0.5, color="#f5f5f5", linewidth=0, zorder=0)
        axes.set_xticks(range(len(datasets)), [shortened(name, 13) for name in datasets])
        axes.tick_params(axis="x", length=0, labelrotation=45 if len(datasets) > 10 else 0)
        top = cells[column].max()
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=bool(top >= 1)))
        axes.set(xlim=(-0.5, len(datasets) - 0.5), ylim=(0, 1.1 * top or 1), ylabel=label)
        axes.set_title(title, y=1)
        axes.grid(axis="y")
    add_legend(figure, style.values())
    caption = "Mean over splits, with a line from the least to the most."
    return Plot(figure, "Size of the final models", caption, "Mean and range over splits.")


def prior_plot(results: Results) -> Plot | None:
    """A panel per method, and a mark for each pair of depths that any of its cells has."""
    cells = results.ok_cells.dropna(subset=["prior_depth", "depth"])
    style = looks(results, cells["method"])
    if not style:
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
    remark = "Larger: more cells; hollow: at the truncation level."
    caption = (
        "The final models of all data sets and splits. A mark's area grows with its number of cells. On the diagonal, "
        "the depth after training equals the prior's, which need not be where the network started. "
        "A hollow mark is capped: its depth is the truncation level. "
        "Where the search picks the prior, the prior has itself been chosen on validation rows."
    )
    return Plot(figure, "Prior and posterior depth", caption, remark)
