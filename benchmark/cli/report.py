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
    from benchmark.reports.reporting import export_searches, report_on, sort_folders

    runs, studies = sort_folders(options.runs)
    if options.hpbandster and not runs:
        raise InputError(
            f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
        )
    page = report_on(options.runs, options.out, options.reference, options.published)
    print(f"Report: {page}")
    if options.hpbandster:
        print(f"Searches: {export_searches(runs, page.parent)}")
    return 0
