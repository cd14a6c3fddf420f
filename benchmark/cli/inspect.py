"""The commands that only look: `list`, `status`, `data`, `check` and `speed`."""

import argparse
import ast
import math
import pkgutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark.cli.options import AddCommand
from benchmark.errors import InputError
from benchmark.execution.loading import load
from benchmark.presets import Preset
from benchmark.protocol import PROTOCOL
from benchmark.terminal import print_table
from methods.core.registry import BUILT_IN

_MEASURES = {
    "interfaces": "benchmark.speed.interfaces:measure_interfaces",
    "run": "benchmark.speed.whole_run:measure_run",
    "driver": "benchmark.speed.whole_run:measure_driver",
    "gpu": "benchmark.speed.gpu:measure_gpu",
    "images": "benchmark.speed.steps:measure_images",
    "seconds": "benchmark.speed.steps:measure_steps",
}
"""The flags of `speed`, and what each measures."""


def add_commands(add: AddCommand) -> None:
    add("list", list_all)
    add("status", status).add_argument("run", type=Path, metavar="DIR")
    names = "data sets or suites to download if missing"
    add("data", data).add_argument("names", nargs="*", metavar="NAME", help=names)

    parser = add("check", check)
    parser.add_argument("method", metavar="FILE.py:Class", help="or the name of a built-in one")
    parser.add_argument("--images", action="store_true", help="give it images in place of tables")

    parser = add("speed", speed)
    parser.add_argument("--seconds", type=float, default=3.0, help="time for each measurement (default: 3)")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--run", nargs="+", metavar="DATASET", help="measure quick runs of bpd, on one worker and two")
    either("--images", action="store_true", help="measure the CNN")
    either("--gpu", action="store_true", help="measure tables and the CNN on a GPU, beside all cores")
    either("--driver", action="store_true", help="measure the driver of a large run")
    every = "measure every command and public function, or those named, beside its floor"
    either("--interfaces", nargs="*", metavar="NAME", help=every)


def list_all(arguments: argparse.Namespace) -> int:
    """List the methods, data sets and presets."""
    from benchmark.data.catalog import DATASETS, SUITES

    print_table(("method", "what it is"), [(name, _first_line(home)) for name, home in BUILT_IN.items()])
    print()
    datasets = []
    for name, each in DATASETS.items():
        suites = ", ".join(label for label, suite in SUITES.items() if name in suite.datasets)
        datasets.append((name, suites, each.task, each.rows, each.features, each.splits, each.credit))
    print_table(("data set", "suite", "task", "rows", "features", "splits", "source"), datasets)
    print()
    presets = []
    for preset in PROTOCOL.presets:
        unit = "epochs" if preset.in_epochs else "steps"
        sizes = (preset.small, preset.large, preset.huge or preset.large, preset.images)
        shown = [f"width {each.width}, {each.trials} trials, {each.budgets[-1]} {unit}" for each in sizes]
        presets.append((preset.name, preset.summary, preset.splits, *shown))
    tables = (f"under {Preset.large_rows} rows", "larger", f"from {Preset.huge_rows}")
    print_table(("preset", "use", "splits", *tables, "images"), presets)
    return 0


def _first_line(home: str) -> str:
    """Read the start of the docstring of a method's file, which would import torch if it were run."""
    spec: Any = find_spec(home.partition(":")[0])
    return (ast.get_docstring(ast.parse(Path(spec.origin).read_bytes())) or "").partition("\n")[0]


def status(arguments: argparse.Namespace) -> int:
    """Show how far a run or a study has come."""
    from benchmark.store.folder import RunFolder
    from benchmark.store.scores import Key
    from benchmark.store.study_folder import StudyFolder

    if (study := StudyFolder(arguments.run)).exists():
        plan = study.manifest()
        print(f"study {plan.study}, preset {plan.preset}, seed {plan.seed}, protocol {plan.protocol}")
        states = {key: "done" if study.has_done(key) else "to do" for key in plan.pieces}
        print_table(("piece", "state"), states.items())
        return 0
    folder = RunFolder(arguments.run)
    manifest, scores = folder.manifest(), folder.scores()
    rows, journal = list[tuple](), folder.journals()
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
    ok, failed, to_do = (sum(row[column] for row in rows) for column in (2, 3, 4))
    print(f"Cells: {ok} ok, {failed} failed, {to_do} to do.")
    return 0


def data(arguments: argparse.Namespace) -> int:
    """Show where the data sets are, and download those that are named."""
    from benchmark.data.catalog import DATASETS, FILES, SUITES, fetch, locate, members

    def place(name: str) -> str:
        files = fetch(name) if arguments.names else locate(name)
        found = [path for path in files if path]
        if len(found) == len(files):
            return str(found[0] if len(found) == 1 else found[0].parent)
        state = f"{len(found)} of {len(files)} files in {found[0].parent}" if found else "missing"
        return f"{state}: `data {name}` downloads it"

    names = [each for name in arguments.names for each in (members(name) if name in SUITES else [name])]
    print_table(("data set", "place"), [(name, place(name)) for name in names or DATASETS | FILES])
    return 0


def check(arguments: argparse.Namespace) -> int:
    """Test a method or a tuner against the contract, in seconds, and explain what is wrong."""
    load("benchmark.checks.contracts")
    from benchmark import api

    return 0 if api.check(arguments.method, images=arguments.images) else 1


def speed(arguments: argparse.Namespace) -> int:
    """Measure training on one core, against the core's peak and against JAX if it is installed."""
    if not 0 <= arguments.seconds < math.inf or (arguments.driver and not arguments.seconds):
        raise InputError(f"--seconds must be a positive number, not {arguments.seconds}.")
    flag = next((each for each in _MEASURES if getattr(arguments, each) not in (None, False)), "seconds")
    given = getattr(arguments, flag)
    sections = pkgutil.resolve_name(_MEASURES[flag])(given if isinstance(given, list) else arguments.seconds)
    for section in sections:
        print(section.title)
        print_table(section.header, section.rows)
        print(flush=True)
    return 0
