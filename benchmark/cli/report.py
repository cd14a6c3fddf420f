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
    for name, what in (("method", "methods"), ("dataset", "data sets")):
        only = f"show only these {what}, in this order"
        parser.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="NAME", help=only)
    names = "show a method or a data set under another name"
    parser.add_argument(
        "--rename", nargs="+", action="extend", default=[], type=_pair, metavar="OLD=NEW", help=names
    )
    parser.add_argument(
        "--literature", type=Path, metavar="FILE", help="a table of published figures to show too"
    )
    parser.set_defaults(command=report)


def report(options: argparse.Namespace) -> int:
    from benchmark.reports.reporting import export_searches, report_on, sort_folders
    from benchmark.reports.view import View

    runs, studies = sort_folders(options.runs)
    if options.hpbandster and not runs:
        raise InputError(
            f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
        )
    chosen = tuple(options.method), tuple(options.dataset)
    view = View(options.reference, options.published, *chosen, dict(options.rename), options.literature)
    page = report_on(options.runs, options.out, view)
    print(f"Report: {page}")
    if options.hpbandster:
        print(f"Searches: {export_searches(runs, page.parent)}")
    return 0


def _pair(text: str) -> tuple[str, str]:
    old, sign, new = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form OLD=NEW")
    return old, new
