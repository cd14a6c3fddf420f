"""Chooses the figures and tables of a run's report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from analysis.figures.comparison import comparison_plot, difference_plot, rank_plot
from analysis.figures.compute import compute_plot
from analysis.figures.depth import depth_plot
from analysis.figures.prior import prior_plot
from analysis.figures.reliability import reliability_of, reliability_plot
from analysis.figures.search import search_plot
from analysis.figures.style import styled
from analysis.findings import cautions, findings, limits
from analysis.formatting import counted
from analysis.metrics import METRICS, RANKED, TESTED
from analysis.page import Page, Section, write_page
from analysis.results import Results, StudyResults, Task
from analysis.searches import Edge, crowded_edges
from analysis.standings import Standings, standings_of
from analysis.studies.report import study_section
from analysis.tables.audit import dataset_table, edge_table, failure_table, fairness_table, progress_table
from analysis.tables.comparisons import across_table, mean_rank_table, rank_table, within_table
from analysis.tables.published import PUBLISHED_METRICS, published_table, source_table
from analysis.tables.scores import score_table


def write_report(
    results: Results, out: Path, reference: str | None = None, studies: Sequence[StudyResults] = ()
) -> Path:
    """Write ``report.html``, ``figures/`` and ``tables/`` under ``out``, and return the page's path.

    Paired differences are taken from ``reference``: by default the first method that has scores. Everything
    is built before anything is written, so an error leaves an earlier report as it was.
    """
    if reference is not None and reference not in results.scored_methods:
        choices = ", ".join(results.scored_methods) or "none has scores yet"
        raise ValueError(
            f"the reference {reference!r} has no scores; choose among the methods that do: {choices}"
        )
    standings = {task: standings_of(results, task, reference) for task in TESTED}
    edges = crowded_edges(results)
    found = [line for one in standings.values() if one for line in findings(results, one) + limits(one)]
    facts = (
        counted(len(results.methods), "method"),
        counted(len(results.datasets), "data set"),
        counted(len(results.ok), "scored cell"),
        f"preset {results.settings.get('preset', 'not recorded')}",
    )
    with styled():
        page = Page(
            "depthbench report",
            facts,
            [section.stating(results.scale) for section in _sections(results, standings, edges)]
            + [study_section(study).prefixed(f"{study.name}-") for study in studies],
            results.settings,
            found or ["No cell has a score yet."],
            cautions(results, edges),
        )
        return write_page(page, out)


def _sections(
    results: Results, standings: Mapping[Task, Standings | None], edges: list[Edge]
) -> list[Section]:
    tested = {name for names in TESTED.values() for name in names}
    scores = {name: score_table(results, metric) for name, metric in METRICS.items()}
    reference = regression.reference if (regression := standings["regression"]) else None
    published = {
        f"published-{name}": published_table(results, METRICS[name], reference) for name in PUBLISHED_METRICS
    }
    tasks = standings.items()
    return [
        Section(
            "Scores",
            plots={f"scores-{task}": comparison_plot(results, one) if one else None for task, one in tasks},
            tables={f"scores-{name}": table for name, table in scores.items() if name in tested},
            folded={f"scores-{name}": table for name, table in scores.items() if name not in tested},
        ),
        Section(
            "Ranks",
            plots={f"ranks-{task}": rank_plot(results, one) if one else None for task, one in tasks},
            tables={f"ranks-{task}": mean_rank_table(results, one) if one else None for task, one in tasks},
            folded={
                f"ranks-{task}-{name}": rank_table(results, one, METRICS[name]) if one else None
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
                f"differences-{task}-{name}": within_table(results, one, METRICS[name]) if one else None
                for task, one in tasks
                for name in TESTED[task]
            },
        ),
        _calibration(results),
        Section("Depth", plots={"depth": depth_plot(results), "depth-prior": prior_plot(results)}),
        Section(
            "Fairness",
            plots={
                **{f"compute-{task}": compute_plot(results, one) if one else None for task, one in tasks},
                "search": search_plot(results),
            },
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
