"""The `score` command."""

import argparse
from pathlib import Path

from benchmark.cli.options import (
    AddCommand,
    add_file_options,
    add_preset_and_seed,
    add_split_options,
    read_options,
)


def register(add: AddCommand) -> None:
    parser = add("score", "Score predictions that were made elsewhere, into a run that merges with others.")
    columns = "a table with dataset, split and index, and then mean and std or another form's columns"
    parser.add_argument("file", type=Path, metavar="FILE", help=columns)
    parser.add_argument("--name", required=True, help="of the method")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new run, or one to add to")
    own = "your own data sets that FILE names; built-in ones need no mention"
    parser.add_argument("--dataset", nargs="+", action="extend", default=[], metavar="PATH", help=own)
    add_preset_and_seed(parser)
    add_file_options(parser, training=True)
    add_split_options(parser)
    parser.set_defaults(command=score)


def score(options: argparse.Namespace) -> int:
    from benchmark.api import conclude
    from benchmark.runs.external import score_file
    from benchmark.runs.request import FileRequest, Request
    from benchmark.store.documents import refuse_other_protocol
    from benchmark.store.folder import RunFolder
    from benchmark.terminal import plain_console

    files = FileRequest(
        options.target,
        options.task,
        options.group,
        options.time,
        read_options(options),
        options.folds,
        options.test,
    )
    request = Request(None, None, options.dataset, files, preset=options.preset, seed=options.seed)
    folder, console = RunFolder(options.out.expanduser()), plain_console()
    refuse_other_protocol(folder.path)
    conclude(score_file(options.file, options.name, folder, request, console), folder, console)
    return 0
