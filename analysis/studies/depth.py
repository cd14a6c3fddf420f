"""What decides the depth, how far the KL is from BIC's penalty, and the paper's figures 4 and 6."""

from dataclasses import replace

import pandas as pd

from analysis.report.figures import GREY, Plot, add_legend, blank_figure, where
from analysis.results import StudyResults
from analysis.studies.panels import RANGE, draw_lines, line_grid, method_looks, named_looks, titled

_DEPTH = "truncation level K, or depth L"
_ERROR = {"error": "test error, %"}
_FIXED = "Every network has the same steps and its method's one set of settings. At a gap, one diverged."


def targets(study: StudyResults) -> Plot:
    networks = study.read("networks").groupby("method").filter(lambda rows: rows["target"].nunique() > 1)
    panels, looks = networks.groupby(["method", "start"]), named_looks(study, ["real", "linear", "noise"])
    shape = networks["method"].nunique(), networks["start"].nunique()
    figure = blank_figure(0.4 + 1.8 * shape[0])
    grid = figure.subplots(*shape, sharey=True, squeeze=False)
    for axes, ((method, start), rows) in zip(grid.flat, panels, strict=True):
        axes.axhline(rows["start"].iloc[0], color=GREY, linewidth=0.7, linestyle="--")
        draw_lines(axes, rows, "rows", "depth", looks, "target")
        axes.set(title=f"{method}, started at {start} layers", xlabel="training rows", ylabel="final depth")
        axes.label_outer()
    add_legend(figure, looks.values())
    caption = (
        f"A line for each kind of target. {RANGE} The dashed line is the start. Where the data decide, the panels "
        "of a row are alike, and the real target needs the most layers."
    )
    return Plot(figure, "What decides the depth", caption)


def penalty(study: StudyResults) -> Plot:
    rows = where(study.read("networks"), method="bpd", target="real").sort_values("start")
    rows = rows.assign(title=rows["start"].map("started at {} layers".format))
    rows = rows.rename(columns={"kl": "the KL", "bic": "BIC's penalty"})
    rows = rows.melt(["title", "rows"], ["the KL", "BIC's penalty"], "term")
    looks = named_looks(study, rows["term"])
    figure, _ = line_grid(rows, "rows", "training rows", {"value": "nats"}, looks, "term")
    caption = f"For bpd on the real target. {RANGE} By Theorem 1 the two lines meet as the rows grow."
    return Plot(figure, "The KL against BIC's penalty", caption)


def _points(study: StudyResults) -> pd.DataFrame:
    """A point at which any seed diverged has no error, since the mean of the others would flatter it."""
    points = titled(study.read("points"))
    seeds = points.groupby(["dataset", "method", "max_depth", "width"])["error"]
    error = 100 * points["error"].where(seeds.transform("count") == seeds.transform("size"))
    return points.assign(error=error, full_layers=points["active_share"] * points["max_depth"])


def truncation(study: StudyResults) -> Plot:
    figure, _ = line_grid(_points(study), "max_depth", _DEPTH, _ERROR, method_looks(study), height=2.4)
    return Plot(figure, "Error against depth", f"{RANGE} {_FIXED}")


def cost(study: StudyResults) -> Plot:
    measures = {"depth": "depth in use", "seconds": "training seconds"}
    figure, grid = line_grid(_points(study), "max_depth", _DEPTH, measures, method_looks(study))
    for axes in grid[1]:
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}")
    return Plot(figure, "Cost against depth", f"{RANGE} {_FIXED}")


def _units(study: StudyResults) -> str:
    return "units M" if study.name == "width-mlp" else "channels M"


def width(study: StudyResults) -> Plot:
    points, looks = _points(study), method_looks(study)
    figure, (row,) = line_grid(points, "width", _units(study), {"depth": "inferred depth"}, looks)
    grey = {name: replace(look, colour=GREY) for name, look in looks.items()}
    percent = 100 / points["max_depth"].max()  # of all units, that one layer holds
    for axes, (_, rows) in zip(row, points.groupby("title", sort=False), strict=True):
        draw_lines(axes, rows, "width", "full_layers", grey, linestyle="--", lw=0.9, mfc="white", zorder=2)
        axes.set_ylim(0, 1.1 * max(1, points["depth"].max()))
        share = axes.secondary_yaxis("right", (lambda y: y * percent, lambda y: y / percent), color=GREY)
    share.set_ylabel("active units, %")
    caption = (
        "Solid, on the left axis: the layers that expect an active unit. Dashed, on the right: the active units' "
        f"share of all within the truncation level. The lines meet where those layers are full. {RANGE}"
    )
    return Plot(figure, "Structure against width", caption)


def error_by_width(study: StudyResults) -> Plot:
    figure, _ = line_grid(_points(study), "width", _units(study), _ERROR, method_looks(study))
    return Plot(figure, "Error against width", f"{RANGE} {_FIXED}")
