"""Makes flags of the declarations in benchmark/options.py, and keywords of what was parsed."""

import argparse
import dataclasses
from collections.abc import Callable
from typing import Any

from benchmark.options import RunOptions
from benchmark.reading.options import COLUMN_TYPES, ReadOptions

Command = Callable[[argparse.Namespace], int]
"""Carries out a command, and gives its exit status. Its docstring is the command's summary in `--help`."""
AddCommand = Callable[[str, Command], argparse.ArgumentParser]
"""Makes a command's parser from its name and its function."""


def add_flags(parser: Any, *flags: str, of: Any = RunOptions, **changes: Any) -> None:
    """Add declared options, with any `changes` for this command. One that is not given is left to its default."""
    declarations = {field.name: field for field in dataclasses.fields(of)}
    for flag in flags:
        declared = declarations[changes.get("dest", flag.replace("-", "_"))]
        settings = {"default": argparse.SUPPRESS, **declared.metadata, **changes}
        default = changes.get("default", declared.default)
        if type(default) in (str, int):
            settings["help"] += f" (default: {default})"
        parser.add_argument(f"--{flag}", **settings)


def add_worker_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where it works, by default with one worker for each core or GPU")
    add_flags(group, "workers", "device", "address", "gpus-per-worker", "trial-timeout")


def add_file_flags(parser: argparse.ArgumentParser, *, training: bool = True, splits: bool = False) -> None:
    """Add the flags for a user's own file."""
    group = parser.add_argument_group("your own file")
    add = group.add_argument
    if training:
        add_flags(group, "target", "task", "group", "time")
        types = f"override a column's type: {', '.join(COLUMN_TYPES)}"
        add("--type", dest="types", action="append", type=_column_type, metavar="COLUMN=TYPE", help=types)
    add_flags(group, "header", "decimal", "date-order", "encoding", "sheet", of=ReadOptions)
    if splits:
        add_flags(parser.add_argument_group("your own splits"), "folds", "test")


def keywords(arguments: argparse.Namespace, of: Any = RunOptions) -> dict[str, Any]:
    """Pick out what was given for the fields of this class of options."""
    names = {field.name for field in dataclasses.fields(of)}
    given = {name: value for name, value in vars(arguments).items() if name in names}
    return given | {"read_options": read_options(arguments)} if "read_options" in names else given


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    given = keywords(arguments, ReadOptions)
    types = dict(given.pop("types", None) or ())
    return ReadOptions(types=types, **given)


def _column_type(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form COLUMN=TYPE")
    return column, kind
