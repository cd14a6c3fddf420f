"""A study's page."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.report.figures import Plot, styled
from analysis.report.formatting import GAP
from analysis.report.page import Page, PageSection, write_page
from analysis.report.tables import ReportTable
from analysis.results import StudyResults
from analysis.studies import as_published, continual, depth, mc_dropout, shift, synthetic

Draw = Callable[[StudyResults], Plot | None]
_WIDTH = {"width": depth.width, "error": depth.error_by_width}
_DROPOUT = {
    "corruption": mc_dropout.corruption,
    "learning-curves": mc_dropout.curves,
    "passes": mc_dropout.passes,
}
_SHIFT: dict[str, Draw] = {"shift": shift.calibration, "error": shift.error, "reliability": shift.reliability}
_TUNED = {"digits": mc_dropout.digits, "training-rate": mc_dropout.training_rate}
_GAPS = {"gap-by-step": mc_dropout.gap_by_step, "gap-by-corruption": mc_dropout.gap_by_corruption}

FIGURES: dict[str, tuple[str, Mapping[str, Draw]]] = {
    "synthetic": ("Depth that grows with data", {"synthetic": synthetic.growth}),
    "depth": ("What decides the depth", {"depth": depth.targets, "penalty": depth.penalty}),
    "as-published": ("The UCI comparison as the paper made it", {"as-published": as_published.scores}),
    "truncation": ("Truncation level and depth", {"truncation": depth.truncation, "cost": depth.cost}),
    "shift": ("Rotation and corruption", _SHIFT),
    "ood": ("Out-of-distribution detection", {"detection": shift.detection}),
    "width": ("Width", _WIDTH),
    "width-mlp": ("Width of an MLP", _WIDTH),
    "continual": ("Continual learning", {"continual": continual.tasks}),
    "mc-dropout": ("MC dropout against standard dropout", {**_DROPOUT, **_TUNED}),
    "poster": ("MC dropout as the poster's code ran it", {**_DROPOUT, **_GAPS}),
}
"""Each study's title, and its figures by file name. One that the paper has bears the study's own name."""
_TABLES = {"shift": shift.tables, "mc-dropout": mc_dropout.tables, "poster": mc_dropout.tables}


def write_study_report(study: StudyResults, out: Path) -> Path:
    with styled():
        section = study_section(study)
        parts = [PageSection("Figures", section.plots), replace(section, heading="Tables", plots={})]
        facts = (f"depthbench study {study.name}", f"preset {study.settings['preset']}")
        return write_page(Page(section.heading, facts, parts, study.settings, [study.scale]), out)


def study_section(study: StudyResults) -> PageSection:
    """Every figure and table states the scale that it was run at. Call it inside ``styled``."""
    title, figures = FIGURES[study.name]
    plots = {name: draw(study) for name, draw in figures.items()}
    further = _TABLES[study.name](study) if study.name in _TABLES else {}
    tables = {"summary": _shown(study.read("summary"))}
    return PageSection(title, plots, tables, further).stating(scale_of(study))


def scale_of(study: StudyResults) -> str:
    return f"{study.scale} Preset {study.settings['preset']}, protocol {study.settings['protocol']}."


def _shown(summary: pd.DataFrame) -> ReportTable:
    def entry(value: object) -> str:
        return GAP if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    rows = [list(map(entry, row)) for row in summary.itertuples(index=False)]
    header = [name.replace("_", " ") for name in summary.columns]
    text_columns = sum(not pd.api.types.is_numeric_dtype(kind) for kind in summary.dtypes)
    caption = "Means over any seeds. Shares are fractions."
    return ReportTable("Summary", caption, header, rows, summary, text_columns)
