"""The paper's claims about images. Where a study has one seed, the data sets are the independent units."""

from collections.abc import Iterator

import pandas as pd

from methods.core.registry import ALL
from results.scripts.claims.judging import Measure, Missing, Read, claim, wide

SETS = "--dataset mnist fashion-mnist cifar10"
RUN = f"run --method all bpd-bic {SETS}", 3
SEEDS = f"{RUN[0]} --settings-from results/images-quick --seed 1 2", 1.8
TRUNCATION = f"study truncation --run results/images-quick {SETS} --train-images 1000", 1.1
BASELINES = list(ALL[1:])


def _errors(read: Read, methods: list[str]) -> pd.DataFrame:
    """In percent, of the median method: data sets x depths. A network that diverged gets every image wrong."""
    rows = read("truncation", "points").fillna({"error": 1})
    return 100 * rows[rows["method"].isin(methods)].pivot_table("error", "dataset", "max_depth", "median")


@claim(9, "From 10 up, the truncation level has no effect.", *TRUNCATION)
def flat(read: Read) -> Iterator[Measure]:
    errors = _errors(read, ["bpd"])
    yield Measure("Error at level 50 minus that at 10, in points", errors[50] - errors[10], -2, 2)


@claim(10, "On few images, methods underfit with 5 layers, and deep baselines overfit.", *TRUNCATION)
def overfit(read: Read) -> Iterator[Measure]:
    everyone, baselines = _errors(read, list(ALL)), _errors(read, BASELINES)
    yield Measure("Error with 5 layers minus that with 10, in points", everyone[5] - everyone[10], 0)
    yield Measure("The baselines' with 50 minus theirs with 10", baselines[50] - baselines[10], 0)


def _lead(values: pd.DataFrame, method: str, others: list[str]) -> tuple[str, pd.Series]:
    """The best of the others, and how much lower the method's values are than its."""
    best = values[others].mean().idxmin()
    return best, values[best] - values[method]


@claim(11, "It has the lowest error on the image sets.", *SEEDS)
def lowest_error(read: Read) -> Iterator[Measure]:
    """Over three final models of one search."""
    finals = pd.concat(read(folder, "scores") for folder in ("images-quick", "images-seeds"))
    if finals.groupby(["dataset", "method"])["seed"].nunique().min() < 3:
        raise Missing("images-seeds")
    for dataset, rows in finals.groupby("dataset"):
        best, lead = _lead(100 * wide(rows, "error", "method"), "bpd", BASELINES)
        yield Measure(f"The error of `{best}` minus ours on {dataset}, in points", lead, 0, best_of=7)


@claim(12, "It needs orders of magnitude less computing.", *RUN)
def cheaper(read: Read) -> Iterator[Measure]:
    rows = read("images-quick", "scores")
    seconds, errors = (wide(rows, value, "method", ["dataset", "seed"]) for value in ("seconds", "error"))
    best, _ = _lead(errors, "bpd", BASELINES)
    yield Measure(
        f"The time of the best baseline, `{best}`, over ours, search included",
        seconds[best] / seconds["bpd"],
        10,
    )


@claim(13, "At 64 channels it uses 6 layers, and about 10% of the units.", f"study width {SETS}", 0.3)
def six_layers(read: Read) -> Iterator[Measure]:
    rows = read("width", "points").query("width == 64 and method == 'bpd' and dataset != 'svhn'")
    yield Measure("Layers", rows["depth"], 4.5, 7.5)
    yield Measure("Active units, in percent of 50 layers", 100 * rows["active_share"], 5, 15)


@claim(
    14,
    "Narrower networks grow deeper, and from 128 units up the width has no effect.",
    "study width-mlp",
    0.2,
)
def narrower_is_deeper(read: Read) -> Iterator[Measure]:
    rows = read("width-mlp", "points").query("method == 'bpd'")
    depth = wide(rows.assign(seed=rows.groupby("width").cumcount()), "depth", "width")
    yield Measure("An MLP's layers at width 16 minus those at 128", depth[16] - depth[128], 0)
    yield Measure("At 128 minus those at 512", depth[128] - depth[512], -1.5, 1.5)


@claim(
    15,
    "It has the lowest ECE under rotation, and ensembles are best under corruption.",
    "study shift --run results/images-quick",
    0.3,
)
def under_shift(read: Read) -> Iterator[Measure]:
    """These intervals are over angles and over kinds of corruption, and so leave out the chance in training."""
    rows = read("shift", "scores").query("level > 0")
    best, lead = _lead(wide(rows.query("dataset == 'mnist'"), "ece", "method", "level"), "bpd", BASELINES)
    yield Measure(
        f"The ECE of `{best}` minus ours on turned digits, over the angles of one model each",
        lead,
        0,
        best_of=7,
    )
    losses = -wide(rows.query("dataset == 'cifar10'"), "ll", "method", "change")
    best, lead = _lead(losses, "ensemble", [each for each in ALL if each != "ensemble"])
    yield Measure(
        f"The ensemble's LL minus that of `{best}` on CIFAR-10, over the corruptions", lead, 0, best_of=7
    )
