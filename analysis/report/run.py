"""Chooses the figures and tables of a run's report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from analysis.metrics import MAIN, METRICS, RANKED, TESTED
from analysis.report.figures.comparison import (
    comparison_plot,
    coverage_plot,
    difference_plot,
    lead_plot,
    rank_plot,
)
from analysis.report.figures.compute import compute_plot
from analysis.report.figures.depth import depth_plot
from analysis.report.figures.effects import effect_plot
from analysis.report.figures.prior import prior_plot
from analysis.report.figures.rejection import rejection_plot, rejection_table
from analysis.report.figures.reliability import reliability_of, reliability_plot
from analysis.report.figures.search import search_plot
from analysis.report.figures.style import styled
from analysis.report.figures.tuners import progress_plot, winner_plot
from analysis.report.findings import cautions, findings, limits, verdict
from analysis.report.formatting import counted
from analysis.report.page import LEAD, Page, Section, write_page
from analysis.report.tables.audit import (
    dataset_table,
    edge_table,
    failure_table,
    fairness_table,
    prediction_time_table,
    progress_table,
)
from analysis.report.tables.comparisons import across_table, mean_rank_table, rank_table, within_table
from analysis.report.tables.lessons import importance_table, rung_table
from analysis.report.tables.published import published_table, source_table
from analysis.report.tables.scores import median_table, score_table, seed_table
from analysis.report.tables.settings import range_table, winner_table
from analysis.report.tables.tuners import tuner_table, tuner_verdict
from analysis.results import Results, StudyResults, Task
from analysis.statistics.effects import FEWEST_TRIALS, lessons
from analysis.statistics.searches import Edge, crowded_edges
from analysis.statistics.standings import Standings, standings_of
from analysis.statistics.tuners import Race, race_of
from analysis.studies.report import study_section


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
    edges, race = crowded_edges(results), race_of(results)
    found = [line for one in standings.values() if one for line in findings(results, one) + limits(one)]
    verdicts = [tuner_verdict(race)] if race else [verdict(results, one) for one in standings.values() if one]
    facts = (
        counted(len(results.methods), "method"),
        counted(len(results.datasets), "data set"),
        counted(len(results.ok_cells), "scored cell"),
        f"preset {results.settings.get('preset', 'not recorded')}",
    )
    with styled():
        page = Page(
            "depthbench report",
            facts,
            [section.stating(results.statement) for section in _sections(results, standings, edges, race)]
            + [study_section(study).prefixed(f"{study.name}-") for study in studies],
            results.settings,
            found,
            cautions(results, edges),
            verdicts or ["No cell has a score yet."],
        )
        return write_page(page, out)


def _sections(
    results: Results, standings: Mapping[Task, Standings | None], edges: list[Edge], race: Race | None
) -> list[Section]:
    scores = {f"scores-{name}": score_table(results, metric) for name, metric in METRICS.items()}
    scores |= {f"medians-{name}": median_table(results, METRICS[name]) for name in ("ll", "rmse")}
    scores |= {f"seeds-{name}": seed_table(results, m) for name, m in METRICS.items() if m.role == "main"}
    first = {f"{kind}-{name}" for kind in ("scores", "seeds") for names in MAIN.values() for name in names}
    if any(info.splitting == "gap" for info in results.datasets):
        first |= {"medians-ll", "scores-coverage95"}
    reference = next((one.reference for one in standings.values() if one), None)
    published = {f"published-{name}": published_table(results, m, reference) for name, m in METRICS.items()}
    tasks, started = standings.items(), [one for one in standings.values() if one]
    return [
        Section(LEAD, plots={"verdict": winner_plot(results, race) if race else lead_plot(results, started)}),
        Section(
            "Tuners",
            plots={"tuners": progress_plot(results, race) if race else None},
            tables={"tuners": tuner_table(race) if race else None},
        ),
        Section(
            "Scores",
            plots={f"scores-{task}": comparison_plot(results, one) if one else None for task, one in tasks},
            tables={name: table for name, table in scores.items() if name in first},
            folded={name: table for name, table in scores.items() if name not in first},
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
        _calibration(results, standings["regression"]),
        Section("Depth", plots={"depth": depth_plot(results), "depth-prior": prior_plot(results)}),
        Section(
            "Fairness",
            plots={f"compute-{task}": compute_plot(results, one) if one else None for task, one in tasks},
            tables={"fairness": fairness_table(results), "prediction-time": prediction_time_table(results)},
        ),
        _search(results, edges),
        Section("Published figures", tables={**published, "published-sources": source_table(results)}),
        Section(
            "Gaps and failures", tables={"failures": failure_table(results), "gaps": progress_table(results)}
        ),
        Section("Data", tables={"datasets": dataset_table(results)}),
    ]


def _search(results: Results, edges: list[Edge]) -> Section:
    taught = lessons(results)
    few = f"The settings' importance and marginal effects need {FEWEST_TRIALS} trials of a method at the lowest budget."
    return Section(
        "Search",
        plots={"search": search_plot(results), "effects": effect_plot(results, taught)},
        tables={
            "importance": importance_table(results, taught),
            "rungs": rung_table(results),
            "ranges": range_table(results),
            "edges": edge_table(results, edges),
        },
        folded={"winners": winner_table(results)},
        remarks=(few,) if len(results.trials) and not taught else (),
    )


def _calibration(results: Results, regression: Standings | None) -> Section:
    found = {info.name: reliability_of(results, info.name) for info in results.started()}
    missing = [
        f"{dataset} ({', '.join(results.titles[method] for method in one.missing)})"
        if one.curves
        else dataset
        for dataset, one in found.items()
        if one.missing
    ]
    remark = f"No reliability diagram for {', '.join(missing)}: no predictions are stored for a shared split."
    plots = {
        "coverage": coverage_plot(results, regression) if regression else None,
        "reliability": reliability_plot(results, found),
        "rejection": rejection_plot(results, found),
    }
    return Section(
        "Calibration",
        plots,
        {"rejection": rejection_table(results, found)},
        remarks=(remark,) if missing else (),
    )
