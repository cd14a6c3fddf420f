"""Assembles the report: one self-contained page, and each figure and table as files of its own."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from analysis.figures.comparison import comparison_plot, difference_plot
from analysis.figures.depth import depth_plot
from analysis.figures.reliability import reliability_of, reliability_plot
from analysis.figures.search import search_plot
from analysis.figures.style import Plot, render, styled
from analysis.files import write_atomically
from analysis.findings import cautions, findings
from analysis.measures import MAIN, MEASURES, RANKED
from analysis.results import Results, Task
from analysis.searches import Edge, crowded_edges
from analysis.standings import Standings, standings_of
from analysis.tables.audit import dataset_table, edge_table, failure_table, fairness_table, progress_table
from analysis.tables.comparisons import across_table, mean_rank_table, rank_table, within_table
from analysis.tables.published import PUBLISHED_MEASURES, published_table, source_table
from analysis.tables.scores import score_table
from analysis.tables.table import Table

FIGURE_SUFFIXES = ("png", "pdf")
TABLE_SUFFIXES = ("csv", "tex", "md")


@dataclass(frozen=True)
class Section:
    """Figures and tables by file name. None stands for one that these results do not call for.

    Every name that a report can write is always listed, which is how stale files are known from a user's.
    ``folded`` tables are shown on request.
    """

    heading: str
    plots: Mapping[str, Plot | None] = field(default_factory=dict)
    tables: Mapping[str, Table | None] = field(default_factory=dict)
    folded: Mapping[str, Table | None] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()

    @property
    def shown(self) -> bool:
        """Whether there is anything under the heading."""
        return any([*self.plots.values(), *self.tables.values(), *self.folded.values(), *self.remarks])


def write_report(results: Results, out: Path, reference: str | None = None) -> Path:
    """Write ``report.html``, ``figures/`` and ``tables/`` under ``out``, and return the page's path.

    Paired differences are taken from ``reference``: by default the first method that has scores. Everything
    is built before anything is written, so an error leaves an earlier report as it was.
    """
    if reference is not None and reference not in results.scored_methods:
        choices = ", ".join(results.scored_methods) or "none has scores yet"
        raise ValueError(
            f"the reference {reference!r} has no scores; choose among the methods that do: {choices}"
        )
    standings = {task: standings_of(results, task, reference) for task in MAIN}
    edges = crowded_edges(results)
    with styled():
        sections = _sections(results, standings, edges)
        images = {name: render(plot.figure) for one in sections for name, plot in one.plots.items() if plot}

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.j2").render(
        results=results,
        findings=[line for one in standings.values() if one for line in findings(results, one)],
        cautions=cautions(results, edges),
        sections=[section for section in sections if section.shown],
        images={name: base64.b64encode(formats["png"]).decode() for name, formats in images.items()},
    )
    files = {**_files(sections, images), "report.html": _encoded(page)}
    for name, content in files.items():
        if content is None:
            (out / name).unlink(missing_ok=True)
        else:
            write_atomically(out / name, content)
    return out / "report.html"


def _sections(
    results: Results, standings: Mapping[Task, Standings | None], edges: list[Edge]
) -> list[Section]:
    main = {name for names in MAIN.values() for name in names}
    scores = {name: score_table(results, measure) for name, measure in MEASURES.items()}
    reference = regression.reference if (regression := standings["regression"]) else None
    published = {
        f"published-{name}": published_table(results, MEASURES[name], reference)
        for name in PUBLISHED_MEASURES
    }
    tasks = standings.items()
    return [
        Section(
            "Scores",
            plots={f"scores-{task}": comparison_plot(results, one) if one else None for task, one in tasks},
            tables={f"scores-{name}": table for name, table in scores.items() if name in main},
            folded={f"scores-{name}": table for name, table in scores.items() if name not in main},
        ),
        Section(
            "Ranks",
            tables={f"ranks-{task}": mean_rank_table(results, one) if one else None for task, one in tasks},
            folded={
                f"ranks-{task}-{name}": rank_table(results, one, MEASURES[name]) if one else None
                for task, one in tasks
                for name in RANKED[task]
            },
        ),
        Section(
            "Paired differences",
            plots={
                f"differences-{task}": difference_plot(results, one) if one else None for task, one in tasks
            },
            tables={
                f"differences-{task}": across_table(results, one) if one else None for task, one in tasks
            },
            folded={
                f"differences-{task}-{name}": within_table(results, one, MEASURES[name]) if one else None
                for task, one in tasks
                for name in MAIN[task]
            },
        ),
        _calibration(results),
        Section("Depth", plots={"depth": depth_plot(results)}),
        Section(
            "Fairness",
            plots={"search": search_plot(results)},
            tables={"fairness": fairness_table(results), "edges": edge_table(results, edges)},
        ),
        Section("Published figures", tables={**published, "published-sources": source_table(results)}),
        Section(
            "Gaps and failures", tables={"failures": failure_table(results), "gaps": progress_table(results)}
        ),
        Section("Data", tables={"datasets": dataset_table(results)}),
    ]


def _calibration(results: Results) -> Section:
    found = {info.name: reliability_of(results, info.name) for info in results.started()}
    missing = [
        f"{dataset} ({', '.join(results.titles[method] for method in one.missing)})"
        if one.curves
        else dataset
        for dataset, one in found.items()
        if one.missing
    ]
    remark = f"No reliability diagram for {', '.join(missing)}: no predictions are stored for a shared split."
    plots = {"reliability": reliability_plot(results, found)}
    return Section("Calibration", plots=plots, remarks=(remark,) if missing else ())


def _files(sections: list[Section], images: Mapping[str, Mapping[str, bytes]]) -> dict[str, bytes | None]:
    """Content by relative path, with None for a file that an earlier report may have left."""
    files: dict[str, bytes | None] = {}
    for section in sections:
        for name in section.plots:
            files |= {f"figures/{name}.{end}": images.get(name, {}).get(end) for end in FIGURE_SUFFIXES}
        for name, table in {**section.tables, **section.folded}.items():
            texts = (table.csv(), table.tex(), table.md()) if table else (None, None, None)
            for end, text in zip(TABLE_SUFFIXES, texts, strict=True):
                files[f"tables/{name}.{end}"] = None if text is None else _encoded(text)
    return files


def _encoded(text: str) -> bytes:
    """A name taken from a file name may hold bytes that are not text; they must not cost the report."""
    return text.encode("utf-8", errors="replace")
