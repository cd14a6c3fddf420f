"""The `fit` and `predict` commands."""

import argparse
import re
from pathlib import Path

from benchmark.cli.options import AddCommand, add_file_flags, add_flags, keywords, read_options
from benchmark.errors import InputError
from benchmark.execution.loading import load
from benchmark.options import SEVERAL, RunOptions

_DATA = "a table, an .npz file or a folder of images"


def add_commands(add: AddCommand) -> None:
    parser = add("fit", fit)
    parser.add_argument("file", type=Path, metavar="FILE", help=_DATA)
    add_flags(parser, "out", required=True, metavar="MODEL", help="the folder to save the model as")
    one = "see `list`, or FILE.py:Class"
    add_flags(parser, "method", default="bpd", nargs=None, action="store", help=one)
    bounds = "of the target, such as 0 inf; inf or none leaves a side open"
    parser.add_argument("--bounds", nargs=2, type=_bound, metavar=("LOW", "HIGH"), help=bounds)
    parser._negative_number_matcher = re.compile(r"-(\.?[0-9]|inf)")  # or it takes -inf for an option
    add_flags(parser, "workers", default=1)
    add_flags(parser, "device", "preset", "seed")
    add_file_flags(parser)

    parser = add("predict", predict)
    flag = parser.add_argument
    flag("model", type=Path, metavar="MODEL")
    flag("file", type=Path, metavar="FILE", help=_DATA)
    flag("--out", type=Path, required=True, metavar="CSV")
    flag("--level", type=float, default=0.95, help="of the interval or the set (default: 0.95)")
    further = "also give these, such as 0.1 0.9"
    flag("--quantiles", type=float, default=[], metavar="LEVEL", help=further, **SEVERAL)
    flag("--keep", default=[], metavar="COLUMN", help="copy these columns into the predictions", **SEVERAL)
    flag("--method", metavar="FILE.py:Class", help="the code of a model fitted with your own method")
    flag("--mean-weights", action="store_true", help="for dropout: one pass without masks")
    flag("--dropout-rate", type=float, metavar="P", help="for dropout: in place of the trained rate")
    add_flags(parser, "device", default="cpu")
    add_file_flags(parser, training=False)


def fit(arguments: argparse.Namespace) -> int:
    """Tune and train one method on your own data, score it on held-out rows, and save it."""
    load("benchmark.models.appraisal")
    from benchmark.models.appraisal import fit_and_appraise
    from benchmark.models.saving import check_destination
    from benchmark.runs.plan import make_plans

    if arguments.method == "all":
        raise InputError("`fit` takes one method; compare them all with `run --method all --dataset FILE`.")
    check_destination(arguments.out)
    if any(
        each.name == "models" and each.with_name("run.json").exists()
        for each in arguments.out.resolve().parents
    ):
        raise InputError(f"{arguments.out} is among a run's own models; give another place.")
    options = RunOptions(**keywords(arguments), dataset=arguments.file, splits=1)
    fit_and_appraise(make_plans(options)[0], options, arguments.bounds, arguments.out)
    return 0


def _bound(text: str) -> float | None:
    return None if text.lower() in ("none", "") else float(text)


def predict(arguments: argparse.Namespace) -> int:
    """Predict with a saved model: a row of output for every row of input, in order."""
    load("benchmark.models.saving")
    from benchmark.models.saving import load_model
    from benchmark.models.writing import check_output, write_predictions
    from benchmark.reading.new_data import read_file

    out = arguments.out
    check_output(out, arguments.file)
    model = load_model(arguments.model, arguments.method, arguments.device)
    new = read_file(model.schema, arguments.file, read_options(arguments), arguments.keep)
    chosen = {"mean_weights": arguments.mean_weights, "dropout_rate": arguments.dropout_rate}
    cautions = write_predictions(model, new, out.resolve(), arguments.level, arguments.quantiles, **chosen)
    for remark in (*new.remarks, *cautions):
        print(remark.text)
    print(f"Predictions for {new.rows:,} rows: {out}")
    return 0
