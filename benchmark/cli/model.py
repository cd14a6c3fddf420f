"""The `fit` and `predict` commands."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.cli.options import (
    AddCommand,
    add_device_option,
    add_file_options,
    add_training_options,
    read_options,
)
from benchmark.errors import InputError

_DATA = "a table, an .npz file or a folder of images"
_ENOUGH_TO_CALIBRATE = 250


def add_fit_and_predict(add: AddCommand) -> None:
    parser = add("fit", "Tune and train one method on your own data, score it on held-out rows, and save it.")
    parser.add_argument("file", type=Path, metavar="FILE", help=_DATA)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help="the folder to save the model as"
    )
    parser.add_argument(
        "--method", default="bpd", metavar="NAME", help="see `list`, or FILE.py:Class (default: bpd)"
    )
    bounds = "of the target, such as 0 inf; inf or none leaves a side open"
    parser.add_argument("--bounds", nargs=2, type=_bound, metavar=("LOW", "HIGH"), help=bounds)
    parser._negative_number_matcher = re.compile(r"-(\.?[0-9]|inf)")  # or it takes -inf for an option
    add_training_options(parser, default_workers=1)
    add_file_options(parser, training=True)
    parser.set_defaults(command=fit)

    parser = add("predict", "Predict with a saved model: a row of output for every row of input, in order.")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help=_DATA)
    parser.add_argument("--out", type=Path, required=True, metavar="CSV")
    parser.add_argument(
        "--level", type=float, default=0.95, help="of the interval or the set (default: 0.95)"
    )
    further: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument(
        "--quantiles", type=float, metavar="LEVEL", help="also give these, such as 0.1 0.9", **further
    )
    parser.add_argument("--keep", metavar="COLUMN", help="copy these columns into the predictions", **further)
    parser.add_argument(
        "--method", metavar="FILE.py:Class", help="the code of a model fitted with your own method"
    )
    parser.add_argument("--mean-weights", action="store_true", help="for dropout: one pass without masks")
    parser.add_argument(
        "--dropout-rate", type=float, metavar="P", help="for dropout: in place of the trained rate"
    )
    add_device_option(parser, "cpu")
    add_file_options(parser, training=False)
    parser.set_defaults(command=predict)


def fit(options: argparse.Namespace) -> int:
    from benchmark.data.dataset import Split
    from benchmark.execution.workers import WorkerRequest, local_workers
    from benchmark.models.appraisal import described
    from benchmark.models.fitting import checked_bounds, fit_model, hints
    from benchmark.models.saving import PAGE, check_destination, save_model
    from benchmark.runs.request import FileRequest, Request
    from benchmark.terminal import plain_console, print_table

    if options.method == "all":
        raise InputError("`fit` takes one method; compare them all with `run --method all --dataset FILE`.")
    check_destination(options.out)
    files = FileRequest(options.target, options.task, options.group, options.time, read_options(options))
    wanted = WorkerRequest(options.workers, options.device)
    request = Request(
        [options.method], None, [options.file], files, options.preset, splits=1, seed=options.seed
    )
    plan = request.plan()
    workers = local_workers(wanted.suited_to(plan.datasets))
    (cell,), console = plan.on(workers.device).cells(), plain_console()
    dataset, bounds = cell.dataset, checked_bounds(options.bounds, cell.dataset)
    for remark in dataset.remarks:
        console.print(remark)
    model = fit_model(cell, plan.preset, workers, console, bounds)
    save_model(model, options.out)  # before anything else can go wrong
    remarks, rows = hints(model, dataset), len(dataset.splits[0].test)
    if model.known:
        kept = model
        if dataset.rule.looks_ahead:
            remarks.append(
                "The latest rows matter most, so the saved model was fitted again with the held-out ones."
            )
            whole = Split((split := dataset.splits[0]).train, split.test, split.test[:0])
            again = replace(cell, dataset=replace(dataset, splits=(whole,)))
            kept = fit_model(again, plan.preset, workers, console, bounds)
        model, appraisal = described(model, kept, dataset, remarks, options.out)
        remarks, rows = [appraisal.verdict(), *appraisal.cautions(), *remarks], len(appraisal.rows)

    console.print(f"\nScores on {rows:,} held-out rows:")
    print_table(list(model.scores), [[f"{value:.4g}" for value in model.scores.values()]], console)
    if "coverage95" in model.scores:
        console.print(f"The 95% intervals cover {model.scores['coverage95']:.1%} of them.")
        if (
            few := len(dataset.splits[0].train if model.known else dataset.splits[0].validation)
        ) < _ENOUGH_TO_CALIBRATE:
            console.print(f"Only {few} rows validated the search, so the widths of the intervals are rough.")
    for remark in remarks:
        console.print(remark)
    if model.depth is not None:
        console.print(f"{'Inferred' if cell.recipe.infers_depth else 'Searched'} depth: {model.depth:.3g}")
    console.print(f"Model: {options.out}" + (f"\nPage: {options.out / PAGE}" if model.known else ""))
    return 0


def _bound(text: str) -> float | None:
    return None if text.lower() in ("none", "") else float(text)


def predict(options: argparse.Namespace) -> int:
    from benchmark.models.output import write_predictions
    from benchmark.models.saving import load_model
    from benchmark.reading.new_data import read_file

    out = options.out.resolve()
    if out == options.file.resolve() or (out.parent == options.model.resolve() and out.suffix != ".csv"):
        raise InputError(
            f"Writing to {options.out} could overwrite the input or the model; give another --out."
        )
    if out.is_dir():
        raise InputError(f"{options.out} is a folder; give --out the name of a CSV file.")
    model = load_model(options.model, options.method, options.device)
    new = read_file(model.schema, options.file, read_options(options), options.keep)
    chosen = {"mean_weights": options.mean_weights, "dropout_rate": options.dropout_rate}
    cautions = write_predictions(model, new, out, options.level, options.quantiles, **chosen)
    for remark in (*new.remarks, *cautions):
        print(remark)
    print(f"Predictions for {new.rows:,} rows: {options.out}")
    return 0
