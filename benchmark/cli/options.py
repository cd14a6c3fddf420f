"""Options that several commands share."""

import argparse
from collections.abc import Callable

from benchmark.presets import PRESETS

AddCommand = Callable[[str, str], argparse.ArgumentParser]
"""Makes a command's parser from its name and summary."""


def add_training_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--preset", default="quick", metavar="NAME", help=f"{', '.join(PRESETS)} (default: quick)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="seeds searches and networks (default: 0)"
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="1 runs in this process, more start a local Ray (default: the cores)",
    )
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"), help="default: auto")
