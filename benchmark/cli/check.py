"""The `check` command."""

import argparse

from benchmark.cli.options import AddCommand


def register(add: AddCommand) -> None:
    parser = add("check", "Test a method against the contract, in seconds, and explain what is wrong.")
    parser.add_argument("method", metavar="FILE.py:Class", help="or the name of a built-in method")
    parser.add_argument("--images", action="store_true", help="give it images in place of tables")
    parser.set_defaults(command=check)


def check(options: argparse.Namespace) -> int:
    from benchmark.learners.contract import check_method
    from benchmark.learners.resolving import resolve_method

    recipe, passed = resolve_method(options.method), True
    for finding in check_method(recipe, options.images):
        passed &= finding.breach is None
        print(
            f"ok      {finding.clause}"
            if finding.breach is None
            else f"FAILED  {finding.clause}\n{finding.breach}"
        )
    print(f"{recipe.name} {'keeps' if passed else 'breaks'} the contract.")
    return 0 if passed else 1
