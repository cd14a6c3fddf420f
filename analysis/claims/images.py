"""The rules for the paper's claims about images. In its grids, each seed on each data set is a unit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.claims.judging import BASELINES, Measure, Read, leads, rule, wide

_UNITS = ["dataset", "seed"]
_PAPER_DEPTHS = range(5, 51, 5)


def _errors(read: Read, methods: list[str], column: str = "error") -> pd.DataFrame:
    """Give the median method's errors in percent, by depth. A network that diverged gets every image wrong."""
    rows = read("truncation", "points").fillna({column: 1}).set_index("method").loc[methods]
    return 100 * rows.pivot_table(column, _UNITS, "max_depth", "median")


@rule(9)
def flat(read: Read) -> Iterator[Measure]:
    errors = _errors(read, ["bpd"])
    change = 100 * (errors[50] / errors[10] - 1)
    yield Measure("The error's change from level 10 to 50, in percent of it", change, -10, 10)


@rule(10)
def overfit(read: Read) -> Iterator[Measure]:
    """The training error tells a deep network that overfits from one that is slow to learn, which is our fault.

    The paper compares with a method's best depth. Test errors would flatter that, so it only guards against `fails`.
    """
    fitted = _errors(read, BASELINES, "train_error")
    label = "The baselines' training error with 50 layers minus 10, in points"
    yield Measure(label, fitted[50] - fitted[10], high=1, can_fail=False)
    for whose, methods, depth in (("The baselines'", BASELINES, 50), ("The", ["bpd", *BASELINES], 5)):
        errors, label = _errors(read, methods), f"{whose} error with {depth} layers minus that with"
        middle, best = errors.loc[:, 10:25].mean(axis=1), errors.drop(columns=depth).min(axis=1)
        yield Measure(f"{label} 10 to 25, in points", errors[depth] - middle, 0, can_fail=False)
        yield Measure(f"{label} the best other depth, in points", errors[depth] - best, 0)


@rule(11)
def lowest_error(read: Read) -> Iterator[Measure]:
    """The units are the final models of one search."""
    finals = pd.concat(read(folder, "scores") for folder in ("images-quick", "images-seeds"))
    for dataset, rows in finals.groupby("dataset"):
        errors = 100 * wide(rows, "error", "method").clip(upper=1)
        yield from leads(f"The error of {{}} minus ours on {dataset}, in points", errors, BASELINES)


@rule(12)
def cheaper(read: Read) -> Iterator[Measure]:
    """One `bpd` at any level from 10 stands against a baseline at all ten depths, whose times are interpolated.

    Seeds may share a program and its clock, so the units are data sets. One order of magnitude is enough.
    """
    seconds = wide(read("truncation", "points"), "seconds", "max_depth", ["method", "dataset"])
    sweeps = seconds.apply(lambda row: np.interp(_PAPER_DEPTHS, row.index, row).sum(), axis=1)
    ratios = sweeps.unstack().loc[BASELINES] / seconds.loc["bpd"].loc[:, 10:].median(axis=1)
    yield Measure("The time of the median baseline's sweep over that of one `bpd`", ratios.median(), 10)
    yield Measure("The cheapest baseline's", ratios.min())
    yield Measure("The dearest's", ratios.max())


def _by_width(read: Read, value: str) -> pd.DataFrame:
    """The paper gives SVHN another depth than the rest."""
    rows = read("width", "points").query("method == 'bpd' and dataset != 'svhn'")
    return wide(rows, value, "width", _UNITS)


@rule(13)
def six_layers(read: Read) -> Iterator[Measure]:
    depth, share = _by_width(read, "depth"), 100 * _by_width(read, "active_share")
    yield Measure("Layers", depth[64], 4.5, 7.5, can_fail=False)
    yield Measure("Active units, in percent of 50 layers", share[64], 5, 15, can_fail=False)


@rule(14)
def narrower_is_deeper(read: Read) -> Iterator[Measure]:
    """`depth` would rise with the width under an unchanged posterior, so layers count from one probability on."""
    depth, share = _by_width(read, "open_layers"), 100 * _by_width(read, "active_share")
    yield Measure("Layers at 16 channels minus those at 128", depth[16] - depth[128], 0)
    yield Measure("Layers at 128 channels minus those at 256", depth[128] - depth[256], -1.5, 1.5)
    yield Measure("The active share at 16 minus that at 256, in points", share[16] - share[256], -5, 5)


@rule(15)
def under_shift(read: Read) -> Iterator[Measure]:
    """The units are seeds, each with its mean over angles or corruptions. The paper speaks of large angles."""
    rows = read("shift", "scores")
    turned = wide(rows.query("dataset == 'mnist' and level >= 60"), "ece", "method")
    yield from leads("The ECE of {} minus ours, on digits turned 60 degrees or more", turned, BASELINES)
    ll = wide(rows.query("dataset == 'cifar10' and level > 0"), "ll", "method")
    ahead = ll.sub(ll[BASELINES].median(axis=1), axis=0)
    yield Measure("Our LL on corrupted CIFAR-10 minus the median baseline's", ahead["bpd"], -0.1)
    yield Measure("The ensemble's", ahead["ensemble"])
