"""The commands that only look: `list`, `status`, `data`, `check` and `speed`."""

import argparse
import math
from pathlib import Path

from benchmark.cli.options import AddCommand
from benchmark.errors import InputError
from benchmark.presets import Sizes
from benchmark.protocol import PROTOCOL
from methods.core.registry import BUILT_IN


def add_listings(add: AddCommand) -> None:
    add("list", "List the methods, data sets and presets.").set_defaults(command=list_all)

    parser = add("status", "Show how far a run or a study has come.")
    parser.add_argument("run", type=Path, metavar="DIR")
    parser.set_defaults(command=status)

    parser = add("data", "Show where the data sets are, and download those that are named.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="data sets or suites to download if missing")
    parser.set_defaults(command=data)


def list_all(options: argparse.Namespace) -> int:
    from benchmark.data.catalog import DATASETS, SUITES
    from benchmark.terminal import print_table
    from benchmark.training.recipes import Recipe

    methods = {name: Recipe(name) for name in BUILT_IN}
    print_table(
        ("method", "title", "own settings"),
        ((n, m.title, ", ".join(m.own_space(8))) for n, m in methods.items()),
    )
    print()
    suite_of = {
        name: ", ".join(s for s, suite in SUITES.items() if name in suite.datasets) for name in DATASETS
    }
    print_table(
        ("data set", "suite", "task", "rows", "features", "splits", "source"),
        ((n, suite_of[n], d.task, d.rows, d.features, d.splits, d.credit) for n, d in DATASETS.items()),
    )
    print()

    def shown(sizes: Sizes, in_epochs: bool) -> str:
        return f"width {sizes.width}, {sizes.trials} trials, {sizes.budgets[-1]} {'epochs' if in_epochs else 'steps'}"

    print_table(
        (
            "preset",
            "use",
            "splits",
            f"under {PROTOCOL.presets[0].large_rows} rows",
            "larger",
            f"from {PROTOCOL.presets[0].huge_rows}",
            "images",
        ),
        (
            (
                p.name,
                p.summary,
                p.splits,
                *(shown(s, p.in_epochs) for s in (p.small, p.large, p.huge or p.large, p.images)),
            )
            for p in PROTOCOL.presets
        ),
    )
    return 0


def status(options: argparse.Namespace) -> int:
    import numpy as np

    from benchmark.store.folder import RunFolder
    from benchmark.store.scores import Key
    from benchmark.store.study_folder import StudyFolder
    from benchmark.terminal import print_table

    if (study := StudyFolder(options.run)).exists():
        plan = study.manifest()
        print(f"study {plan.study}, preset {plan.preset}, seed {plan.seed}, protocol {plan.protocol}")
        states = {key: "done" if study.has_done(key) else "to do" for key in plan.pieces}
        print_table(("piece", "state"), states.items())
        return 0
    folder = RunFolder(options.run)
    manifest, scores = folder.manifest(), folder.scores()
    rows, journal = [], folder.journals()
    for dataset, methods in manifest.cells.items():
        splits = manifest.datasets[dataset].splits
        for method in methods:
            cells = scores.loc[(scores["dataset"] == dataset) & (scores["method"] == method), "status"]
            planned = [Key(dataset, s, method, *each) for s in range(splits) for each in manifest.repeats]
            trials = sum(len(journal(cell)) for cell in planned)
            ok = int((cells == "ok").sum())
            rows.append((dataset, method, ok, len(cells) - ok, len(planned) - len(cells), trials))
    print(", ".join(f"{key} {value}" for key, value in manifest.described().items()))
    print_table(("data set", "method", "ok", "failed", "to do", "trials in journals"), rows)
    ok, failed, to_do = np.sum([row[2:5] for row in rows], axis=0)
    print(f"Cells: {ok} ok, {failed} failed, {to_do} to do.")
    return 0


def data(options: argparse.Namespace) -> int:
    from benchmark.data.catalog import DATASETS, FILES, SUITES, fetch, locate, members
    from benchmark.terminal import print_table

    def place(name: str) -> str:
        files = fetch(name) if options.names else locate(name)
        found = [path for path in files if path]
        if len(found) == len(files):
            return str(found[0] if len(found) == 1 else found[0].parent)
        state = f"{len(found)} of {len(files)} files in {found[0].parent}" if found else "missing"
        return f"{state}: `data {name}` downloads it"

    names = [each for name in options.names for each in (members(name) if name in SUITES else [name])]
    print_table(("data set", "place"), [(name, place(name)) for name in names or DATASETS | FILES])
    return 0


def add_check(add: AddCommand) -> None:
    parser = add(
        "check", "Test a method or a tuner against the contract, in seconds, and explain what is wrong."
    )
    parser.add_argument("method", metavar="FILE.py:Class", help="or the name of a built-in one")
    parser.add_argument("--images", action="store_true", help="give it images in place of tables")
    parser.set_defaults(command=check)


def check(options: argparse.Namespace) -> int:
    from benchmark import api

    return 0 if api.check(options.method, images=options.images) else 1


def add_speed(add: AddCommand) -> None:
    parser = add(
        "speed", "Measure training on one core, against the core's peak and against JAX if it is installed."
    )
    parser.add_argument("--seconds", type=float, default=3.0, help="time for each measurement (default: 3)")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--run", nargs="+", metavar="DATASET", help="measure whole quick runs of bpd, with one worker and two"
    )
    instead.add_argument("--images", action="store_true", help="measure the CNN")
    instead.add_argument(
        "--gpu", action="store_true", help="measure tables and the CNN on a GPU, beside all cores"
    )
    instead.add_argument("--driver", action="store_true", help="measure the driver of a large run")
    instead.add_argument("--objective", metavar="DATASET", help="measure calls of benchmark.objective")
    instead.add_argument("--fit", action="store_true", help="measure the fit and predict commands")
    parser.set_defaults(command=speed)


def speed(options: argparse.Namespace) -> int:
    from benchmark.speed.gpu import measure_gpu
    from benchmark.speed.steps import measure_images, measure_steps
    from benchmark.speed.whole_run import measure_driver, measure_objective, measure_own_table, measure_run
    from benchmark.terminal import print_table

    if not 0 <= options.seconds < math.inf or (options.driver and not options.seconds):
        raise InputError(f"--seconds must be a positive number, not {options.seconds}.")
    if options.run:
        sections = measure_run(options.run)
    elif options.driver:
        sections = measure_driver(options.seconds)
    elif options.objective:
        sections = measure_objective(options.objective)
    elif options.fit:
        sections = measure_own_table()
    elif options.gpu:
        sections = measure_gpu(options.seconds)
    else:
        sections = (measure_images if options.images else measure_steps)(options.seconds)
    for section in sections:
        print(section.title)
        print_table(section.header, section.rows)
        print(flush=True)
    return 0
