"""The marginal effect of each setting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from analysis.report.figures.style import GREY, Plot, add_legend, looks, panel_grid, shortened, stamp
from analysis.results import Results
from analysis.statistics.effects import Lesson

_MOST_PANELS = 20


def effect_plot(results: Results, lessons: Sequence[Lesson]) -> Plot | None:
    """A panel for each setting, the commonest first, with a line for each method that has it."""
    having: dict[tuple[str, bool], list[Lesson]] = {}
    for one in lessons:
        for name, effect in one.effects.items():
            having.setdefault((name, effect.index.dtype.kind == "f"), []).append(one)
    if not having:
        return None
    style = {
        name: replace(look, label=shortened(results.families[name], 34))
        for name, look in looks(results).items()
    }
    shown = sorted(having.items(), key=lambda each: -len(each[1]))[:_MOST_PANELS]
    reach = 0.03 + max((effect - 0.5).abs().max() for one in lessons for effect in one.effects.values())
    figure, panels, columns = panel_grid(len(shown), height=1.3)
    for place, (axes, ((name, numeric), some)) in enumerate(zip(panels, shown, strict=True)):
        axes.axhline(0.5, color=GREY, linewidth=0.6, linestyle="--")
        for one in some:
            look, effect = style[one.method.name], one.effects[name]
            axes.plot(
                effect.index, effect.to_numpy(), color=look.colour, marker=look.marker, ms=2, lw=0.8 * numeric
            )
        if numeric and all(name in one.method.ranges and one.method.ranges[name].log for one in some):
            axes.set_xscale("log")
            low, high = axes.get_xlim()
            axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 3), numticks=6))
            axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set(
            xlabel=shortened(name, 24),
            ylim=(0.5 - reach, 0.5 + reach),
            ylabel="standing ↑" * (place % columns == 0),
        )
    add_legend(figure, [style[one.method.name] for one in lessons])
    stamp(figure, results, "At the lowest budget.")
    caption = (
        "Where a trial with this value is expected to stand in its search, from 0 for the worst to 1 for the best, on "
        "average over the other settings and the data sets. It is the partial dependence of the forest behind the "
        "importances. What is best in a short trial need not be best in a long one."
    )
    return Plot(figure, "Marginal effect of each setting", caption)
