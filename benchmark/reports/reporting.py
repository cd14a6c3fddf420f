"""Writes the report of one or more runs, and exports their searches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from analysis.results import Results
from benchmark.errors import InputError
from benchmark.reports.merging import journal_of, merged_manifest, merged_scores, read_results, read_study
from benchmark.store.folder import RunFolder
from benchmark.store.journal import export_hpbandster
from benchmark.store.lock import refuse_occupied
from benchmark.store.names import folder_name
from benchmark.store.study_folder import StudyFolder

PUBLISHED = Path(__file__).parent / "published"
"""Our own scores on the `uci` suite, by protocol and then by preset. They are installed with the package."""


def sort_folders(paths: Sequence[Path]) -> tuple[list[RunFolder], list[StudyFolder]]:
    studies = [folder for folder in map(StudyFolder, paths) if folder.exists()]
    return [RunFolder(path) for path in paths if StudyFolder(path) not in studies], studies


def report_on(paths: Sequence[Path], out: Path | None, reference: str | None, published: bool) -> Path:
    """Without `out`, the report goes into the first run."""
    if not paths:
        raise InputError("Name at least one folder to report on.")
    runs, studies = sort_folders(paths)
    if out and not any((out / name).exists() for name in ("run.json", "study.json", "report.html")):
        refuse_occupied(out, "report")  # its figures and tables could have the names of ours
    if not runs:
        if len(studies) > 1 or reference or published:
            raise InputError(
                f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
            )
        return report_study(studies[0], out or studies[0].path)
    if len({folder.manifest().study for folder in studies}) < len(studies):
        raise InputError("Two of the folders hold the same study; give one of them.")
    return build_report(runs, out or runs[0].path, reference, published=published, studies=studies)


def build_report(
    folders: Sequence[RunFolder],
    out: Path,
    reference: str | None = None,
    *,
    published: bool = False,
    studies: Sequence[StudyFolder] = (),
) -> Path:
    from analysis.report import write_report

    results = _beside_published(folders) if published else read_results(folders)
    if published and reference is None:
        own = set(merged_scores(folders)[0].query("status == 'ok'")["method"])
        reference = next((name for name in results.scored_methods if name in own), None)
    names = results.scored_methods
    if reference is not None and reference not in names:
        raise InputError(
            f"The reference method {reference!r} has no scores; choose from {', '.join(names) or 'none yet'}."
        )
    return write_report(results, out, reference, list(map(read_study, studies)))


def report_study(folder: StudyFolder, out: Path) -> Path:
    from analysis.studies.report import write_study_report

    return write_study_report(read_study(folder), out)


def export_searches(folders: Sequence[RunFolder], out: Path) -> Path:
    """Write every finished cell's search in hpbandster's own format."""
    for (dataset, split, method), folder in merged_scores(folders)[1].items():
        if journal := journal_of(folder, (dataset, split, method)):
            export_hpbandster(
                journal, out / "hpbandster" / folder_name(dataset) / folder_name(method) / str(split)
            )
    return out / "hpbandster"


def _beside_published(folders: Sequence[RunFolder]) -> Results:
    """The runs merged with the published one of their protocol and preset, on their own data sets and splits."""
    own = merged_manifest(folders)
    shipped = RunFolder(
        _published(_published(PUBLISHED, "protocol", own.protocol), "preset", own.settings["preset"])
    )
    published = shipped.manifest()
    conflicts = own.conflicts(published)
    if not own.datasets.keys() & published.datasets.keys():
        conflicts.append("no UCI data set")
    if conflicts:
        raise InputError(
            f"The run cannot be ranked against the published scores: it has {'; '.join(conflicts)}. "
            "Make it with `--suite uci` and the default tuner and seed."
        )
    results = read_results([*folders, shipped])
    planned = {name: record.splits for name, record in own.datasets.items()}
    return replace(
        results,
        scores=results.scores[results.scores["split"] < results.scores["dataset"].map(planned)],
        datasets=tuple(replace(d, splits=planned[d.name]) for d in results.datasets if d.name in planned),
    )


def _published(folder: Path, what: str, choice: object) -> Path:
    choices = sorted(path.name for path in folder.iterdir() if path.is_dir())
    if str(choice) not in choices:
        raise InputError(
            f"The run has {what} {choice}, and scores are published only for {', '.join(choices)}."
        )
    return folder / str(choice)
