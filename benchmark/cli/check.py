"""The `check` command."""

import argparse

from benchmark.cli.options import AddCommand


def register(add: AddCommand) -> None:
    parser = add(
        "check", "Test a method or a tuner against the contract, in seconds, and explain what is wrong."
    )
    parser.add_argument("method", metavar="FILE.py:Class", help="or the name of a built-in one")
    parser.add_argument("--images", action="store_true", help="give it images in place of tables")
    parser.set_defaults(command=check)


def check(options: argparse.Namespace) -> int:
    from benchmark import api

    return 0 if api.check(options.method, images=options.images) else 1
