"""The rules for the claims that are tested on tables and on one curve."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.claims.judging import BASELINES, Measure, Read, lead, rule, wide


@rule(1)
def tends_to_bic(read: Read) -> Iterator[Measure]:
    rows = read("depth", "networks").query("method == 'bpd' and target == 'real'")
    ratios = wide(rows.assign(ratio=rows["kl"] / rows["bic"]), "ratio", "rows")
    yield Measure("The KL over BIC's penalty at the fewest rows", ratios.iloc[:, 0])
    yield Measure("The KL over BIC's penalty at the most rows", ratios.iloc[:, -1], 0.5, 2)


@rule(2)
def data_decide(read: Read) -> Iterator[Measure]:
    """The sum of pi gives a faint layer its true weight. On few rows a prior ought to matter."""
    rows = read("depth", "networks").query("method == 'bpd'")
    most = rows.query("rows == rows.max()")
    targets, starts = wide(most, "pi_sum", "target"), wide(most, "pi_sum", "start")
    for other, name in (("noise", "noise"), ("linear", "a linear target")):
        yield Measure(f"Whole layers for the real target minus {name}", targets["real"] - targets[other], 0)
    yield Measure("Whole layers that a deeper prior adds", starts.iloc[:, -1] - starts.iloc[:, 0], -2, 2)
    starts = wide(rows, "depth", "start")
    yield Measure("The same with faint layers, over all sizes", starts.iloc[:, -1] - starts.iloc[:, 0])


def prior_draws(alpha: float, beta: float, seed: int) -> pd.DataFrame:
    """A thousand structures of width 100 from equation 3. A layer counts if any of its units is on."""
    generator = np.random.default_rng(seed)
    units = generator.binomial(100, generator.beta(alpha, beta, (1000, 200)).cumprod(1))
    depth = (units > 0).sum(1)
    return pd.DataFrame({"depth": depth, "width": units.sum(1) / np.maximum(depth, 1)})


@rule(3)
def shape_of_prior(read: Read) -> Iterator[Measure]:
    difference = prior_draws(4, 2, seed=0) - prior_draws(2, 4, seed=1)
    yield Measure("Layers under Beta(4, 2) minus those under Beta(2, 4)", difference["depth"], 0)
    yield Measure("Units in a layer under Beta(4, 2) minus Beta(2, 4)", difference["width"], high=0)


def _by_points(read: Read, value: str) -> pd.DataFrame:
    return wide(read("synthetic", "runs").query("method == 'bpd'"), value, "points")


@rule(4)
def grows(read: Read) -> Iterator[Measure]:
    for value, name in (("depth", "Layers"), ("active_units", "Units")):
        values = _by_points(read, value)
        yield Measure(f"{name} gained from 20 points to 500", values[500] - values[20], 0)
        yield Measure(f"{name} gained from 500 points to 2,000", values[2000] - values[500], 0)
    for points, depth in ((20, 1), (500, 3), (2000, 4)):
        yield Measure(
            f"Layers at {points:,} points", _by_points(read, "depth")[points], depth - 1.5, depth + 1.5
        )


@rule(5)
def uncertainties(read: Read) -> Iterator[Measure]:
    epistemic = _by_points(read, "epistemic")
    yield Measure("The epistemic sd's fall from 20 points to 2,000", epistemic[20] - epistemic[2000], 0)
    yield Measure("The aleatoric sd at 2,000", _by_points(read, "aleatoric")[2000], 0.08, 0.12)


@rule(6)
def beats_dropout(read: Read) -> Iterator[Measure]:
    tried = read("synthetic", "runs").query("method == 'dropout'")
    chosen = tried.loc[tried.groupby(["points", "seed"])["validation_ll"].idxmax()]
    theirs, ours = wide(chosen, "rmse", "points"), _by_points(read, "rmse")
    yield Measure(
        "The RMSE of dropout at its validated rate minus ours, at 2,000 points", theirs[2000] - ours[2000], 0
    )
    spreads = [(each[20] - each[20].median()).abs() for each in (theirs, ours)]
    yield Measure("Dropout's spread of RMSE minus ours, at 20 points", spreads[0] - spreads[1], 0)


def _uci(read: Read, metric: str, summary: str) -> pd.DataFrame:
    """Give data sets x the paper's eight methods. On each data set `bpd` has the loss that validates better."""
    scores = read("uci-as-published", "scores")
    validated = wide(scores, "validation_ll", "method", "dataset")
    values = scores.groupby(["dataset", "method"])[metric].agg(summary).unstack()
    ours = values["bpd"].mask(validated["bpd-squared"] > validated["bpd"], values["bpd-squared"])
    return values[BASELINES].assign(bpd=ours)


@rule(7)
def first_on_uci(read: Read) -> Iterator[Measure]:
    for metric, name, lowest_first in (("ll_gaussian", "LL", False), ("rmse", "RMSE", True)):
        ranks = _uci(read, metric, "mean").rank(axis=1, ascending=lowest_first)
        yield lead(f"The rank of {{}} by {name} minus ours", ranks, "bpd", BASELINES)
        yield Measure(f"The rank of `dropout` by {name}", ranks["dropout"], high=3)
        yield Measure(f"Our rank by {name}", ranks["bpd"])


@rule(8)
def narrower_spread(read: Read) -> Iterator[Measure]:
    for metric, name in (("ll_gaussian", "LL"), ("rmse", "RMSE")):
        ranks = _uci(read, metric, "std").rank(axis=1, na_option="bottom")  # a failure leaves none
        yield Measure(f"The rank of its sd of {name}, of eight", ranks["bpd"], high=4.5)


@rule(19)
def as_the_text_has_it(read: Read) -> Iterator[Measure]:
    rows = read("depth", "networks")
    rows = rows.merge(rows.query("method == 'bpd-gate-kl'")[["target", "rows", "start"]].drop_duplicates())
    ll, depth = (wide(rows, value, "method") for value in ("ll", "depth"))
    for method, name in (("bpd-gate-kl", "the KL over gates"), ("bpd-alternating", "alternating")):
        yield Measure(f"LL gained by {name}", ll[method] - ll["bpd"])
        yield Measure("Layers added by it", depth[method] - depth["bpd"])
