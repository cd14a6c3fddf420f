"""Sets the paper's figures, drawn from a folder of results, beside its claims and our verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.claims import RESULTS, verdicts
from analysis.report.figures import Plot, styled
from analysis.report.page import Page, PageSection, write_page
from analysis.report.sections.scores import score_plot
from analysis.report.tables import ReportTable, Text
from analysis.results import StudyResults
from analysis.statistics.standings import standings_of
from analysis.studies import mc_dropout
from analysis.studies.report import FIGURES, scale_of
from benchmark.protocol import PROTOCOL
from benchmark.reports.merging import read_results, read_study
from benchmark.reports.view import View
from benchmark.store.folder import RunFolder
from benchmark.store.study_folder import StudyFolder
from methods.core.registry import ALL

_FOLDERS = {
    "2": {"figure-2": "synthetic"},
    "3": {"figure-3": "uci-standard", "figure-3-as-published": "uci-as-published"},
    "4": {"figure-4": "truncation"},
    "5": {"figure-5": "shift"},
    "6": {"figure-6": "width"},
    "7": {"figure-7": "continual"},
}
"""For each of the paper's figures, our files and the folder that each is drawn from."""
_TITLE = "The paper's figures and claims"
_SOURCES = {
    "the paper": "K C, Li and Gilany (2021), Joint Inference for Neural Network Depth and Dropout Regularization",
    "the poster": "Burt, Ísaksson, Shah and Sun, Dropout as a Variational Approximation to Bayesian Neural Networks",
}


def write_paper(results: Path, out: Path, origin: str) -> Path:
    """Write the page and its figures. One whose folder is missing gives way to the command that makes it."""
    judged = verdicts(results, PROTOCOL.number)
    with styled():
        sections = []
        for number, folders in _FOLDERS.items():
            plots = {name: _figure(results / folder) for name, folder in folders.items()}
            lacking = tuple(_how_to_make(folder) for name, folder in folders.items() if not plots[name])
            tables = {f"claims-{number}": _claims(judged, number)}
            sections.append(PageSection(f"Figure {number}", plots, tables, remarks=lacking))
        sections.append(_poster(results / "poster", _claims(judged, "poster")))
        sections.append(PageSection("Other claims", tables={"claims-other": _claims(judged, "")}))
        counts = ", ".join(f"{word} ({count})" for word, count in judged["verdict"].value_counts().items())
        tally = [f"The verdicts on {len(judged)} claims: {counts}. “It” is beta-process dropout, or bpd."]
        facts = [f"Drawn from {origin}"]
        return write_page(Page(_TITLE, facts, sections, _SOURCES, verdicts=tally), out)


def _how_to_make(folder: str) -> str:
    result = RESULTS[folder]
    return f"The results lack {folder}. Its command is: {result.command} --preset {result.preset}"


def _figure(path: Path) -> Plot | None:
    if (path / "run.json").exists():
        return _uci(RunFolder(path))
    if not (study := _study(path)):
        return None
    plot = FIGURES[study.name][1][study.name](study)
    return plot and replace(plot, caption=f"{plot.caption} {scale_of(study)}")


def _study(path: Path) -> StudyResults | None:
    """Read a finished study, less the methods and the data set that the paper's figures 4 to 6 do not have."""
    if not (path / "summary.csv").exists():
        return None
    study = read_study(StudyFolder(path))

    def read(table: str) -> pd.DataFrame:
        rows = study.read(table)
        if table == "methods":
            kept = rows[rows["method"].isin(ALL)]
        else:
            kept = rows[rows["dataset"] != "fashion-mnist"] if study.name == "shift" else rows
        return kept if len(kept) else rows

    return replace(study, read=read)


def _uci(folder: RunFolder) -> Plot | None:
    """Draw the paper's eight methods, ranked among themselves."""
    manifest = folder.manifest()
    results = read_results([folder], View(methods=[name for name in ALL if name in manifest.methods]))
    plot = score_plot(results, standings_of(results, "regression", None))
    scale = f"Preset {manifest.settings['preset']}, protocol {manifest.protocol}."
    return plot and Plot(plot.figure, "The UCI tables under our protocol", f"{plot.caption} {scale}")


def _poster(path: Path, claims: ReportTable) -> PageSection:
    if not (study := _study(path)):
        return PageSection("The poster", tables={"claims-poster": claims}, remarks=(_how_to_make("poster"),))
    section = PageSection("The poster", tables=mc_dropout.tables(study)).stating(scale_of(study))
    return replace(section, tables={**section.tables, "claims-poster": claims})


def _claims(judged: pd.DataFrame, figure: str) -> ReportTable:
    claims = judged[judged["figure"] == figure].replace("`", "", regex=True)  # they are the docs' Markdown
    rows: list[Sequence[str | Text]] = []
    for each in claims.to_dict("records"):
        remedy = (
            each["command"]
            and f"To settle it, move any old folder away and run: {each['command']} ({each['cost']})."
        )
        measured = Text(each["decisive"], note=f"{each['note']} {remedy}".strip())
        rows.append([f"{each['claim']}. {each['statement']}", Text(each["verdict"], "best"), measured])
    caption = "The measure that decides each claim, with its 95% interval. The CSV file has all the measures."
    return ReportTable("Claims and verdicts", caption, ["Claim", "Verdict", "Measured"], rows, claims, 3)
