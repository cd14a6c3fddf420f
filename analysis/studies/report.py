"""A study's page."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.report.figures import Plot, styled
from analysis.report.formatting import GAP
from analysis.report.page import Page, PageSection, write_page
from analysis.report.tables import ReportTable
from analysis.results import ReadTable, StudyResults
from analysis.studies import continual, depth, mc_dropout, shift, synthetic

_PLOTS: dict[str, tuple[str, Callable[[ReadTable], dict[str, Plot]]]] = {
    "synthetic": ("Depth that grows with data", synthetic.plots),
    "as-published": ("The UCI comparison as the paper made it", lambda read: {}),
    "depth": ("What decides the depth", depth.plots),
    "truncation": ("Truncation level and depth", depth.truncation_plots),
    "shift": ("Rotation and corruption", shift.plots),
    "ood": ("Out-of-distribution detection", shift.detection_plots),
    "width": ("Width", depth.width_plots),
    "width-mlp": ("Width of an MLP", functools.partial(depth.width_plots, units="units")),
    "continual": ("Continual learning", continual.plots),
    "mc-dropout": ("MC dropout against standard dropout", mc_dropout.plots),
    "poster": ("MC dropout as the poster's code ran it", mc_dropout.poster_plots),
}


def write_study_report(study: StudyResults, out: Path) -> Path:
    with styled():
        section = study_section(study)
        parts = [PageSection("Figures", section.plots), replace(section, heading="Tables", plots={})]
        facts = (f"depthbench study {study.name}", f"preset {study.settings['preset']}")
        return write_page(Page(section.heading, facts, parts, study.settings, [study.scale]), out)


def study_section(study: StudyResults) -> PageSection:
    """Every figure and table states the scale that it was run at. Call it inside ``styled``."""
    title, draw = _PLOTS[study.name]
    plots, scale = draw(study.read), f"{study.scale} Preset: {study.settings['preset']}."
    further = shift.tables(study.read) if study.name == "shift" else {}
    return PageSection(title, plots, {"summary": _shown(study.read("summary"))}, further).stating(scale)


def _shown(summary: pd.DataFrame) -> ReportTable:
    def entry(value: object) -> str:
        return GAP if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    rows = [list(map(entry, row)) for row in summary.itertuples(index=False)]
    header = [name.replace("_", " ") for name in summary.columns]
    text_columns = sum(not pd.api.types.is_numeric_dtype(kind) for kind in summary.dtypes)
    caption = "Means over any seeds. Shares are fractions."
    return ReportTable("Summary", caption, header, rows, summary, text_columns)
