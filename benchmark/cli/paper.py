"""The `paper` command, which draws the paper's figures, and can first make the results that they need."""

import argparse
import shlex
from pathlib import Path

from analysis.files import write_atomically
from benchmark.cli.options import AddCommand, add_flags, add_worker_flags, keywords
from benchmark.errors import InputError
from benchmark.options import WorkerOptions
from benchmark.protocol import PROTOCOL
from benchmark.terminal import print_table

_MARK = ".depthbench-paper"  # by which the command knows a folder of its own


def add_commands(add: AddCommand) -> None:
    parser = add("paper", paper)
    add_flags(parser, "out", required=True, help="for report.html, figures/ and tables/")
    results = "the folder of results (default: the shipped one, or with --train OUT/results)"
    parser.add_argument("--results", type=Path, metavar="DIR", help=results)
    parser.add_argument("--train", action="store_true", help="make the results first; repeat it to resume")
    parser.add_argument("--preset", help="for all that --train makes (default: those of the shipped results)")
    add_flags(parser, "dry-run", help="print what --train would cost, and write nothing")
    add_worker_flags(parser)


def paper(arguments: argparse.Namespace) -> int:
    """Draw the paper's figures 2 to 7, on one page with its claims and our verdicts."""
    from analysis.claims import RESULTS
    from benchmark.reports import shipped
    from benchmark.reports.paper import write_paper
    from benchmark.store.folder import refuse_occupied

    out = arguments.out.expanduser()
    results = (arguments.results or (out / "results" if arguments.train else shipped.RESULTS)).expanduser()
    if not (out / _MARK).exists():
        refuse_occupied(out, "folder of the paper's figures")
    if arguments.train:
        _print_cost(results, arguments)
    elif arguments.preset or keywords(arguments, WorkerOptions) or "dry_run" in arguments:
        raise InputError("A preset, --dry-run and the choice of workers go with --train; add that.")
    elif not any((results / folder).is_dir() for folder in RESULTS):
        raise InputError(f"{results} holds none of the paper's results; add --train, or leave out --results.")
    if "dry_run" in arguments:
        return 0
    write_atomically(out / _MARK, "")
    statuses = [_make(folder, results, arguments) for folder in RESULTS if arguments.train]
    origin = (
        "the results shipped with depthbench" if results == shipped.RESULTS else f"the results in {results}"
    )
    print(f"Report: {write_paper(results, out, origin)}")
    return max(statuses, default=0)


def _print_cost(results: Path, arguments: argparse.Namespace) -> None:
    """Print each command's own plan, which also finds any missing data, and then the costs that are known."""
    from analysis.claims import RESULTS

    rows = []
    for folder, result in RESULTS.items():
        preset = PROTOCOL.preset(arguments.preset or result.preset).name
        known = {result.full_preset: result.full_cost, result.preset: result.cost}
        unknown = "is printed when it starts, since it reads another's results"
        if "results/" not in result.command:
            _make(folder, results, arguments, "--dry-run")
            unknown = "see its plan above"
        rows.append((folder, preset, known.get(preset, unknown)))
    print()
    print_table(("result", "preset", "cost of the whole"), rows)


def _make(folder: str, results: Path, arguments: argparse.Namespace, *flags: str) -> int:
    """Carry out the command of one result on the chosen workers, and give its exit status."""
    from analysis.claims import RESULTS

    paths = {f"results/{name}": str(results.absolute() / name) for name in RESULTS}
    words = [paths.get(word, word) for word in RESULTS[folder].command.split()]
    words += ["--preset", arguments.preset or RESULTS[folder].preset, "--out", paths[f"results/{folder}"]]
    print(f"\n{folder}:", flush=True)
    parsed = arguments.parse([*words, *flags])
    vars(parsed).update(keywords(arguments, WorkerOptions))
    try:
        return parsed.command(parsed)
    except InputError as error:  # its advice is about that command's options
        raise InputError(f"`{shlex.join(words)}` stopped. {error}") from None
