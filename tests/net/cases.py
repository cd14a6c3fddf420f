"""What both sides do, through commands and the public API alone. Each case leaves files, which are compared.

One side is one run of this file as a script: `cases.py TREE FOLDER CASE...`, with TREE on the PYTHONPATH. A case
works in FOLDER/CASE, and that folder gets its name only when the case has finished.
"""

import contextlib
import json
import pickle
import runpy
import shlex
import shutil
import sys
import time
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

CASES = {}
ON_REQUEST = ("two-workers", "uci")
"""Cases that are too slow to run unless they are named."""

NETWORKS = "all bpd-bic plain"
SMOKE = "--preset smoke --workers 1 --device cpu"


def case(function):
    CASES[function.__name__.replace("_", "-")] = function
    return function


class FirstFigure(BaseException):
    """A command has stored its results, and begun its report."""


def command(line):
    """Do what `python -m benchmark LINE` does, in this process."""
    with mock.patch("sys.argv", ["benchmark", *shlex.split(line)]):
        try:
            runpy.run_module("benchmark", run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"`{line}` ended with status {stop.code}") from None


def without_report(line):
    """Stop a command at its first figure, since drawing takes longer than a small run."""
    stop = mock.patch("matplotlib.figure.Figure.__init__", side_effect=FirstFigure)
    with stop, contextlib.suppress(FirstFigure):
        command(line)


def run(line, out="run", sizes=None):
    """A run in which every cell must succeed. `sizes` is the TOML text that changes the smoke preset."""
    if sizes:
        Path("sizes.toml").write_text(f'base = "smoke"\n{sizes}\n')
        line += " --preset sizes.toml"
    without_report(f"run {SMOKE} --out {out} {line}")
    scores = pd.read_csv(Path(out, "scores.csv"))
    if scores.empty or (scores["status"] != "ok").any():
        raise RuntimeError(f"Cells failed: {set(scores['reason'].dropna())}")
    return scores


def study(name, options=""):
    without_report(f"study {name} {SMOKE} --out {name} {options}")
    if pd.read_csv(Path(name, "summary.csv")).empty:
        raise RuntimeError(f"The study {name} has no results.")


def own(*classes):
    shutil.copy(Path(__file__).with_name("own.py"), "own.py")
    return " ".join(f"own.py:{name}" for name in classes)


def rough_table(rows=150):
    """A table with gaps, a category, a date and groups. `price` is positive, and `grade` has three classes."""
    random = np.random.default_rng(0)
    size, kind = random.lognormal(size=rows).round(3), random.choice(["a", "b", "c"], rows)
    price = (size + (kind == "b") + 0.3 * random.lognormal(size=rows)).round(3)
    return pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, size),
            "kind": kind,
            "day": pd.date_range("2020-01-01", periods=rows, freq="3D"),
            "site": random.integers(20, size=rows),
            "price": price,
            "grade": np.array(["low", "middle", "high"])[np.digitize(price, [1.3, 2.3])],
        }
    )


def table_file(target):
    other = "grade" if target == "price" else "price"
    rough_table().drop(columns=other).to_csv(f"{target}.csv", index=False)
    return f"{target}.csv --target {target}"


def image_file():
    from sklearn.datasets import load_digits

    digits = load_digits(n_class=4)
    np.savez("images.npz", X=(15 * digits.images[:200, None]).astype(np.uint8), y=digits.target[:200])
    return "images.npz"


@case
def regression():
    run(f"--method {NETWORKS} --dataset diabetes --splits 2")


@case
def classification():
    run(f"--method {NETWORKS} --dataset {table_file('grade')}")


@case
def rivals():
    sizes = "trials = [2, 1]"
    run("--method catboost ngboost gp laplace --dataset " + table_file("price"), "regression", sizes)
    run("--method catboost ngboost laplace --dataset " + table_file("grade"), "classification", sizes)


@case
def own_methods():
    methods = own("Module", "FixedGates", "Variant", "Forest")
    sizes = "budgets = [10, 30]\ntrials = [4, 2]"
    run(f"--method {methods} {own('Hooked')} --dataset diabetes", "regression", sizes)
    run(f"--method {methods} --dataset {table_file('grade')}", "classification", sizes)


@case
def cohorts():
    """Six splits are one whole batch of five, and one split alone."""
    run(f"--method {own('LearntGates')} --dataset diabetes --splits 6")
    run(f"--method {own('LearntGates')} --dataset {table_file('grade')} --splits 2", "classification")


@case
def tuners():
    """With trials enough for BOHB and TPE to model the space."""
    names = f"bohb hyperband tpe random default {own('Greedy')}"
    sizes = "budgets = [10, 30, 90]\ntrials = 36"
    scores = run(f"--method bpd dropout --dataset diabetes --tuner {names}", sizes=sizes)
    if not scores.query("tuner in ('bohb', 'tpe')")["model_based"].all():
        raise RuntimeError("A tuner made no pick from its model.")
    run(f"--method bpd {own('Variant')} --dataset diabetes --settings-from run", "settings-from", sizes)


@case
def splittings():
    price = table_file("price")
    run(f"--method bpd --dataset {price} --group site --splits 2 --seed 0 1", "by-group")
    run(f"--method bpd --dataset {price} --time day --splits 2", "by-time")
    run(f"--method bpd --dataset {price} --folds kind", "by-folds")


@case
def quick():
    """The default preset's own sizes, which are long enough for depths to grow and shrink."""
    run("--method bpd --dataset yacht --splits 1 --preset quick")


@case
def report():
    """The Python API's `run`, and the tables of its report."""
    import benchmark

    with mock.patch("matplotlib.figure.Figure.savefig", write_no_picture):
        scores = benchmark.run(
            ["bpd", "dropout"],
            dataset="diabetes",
            preset="smoke",
            splits=3,
            workers=1,
            device="cpu",
            out="run",
        )
    scores.to_csv("returned.csv")
    loaded = benchmark.load_run("run")
    loaded.trials.to_csv("trials.csv")
    loaded.predictions("diabetes", "bpd", 0, whole=True).to_csv("predictions.csv")


def write_no_picture(figure, target, **options):
    if isinstance(target, str | Path):
        Path(target).touch()


@case
def objective():
    import benchmark

    found = {}
    for method in ("bpd", "ensemble", own("Module"), own("Forest")):
        cell = benchmark.objective(method, "diabetes", split=1, preset="smoke")
        cell.space.seed(0)
        configs = [dict(each) for each in cell.space.sample_configuration(3)]
        scores = [*cell(configs, cell.budgets[0]), cell(configs[0])]
        found[method] = {"scores": scores, "spent": cell.spent, "test": cell.test(configs[0])}
    Path("objective.json").write_text(json.dumps(found, default=float))


@case
def images():
    methods = f"bpd bpd-bic sdepth concrete dun {own('Module', 'LearntGates')}"
    run(f"--method {methods} --dataset {image_file()}", sizes="budgets = [4, 12]")


@case
def image_studies():
    """Cells on built-in images, which are augmented, and the studies of their saved models."""
    run("--method bpd --dataset mnist", sizes="budgets = [4, 12]")
    study("shift", "--run run")


@case
def fit_table():
    for name, options in {
        "bounded": f"{table_file('price')} --bounds 0 inf",
        "by-time": f"{table_file('price')} --time day --method dropout",
        "classes": f"{table_file('grade')} --method dun",
    }.items():
        with mock.patch("matplotlib.figure.Figure.savefig", write_no_picture):
            command(f"fit {options} {SMOKE} --out {name}")
    command("predict bounded price.csv --quantiles 0.1 0.9 --out bounded.csv")
    command("predict by-time price.csv --mean-weights --out by-time.csv")
    command("predict classes grade.csv --level 0.8 --out classes.csv")


@case
def fit_images():
    command(f"fit {image_file()} {SMOKE} --out model")
    command("predict model images.npz --out predictions.csv")


@case
def estimators():
    import benchmark

    table = rough_table()
    x, weights = table.drop(columns=["price", "grade"]), 1 + table["site"] % 2
    regressor = benchmark.Regressor(preset="smoke", device="cpu", bounds=(0, None))
    regressor.fit(x, table["price"], sample_weight=weights).save("regressor")
    classifier = benchmark.Classifier("ensemble", preset="smoke", device="cpu", random_state=1)
    classifier.fit(x, table["grade"], groups=table["site"]).save("classifier")
    forest = benchmark.Regressor(own("Forest"), preset="smoke", device="cpu").fit(x, table["price"])
    np.savez(
        "predictions.npz",
        moments=regressor.predict(x, return_std=True),
        interval=regressor.predict_interval(x),
        density=regressor.log_density(x, table["price"]),
        loaded=benchmark.load("regressor").predict(x),
        unpickled=pickle.loads(pickle.dumps(regressor)).predict(x),
        probabilities=classifier.predict_proba(x),
        sets=classifier.predict_set(x),
        forest=forest.predict_quantiles(x, [0.1, 0.9]),
    )


@case
def own_loop():
    """`BPD` as an ordinary torch module."""
    import torch

    from benchmark import BPD

    torch.manual_seed(0)
    x = torch.randn(64, 2)
    network = BPD(2, rows=len(x), width=8, truncation=4)
    optimiser = torch.optim.AdamW(network.parameter_groups(), lr=0.01)
    for _ in range(20):
        optimiser.zero_grad()
        network.loss(x, x.prod(1)).backward()
        optimiser.step()
    np.savez("draws.npz", **{name: each.detach() for name, each in network.eval()(x, draws=4).items()})


for _name in ("synthetic", "depth", "truncation", "width", "width-mlp", "continual", "mc-dropout", "poster"):
    CASES[_name] = lambda name=_name: study(name)


@case
def two_workers():
    """On a local Ray."""
    methods = f"bpd ensemble {own('Module', 'LearntGates', 'Forest')}"
    run(f"--method {methods} --dataset diabetes --splits 2 --workers 2")


@case
def uci():
    run("--method bpd --suite uci --preset quick")


def make(name, folder):
    """Run one case, with its output in a log, and say whether it finished."""
    work, log = folder / f"{name}.unfinished", folder / f"{name}.log"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    with log.open("w") as stream, contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
        try:
            with contextlib.chdir(work):
                CASES[name]()
        except Exception:
            traceback.print_exc()
            return False
    work.rename(folder / name)
    return True


def main(tree, folder, *names):
    for name in names:
        start = time.perf_counter()
        word = "made" if make(name, Path(folder)) else "FAILED"
        print(f"  {word} {name} in {time.perf_counter() - start:.1f} s", flush=True)
    for name, module in list(sys.modules.items()):
        ours = name.partition(".")[0] in ("benchmark", "methods", "search_spaces", "analysis")
        if ours and not Path(getattr(module, "__file__", None) or tree).is_relative_to(tree):
            shutil.rmtree(folder)
            sys.exit(f"{name} was imported from {module.__file__}, which is not in {tree}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
