"""Options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmark.protocol import PROTOCOL
from benchmark.reading.options import COLUMN_TYPES, ReadOptions

AddCommand = Callable[[str, str], argparse.ArgumentParser]
"""Makes a command's parser from its name and summary."""


def add_preset_and_seed(parser: argparse.ArgumentParser, *, seeds: bool = False) -> None:
    parser.add_argument(
        "--preset",
        default="quick",
        metavar="NAME",
        help=f"{', '.join(p.name for p in PROTOCOL.presets)}, or but for a study FILE.toml (default: quick)",
    )
    seed = f"seeds all that is random{'; several repeat the run' if seeds else ''} (default: 0)"
    how: dict[str, Any] = {"nargs": "+", "action": "extend"} if seeds else {"default": 0}
    parser.add_argument("--seed", type=int, metavar="N", help=seed, **how)


def add_training_options(
    parser: argparse.ArgumentParser, default_workers: int | None, *, seeds: bool = False
) -> None:
    add_preset_and_seed(parser, seeds=seeds)
    default = default_workers or "one for each core or GPU"
    workers = f"1 runs in this process, more start a local Ray (default: {default})"
    parser.add_argument("--workers", type=int, default=default_workers, metavar="N", help=workers)
    add_device_option(parser, "auto")


def add_run_options(parser: argparse.ArgumentParser, default_out: str, *, seeds: bool = False) -> None:
    """What `run` and `study` share."""
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"default: {default_out}")
    add_training_options(parser, default_workers=None, seeds=seeds)
    parser.add_argument("--address", metavar="HOST:PORT", help="work on this running Ray cluster, or auto")
    parser.add_argument(
        "--gpus-per-worker", type=float, metavar="SHARE", help="such as 0.25, for four workers on each GPU"
    )
    parser.add_argument(
        "--trial-timeout", type=float, metavar="SECONDS", help="for trials trained together (default: none)"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the plan, and write nothing")


def worker_options(options: argparse.Namespace) -> dict[str, Any]:
    names = ("workers", "device", "address", "gpus_per_worker", "trial_timeout")
    return {name: getattr(options, name) for name in names}


def add_device_option(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--device", default=default, choices=("auto", "cpu", "cuda"), help=f"default: {default}"
    )


def add_file_options(parser: argparse.ArgumentParser, *, training: bool) -> None:
    group = parser.add_argument_group("your own file")
    parser.set_defaults(types=[])
    if training:
        group.add_argument("--target", metavar="COLUMN", help="the column to predict")
        group.add_argument("--task", choices=("regression", "classification"), help="default: inferred")
        group.add_argument(
            "--group", metavar="COLUMN", help="keep rows with the same value in one part of a split"
        )
        group.add_argument(
            "--time", metavar="COLUMN", help="validate and test on later rows than those trained on"
        )
        types = f"override a column's type: {', '.join(COLUMN_TYPES)}"
        group.add_argument(
            "--type", dest="types", action="append", type=_typed, metavar="COLUMN=TYPE", help=types
        )
    group.add_argument(
        "--header", type=int, metavar="LINE", help="the line of the column names, or 0 for none"
    )
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    group.add_argument("--date-order", choices=("dmy", "mdy"), help="for dates that end with the year")
    group.add_argument("--encoding", metavar="NAME", help="of a text file")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook")


def add_split_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own splits")
    group.add_argument("--folds", metavar="COLUMN", help="test on the rows of each of its values in turn")
    group.add_argument(
        "--test", type=Path, metavar="FILE", help="test on this file, and train on all of --dataset"
    )


def read_options(options: argparse.Namespace) -> ReadOptions:
    names = ("header", "decimal", "date_order", "encoding", "sheet")
    return ReadOptions(types=dict(options.types), **{name: getattr(options, name) for name in names})


def _typed(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COLUMN=TYPE")
    return column, kind
