"""Writes the report of one or more runs, and exports their searches."""

import os
from collections.abc import Sequence
from pathlib import Path

from benchmark.errors import InputError
from benchmark.options import ReportOptions, listed, takes
from benchmark.reading.options import as_path
from benchmark.reports.merging import merged_scores, read_results, read_study
from benchmark.reports.view import View
from benchmark.store.folder import RunFolder, folder_name, refuse_occupied
from benchmark.store.journal import export_hpbandster
from benchmark.store.study_folder import StudyFolder


def sort_folders(paths: Sequence[Path]) -> tuple[list[RunFolder], list[StudyFolder]]:
    studies = [folder for folder in map(StudyFolder, paths) if folder.exists()]
    return [RunFolder(path) for path in paths if StudyFolder(path) not in studies], studies


@takes(ReportOptions)
def report(options: ReportOptions) -> Path:
    """Write the report of a study, or of runs merged with any studies, and return the path of its page."""
    given = [options.runs] if isinstance(options.runs, str | os.PathLike) else options.runs
    paths, out = [Path(each).expanduser() for each in given], as_path(options.out)
    chosen, names = (listed(options.methods), listed(options.datasets)), dict(options.rename or {})
    view = View(options.reference, options.published, *chosen, names, as_path(options.literature))
    if not paths:
        raise InputError("Name at least one folder to report on.")
    runs, studies = sort_folders(paths)
    if out and out.resolve() not in map(Path.resolve, paths) and not _is_a_report(out):
        refuse_occupied(out, "report")  # its figures and tables could have the names of ours
    if not runs:
        if len(studies) > 1 or view != View():
            raise InputError(
                f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
            )
        return report_study(studies[0], out or studies[0].path)
    if len({folder.manifest().study for folder in studies}) < len(studies):
        raise InputError("Two of the folders hold the same study; give one of them.")
    return build_report(runs, out or runs[0].path, view, studies)


def _is_a_report(folder: Path) -> bool:
    """Whether its page is one of ours, and belongs to no run, study or model."""
    page, owners = folder / "report.html", ("run.json", "study.json", "model.json")
    is_ours = page.is_file() and b' id="settings">' in page.read_bytes()
    return is_ours and not any((folder / name).exists() for name in owners)


def build_report(
    folders: Sequence[RunFolder], out: Path, view: View | None = None, studies: Sequence[StudyFolder] = ()
) -> Path:
    from analysis.report.run import write_report

    view = view or View()
    results, reference = read_results(folders, view), view.reference
    names = results.scored_methods
    if reference is not None and reference not in names:
        choices = ", ".join(names) or "none yet"
        raise InputError(f"The reference method {reference!r} has no scores; choose from {choices}.")
    return write_report(results, out, reference, list(map(read_study, studies)))


def report_study(folder: StudyFolder, out: Path) -> Path:
    from analysis.studies.report import write_study_report

    return write_study_report(read_study(folder), out)


def export_searches(folders: Sequence[RunFolder], out: Path) -> Path:
    """Write every finished cell's search in hpbandster's own format."""
    sources = merged_scores(folders)[1]
    several = len({cell.repeat for cell in sources}) > 1
    for cell, folder in sources.items():
        split = f"{cell.split}-{cell.tuner}-seed{cell.seed}" if several else str(cell.split)
        if journal := folder.journal(cell):
            parts = map(folder_name, (cell.dataset, cell.method, split))
            export_hpbandster(journal, out.joinpath("hpbandster", *parts))
    return out / "hpbandster"
