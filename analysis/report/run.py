"""Puts together the report of a run: the answer, and then the rest, folded away."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from analysis.metrics import TESTED
from analysis.report import answer
from analysis.report.cautions import cautions, gaps
from analysis.report.figures import styled
from analysis.report.formatting import counted
from analysis.report.page import LEAD, Page, PageSection, write_page
from analysis.report.sections import (
    audit,
    calibration,
    comparisons,
    depth,
    pools,
    published,
    scores,
    search,
    tuners,
)
from analysis.results import Results, StudyResults
from analysis.statistics.searches import crowded_edges, race_of
from analysis.statistics.standings import standings_of
from analysis.studies.report import study_section


def write_report(
    results: Results, out: Path, reference: str | None = None, studies: Sequence[StudyResults] = ()
) -> Path:
    """Write ``report.html``, ``figures/`` and ``tables/`` under ``out``, and return the page's path.

    The page is about ``reference``, a method that has scores. Everything is built before anything is written, so an
    error leaves an earlier report as it was.
    """
    winners = [one for task in TESTED if (one := standings_of(results, task, reference)).methods]
    pooled = [one.by(results.pools) for one in winners]
    on_new_rows = [one.by(results.new_rows) for one in winners]
    tasks = list(zip(winners, pooled, strict=True))
    edges, race = crowded_edges(results), race_of(results)
    verdicts = [tuners.tuner_verdict(race)] if race else [answer.sentence(results, *task) for task in tasks]
    counts = {"method": results.methods, "data set": results.datasets, "scored cell": results.ok_cells}
    facts = [counted(len(items), noun) for noun, items in counts.items()]
    facts.append(f"preset {results.settings.get('preset', 'not recorded')}")
    warned = tuple(cautions(results, edges))
    new_rows = answer.main_table(results, on_new_rows, "Scores on the test rows that copy no training row")
    with styled():
        picture = tuners.winner_plot(race) if race else answer.picture(results, tasks)
        folded = [
            PageSection(f"Cautions ({len(warned)})", remarks=warned, tables={"new-rows": new_rows}),
            tuners.section(race),
            comparisons.section(results, winners),
            pools.section(results, tasks, answer.main_table(results, pooled, "Test scores of the pools")),
            scores.section(results, winners),
            calibration.section(results),
            depth.section(results),
            search.section(results, edges),
            published.section(results, winners[0].reference if winners else None),
            audit.section(results),
        ]
        sections = [
            PageSection(LEAD, plots={"verdict": picture}),
            PageSection("For a paper", tables={"main": answer.main_table(results, winners, "Test scores")}),
            *(replace(section, closed=True) for section in folded),
        ]
        sections = [section.stating(results.statement) for section in sections]
        for study in studies:
            sections.append(study_section(study).prefixed(f"{study.name}-"))
        verdicts = verdicts or ["No cell has a score yet."]
        page = Page("depthbench report", facts, sections, results.settings, (), list(gaps(results)), verdicts)
        return write_page(page, out)
