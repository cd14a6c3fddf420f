"""A study's page."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from analysis.figures.style import Plot, footer, styled
from analysis.formatting import GAP
from analysis.page import Page, Section, write_page
from analysis.studies import continual, mc_dropout, synthetic
from analysis.tables.table import Entry, Table

Read = Callable[[str], pd.DataFrame]
"""Gives the study's table of that name."""

REPORTS: dict[str, tuple[str, Callable[[Read], dict[str, Plot]]]] = {
    "synthetic": ("Depth that grows with data", synthetic.plots),
    "continual": ("Continual learning", continual.plots),
    "mc-dropout": ("MC dropout against standard dropout", mc_dropout.plots),
}


def write_study_report(study: str, read: Read, scale: str, settings: Mapping[str, str], out: Path) -> Path:
    """Every figure states the scale that it was run at."""
    title, draw = REPORTS[study]
    with styled():
        plots = draw(read)
        for plot in plots.values():
            characters = int(21 * plot.figure.get_figwidth())
            footer(plot.figure, textwrap.fill(f"{scale} Preset: {settings['preset']}.", characters))
        sections = [
            Section("Summary", tables={"summary": _shown(read("summary"))}),
            Section("Figures", plots),
        ]
        facts = (f"depthbench study {study}", f"preset {settings['preset']}")
        return write_page(Page(title, facts, sections, settings, [scale]), out)


def _shown(summary: pd.DataFrame) -> Table:
    def entry(value: object) -> Entry:
        return Entry(GAP if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value))

    rows = [list(map(entry, row)) for row in summary.itertuples(index=False)]
    header = [name.replace("_", " ") for name in summary.columns]
    text_columns = sum(not pd.api.types.is_numeric_dtype(kind) for kind in summary.dtypes)
    return Table(
        "Summary", "Means over any seeds. Shares are fractions.", header, rows, summary, text_columns
    )
