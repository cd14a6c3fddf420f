"""Puts together the report of a run."""

from collections.abc import Sequence
from pathlib import Path

from analysis.metrics import TESTED
from analysis.report.figures import styled
from analysis.report.findings import cautions, findings, verdict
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

    Paired differences are taken from ``reference``: a method that has scores, and by default the first. Everything
    is built before anything is written, so an error leaves an earlier report as it was.
    """
    standings = [standings_of(results, task, reference) for task in TESTED]
    scored = [one for one in standings if one.methods]
    edges, race = crowded_edges(results), race_of(results)
    pooled = {one.task: standings_of(results.pools, one.task, one.reference or None) for one in standings}
    found = [line for one in scored for line in findings(results, one)]
    for one in (one for one in pooled.values() if one.rankings):
        found += [f"Pools. {line}" for line in findings(results.pools, one, [one.lead])]
    verdicts = [verdict(results, one, pooled[one.task]) for one in scored]
    if race:
        verdicts = [tuners.tuner_verdict(race)]
    preset = results.settings.get("preset", "not recorded")
    counts = {"method": results.methods, "data set": results.datasets, "scored cell": results.ok_cells}
    facts = [*(counted(len(items), noun) for noun, items in counts.items()), f"preset {preset}"]
    with styled():
        lead = tuners.winner_plot(results, race) if race else scores.lead_plot(results, scored)
        sections = [
            PageSection(LEAD, plots={"verdict": lead}),
            tuners.section(results, race),
            scores.section(results, standings),
            *comparisons.sections(results, standings),
            pools.section(results, standings, list(pooled.values())),
            calibration.section(results, next(one for one in standings if one.task == "regression")),
            depth.section(results),
            audit.fairness_section(results),
            search.section(results, edges),
            published.section(results, scored[0].reference if scored else None),
            *audit.closing_sections(results),
        ]
        sections = [section.stating(results.statement) for section in sections]
        sections += [study_section(study).prefixed(f"{study.name}-") for study in studies]
        verdicts = verdicts or ["No cell has a score yet."]
        warned = cautions(results, edges)
        page = Page("depthbench report", facts, sections, results.settings, found, warned, verdicts)
        return write_page(page, out)
