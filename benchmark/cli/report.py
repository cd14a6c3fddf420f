"""The `report` command."""

import argparse
from pathlib import Path

from benchmark.cli.options import AddCommand
from benchmark.errors import InputError


def register(add: AddCommand) -> None:
    parser = add(
        "report",
        "Rebuild the report of a study, or of runs merged with any studies. Trains nothing.",
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the first run")
    parser.add_argument("--reference", metavar="METHOD", help="the method that the others are tested against")
    parser.add_argument(
        "--published", action="store_true", help="rank against our own UCI scores of the built-in methods"
    )
    parser.add_argument(
        "--hpbandster", action="store_true", help="also export the searches in hpbandster's format"
    )
    parser.set_defaults(command=report)


def report(options: argparse.Namespace) -> int:
    from benchmark.reports.reporting import build_report, export_searches, report_study
    from benchmark.store.folder import RunFolder
    from benchmark.store.lock import refuse_occupied
    from benchmark.store.study_folder import StudyFolder

    studies = [folder for folder in map(StudyFolder, options.runs) if folder.exists()]
    folders = [RunFolder(path) for path in options.runs if StudyFolder(path) not in studies]
    out = options.out or (folders[0] if folders else studies[0]).path
    if options.out and not any((out / name).exists() for name in ("run.json", "study.json", "report.html")):
        refuse_occupied(out, "report")  # its figures and tables could have the names of ours
    if not folders:
        if len(studies) > 1 or options.reference or options.hpbandster or options.published:
            raise InputError(
                f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
            )
        print(f"Report: {report_study(studies[0], out)}")
        return 0
    if len({folder.manifest().study for folder in studies}) < len(studies):
        raise InputError("Two of the folders hold the same study; give one of them.")
    page = build_report(folders, out, options.reference, published=options.published, studies=studies)
    print(f"Report: {page}")
    if options.hpbandster:
        print(f"Searches: {export_searches(folders, out)}")
    return 0
