"""The `run` command."""

import argparse
from pathlib import Path

from benchmark.cli.options import AddCommand, add_file_options, add_training_options, read_options
from methods.registry import BUILT_IN


def register(add: AddCommand) -> None:
    parser = add("run", "Tune, retrain and score methods on data sets. Repeating the command resumes it.")
    methods = f"{', '.join(BUILT_IN)}, all, or FILE.py:Class"
    parser.add_argument("--method", nargs="+", action="extend", required=True, metavar="NAME", help=methods)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--suite", metavar="NAME", help="demo or uci")
    datasets = "built-in data sets (see `list`), or your own table, .npz file or folder of images"
    data.add_argument("--dataset", nargs="+", action="extend", default=[], metavar="NAME", help=datasets)
    parser.add_argument(
        "--splits", type=int, metavar="N", help="use the first N splits (default: the preset's)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: results/runs/SUITE-PRESET")
    add_training_options(parser, default_workers=None)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and its time, and write nothing"
    )
    add_file_options(parser, training=True)
    parser.set_defaults(command=run)


def run(options: argparse.Namespace) -> int:
    from benchmark.running import api

    names = (
        "suite",
        "dataset",
        "target",
        "task",
        "group",
        "time",
        "preset",
        "splits",
        "seed",
        "out",
        "workers",
    )
    scores = api.run(
        options.method,
        **{name: getattr(options, name) for name in names},
        read_options=read_options(options),
        device=options.device,
        dry_run=options.dry_run,
    )
    return 0 if options.dry_run or (scores["status"] == "ok").all() else 1
