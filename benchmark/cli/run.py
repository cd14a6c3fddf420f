"""The `run` command."""

import argparse
from pathlib import Path

from benchmark.cli.options import AddCommand, add_training_options
from methods.registry import BUILT_IN


def register(add: AddCommand) -> None:
    parser = add("run", "Tune, retrain and score methods on data sets. Repeating the command resumes it.")
    methods = f"{', '.join(BUILT_IN)}, all, or FILE.py:Class"
    parser.add_argument("--method", nargs="+", action="extend", required=True, metavar="NAME", help=methods)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--suite", metavar="NAME", help="demo or uci")
    data.add_argument("--dataset", nargs="+", action="extend", default=[], metavar="NAME", help="see `list`")
    parser.add_argument(
        "--splits", type=int, metavar="N", help="use the first N splits (default: the preset's)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results/runs/SUITE-PRESET")
    add_training_options(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and its time, and write nothing"
    )
    parser.set_defaults(command=run)


def run(options: argparse.Namespace) -> int:
    from analysis.tables import summary
    from benchmark.cli.tables import print_table
    from benchmark.running.progress import plain_console
    from benchmark.running.reporting import build_report
    from benchmark.running.request import choose_workers, default_folder, make_plan
    from benchmark.running.runner import execute
    from benchmark.store.folder import RunFolder

    plan = make_plan(
        options.method,
        options.suite,
        options.dataset,
        options.preset,
        options.splits,
        options.seed,
        options.device,
    )
    folder, console = RunFolder(options.out or default_folder(plan, options.suite)), plain_console()
    scores = execute(
        plan, folder, choose_workers(options.workers, plan.device), console, dry_run=options.dry_run
    )
    if options.dry_run:
        return 0
    table = summary(scores)
    console.print("\nTest scores, as the mean and its standard error over splits:")
    print_table(list(table.columns), table.itertuples(index=False))
    failed = scores[scores["status"] != "ok"]
    for (method, reason), cells in failed.groupby(["method", "reason"]):
        console.print(f"{method} failed on {len(cells)} of its cells: {reason}")
    console.print(f"Report: {build_report([folder], folder.path)}")
    return 1 if len(failed) else 0
