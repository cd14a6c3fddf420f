"""The `fit` and `predict` commands."""

import argparse
from pathlib import Path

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


def register(add: AddCommand) -> None:
    parser = add("fit", "Tune and train one method on your own data, score it on held-out rows, and save it.")
    parser.add_argument("file", type=Path, metavar="FILE", help=_DATA)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help="the folder to save the model as"
    )
    parser.add_argument(
        "--method", default="bpd", metavar="NAME", help="see `list`, or FILE.py:Class (default: bpd)"
    )
    add_training_options(parser, default_workers=1)
    add_file_options(parser, training=True)
    parser.set_defaults(command=fit)

    parser = add("predict", "Predict with a saved model: a row of output for every row of input, in order.")
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help=_DATA)
    parser.add_argument("--out", type=Path, required=True, metavar="CSV")
    parser.add_argument("--level", type=float, default=0.95, help="of the interval (default: 0.95)")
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
    from benchmark.execution.workers import WorkerRequest, local_workers
    from benchmark.models.fitting import fit_model
    from benchmark.models.saving import check_destination, save_model
    from benchmark.runs.request import FileRequest, Request
    from benchmark.store.documents import protocol_for
    from benchmark.terminal import plain_console, print_table

    if options.method == "all":
        raise InputError("`fit` takes one method; compare them all with `run --method all --dataset FILE`.")
    check_destination(options.out)
    files = FileRequest(options.target, options.task, options.group, options.time, read_options(options))
    workers = local_workers(WorkerRequest(options.workers, options.device))
    request = Request(
        [options.method], None, [options.file], files, options.preset, splits=1, seed=options.seed
    )
    plan = request.plan(protocol_for(options.out, options.protocol))
    (bundle,), console = plan.on(workers.device).bundles(), plain_console()
    for remark in bundle.dataset.remarks:
        console.print(remark)
    model = fit_model(bundle, plan.preset.name, workers, console)
    save_model(model, options.out)

    console.print(f"\nScores on {len(bundle.dataset.splits[0].test):,} held-out rows:")
    print_table(list(model.scores), [[f"{value:.4g}" for value in model.scores.values()]], console)
    if "coverage95" in model.scores:
        console.print(f"The 95% intervals cover {model.scores['coverage95']:.1%} of them.")
        if (few := len(bundle.dataset.splits[0].validation)) < _ENOUGH_TO_CALIBRATE:
            console.print(f"Only {few} rows validated the search, so the widths of the intervals are rough.")
    if model.depth is not None:
        console.print(f"{'Inferred' if bundle.recipe.infers_depth else 'Searched'} depth: {model.depth:.3g}")
    console.print(f"Model: {options.out}")
    return 0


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
    new = read_file(model.schema, options.file, read_options(options))
    write_predictions(
        model, new, out, options.level, mean_weights=options.mean_weights, dropout_rate=options.dropout_rate
    )
    for remark in new.remarks:
        print(remark)
    print(f"Predictions for {new.rows:,} rows: {options.out}")
    return 0
