"""The `run` command."""

import argparse

from benchmark.cli.options import (
    AddCommand,
    add_file_options,
    add_run_options,
    add_split_options,
    read_options,
    worker_options,
)
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from methods.core.registry import BUILT_IN


def register(add: AddCommand) -> None:
    parser = add("run", "Tune, retrain and score methods on data sets. Repeating the command resumes it.")
    methods = f"{', '.join(BUILT_IN)}, all, or FILE.py:Class"
    parser.add_argument("--method", nargs="+", action="extend", required=True, metavar="NAME", help=methods)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--suite", metavar="NAME", help="such as demo, uci or images; see `list`")
    datasets = "built-in data sets (see `list`), openml:ID, or your own table, .npz file or folder of images"
    data.add_argument("--dataset", nargs="+", action="extend", default=[], metavar="NAME", help=datasets)
    parser.add_argument(
        "--splits", type=int, metavar="N", help="use the first N splits (default: the preset's)"
    )
    tuners = f"{', '.join(TUNERS)} or FILE.py:Class; several are compared (default: {DEFAULT_TUNER})"
    parser.add_argument("--tuner", nargs="+", action="extend", metavar="NAME", help=tuners)
    parser.add_argument("--settings-from", metavar="DIR", help="no search: use the winners of that run")
    parser.add_argument(
        "--train-images", type=int, metavar="N", help="of a built-in image set (default: the preset's)"
    )
    add_run_options(parser, "results/runs/SUITE-PRESET", seeds=True)
    parser.add_argument("--bf16", action="store_true", help="train on images in bfloat16")
    add_file_options(parser, training=True)
    add_split_options(parser)
    parser.set_defaults(command=run)


def run(options: argparse.Namespace) -> int:
    from benchmark import api

    data = ("suite", "dataset", "target", "task", "group", "time", "folds", "test", "splits", "train_images")
    settings = ("preset", "tuner", "settings_from", "seed", "out", "bf16", "dry_run")
    options.seed, options.tuner = options.seed or 0, options.tuner or DEFAULT_TUNER
    scores = api.run(
        options.method,
        **{name: getattr(options, name) for name in (*data, *settings)},
        **worker_options(options),
        read_options=read_options(options),
    )
    return 0 if options.dry_run or (scores["status"] == "ok").all() else 1
