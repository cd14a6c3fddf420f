"""The rules for the claims that are tested on tables and on one curve."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from analysis.claims.judging import BASELINES, Measure, Read, leads, rule, wide


@rule(1)
def tends_to_bic(read: Read) -> Iterator[Measure]:
    rows = read("depth", "networks").query("method == 'bpd' and target == 'real'")
    ratios = wide(rows.assign(ratio=rows["kl"] / rows["bic"]), "ratio", "rows")
    fewest, *_, most = ratios.columns
    yield Measure(f"The KL over BIC's penalty at {fewest:,} rows", ratios[fewest])
    yield Measure(f"The KL over BIC's penalty at {most:,} rows", ratios[most], 0.5, 2, can_fail=False)


@rule(2)
def data_decide(read: Read) -> Iterator[Measure]:
    """The sum of pi gives a faint layer its true weight. On few rows a prior ought to matter."""
    rows = read("depth", "networks").query("method == 'bpd'")
    most = rows.query("rows == rows.max()")
    targets, starts = wide(most, "pi_sum", "target"), wide(most, "pi_sum", "start")
    for other, name in (("noise", "noise"), ("linear", "a linear target")):
        yield Measure(f"Whole layers for the real target minus {name}", targets["real"] - targets[other], 0)
    yield Measure("Whole layers that a deeper prior adds", starts.iloc[:, -1] - starts.iloc[:, 0], -2, 2)
    starts = wide(most.query("target == 'noise'"), "pi_sum", "start")
    yield Measure("The same on noise alone", starts.iloc[:, -1] - starts.iloc[:, 0])
    starts = wide(rows, "depth", "start")
    yield Measure("The same with faint layers, over all sizes", starts.iloc[:, -1] - starts.iloc[:, 0])
    for count, fewer in rows.query("rows < rows.max()").groupby("rows"):
        targets = wide(fewer, "pi_sum", "target")
        yield Measure(
            f"The real target's whole layers minus noise's at {count:,} rows",
            targets["real"] - targets["noise"],
        )


def prior_shape(alpha: float, beta: float) -> dict[str, float]:
    """Give the mean depth and width of structures from equation 3. A layer counts if any of its 100 units is on."""
    generator = np.random.default_rng(0)
    units = generator.binomial(100, generator.beta(alpha, beta, (500, 100)).cumprod(1))
    depth = (units > 0).sum(1)
    return {"depth": depth.mean(), "width": np.mean(units.sum(1) / np.maximum(depth, 1))}


@rule(3)
def shape_of_prior(read: Read) -> Iterator[Measure]:
    """The units are priors, each against its mirror image, so that no one choice of ours decides."""
    priors = [(ratio * beta, beta) for beta in (1.1, 2, 5) for ratio in (1.5, 2, 4)]
    mirrored = pd.DataFrame(prior_shape(beta, alpha) for alpha, beta in priors)
    gains = pd.DataFrame(prior_shape(alpha, beta) for alpha, beta in priors) - mirrored
    yield Measure("Layers under Beta(a, b) minus those under Beta(b, a)", gains["depth"], 0)
    yield Measure("Units a layer under Beta(a, b) minus Beta(b, a), on nine pairs", gains["width"], high=0)
    yield Measure("The least of the nine", [gains["width"].min()])


def _by_points(read: Read, value: str, methods: Sequence[str] = ("bpd",)) -> pd.DataFrame:
    """Give seeds x sizes. Of a seed's runs of these methods, the one that validates best counts."""
    runs = read("synthetic", "runs")
    tried = runs[runs["method"].isin(methods)]
    return wide(tried.loc[tried.groupby(["points", "seed"])["validation_ll"].idxmax()], value, "points")


@rule(4)
def grows(read: Read) -> Iterator[Measure]:
    for value, name in (("depth", "Layers"), ("active_units", "Units")):
        values = _by_points(read, value)
        yield Measure(f"{name} gained from 20 points to 500", values[500] - values[20], 0)
        yield Measure(f"{name} gained from 500 points to 2,000", values[2000] - values[500], 0)
    for points, theirs in ((20, 1), (500, 3), (2000, 4)):
        ours = _by_points(read, "depth")[points]
        yield Measure(f"Layers at {points:,} points", ours, theirs - 1.5, theirs + 1.5, can_fail=False)


@rule(5)
def uncertainties(read: Read) -> Iterator[Measure]:
    epistemic = _by_points(read, "epistemic")
    yield Measure("The epistemic sd's fall from 20 points to 2,000", epistemic[20] - epistemic[2000], 0)
    validated = _by_points(read, "aleatoric")
    learnt = validated / _by_points(read, "noise_factor")
    miss = (learnt - 0.1).abs()
    for fewer, more in ((20, 500), (500, 2000)):
        label = f"How much nearer 0.1 the learnt aleatoric sd is at {more:,} points than at {fewer}"
        yield Measure(label, miss[fewer] - miss[more], 0, can_fail=False)
    yield Measure("That sd at 2,000", learnt[2000])
    yield Measure("The same after our noise factor", validated[2000], 0.08, 0.12)


@rule(6)
def beats_dropout(read: Read) -> Iterator[Measure]:
    """Validation gives dropout its rate, and `bpd` the better of our loss and its authors'."""
    theirs, ours = (_by_points(read, "rmse", methods) for methods in (["dropout"], ["bpd", "bpd-squared"]))
    for points in (2000, 500):
        yield Measure(f"Dropout's RMSE minus ours, at {points:,} points", theirs[points] - ours[points], 0)
    spreads = [(each[20] - each[20].median()).abs() for each in (theirs, ours)]
    yield Measure("Dropout's spread of RMSE minus ours, at 20 points", spreads[0] - spreads[1], 0)


def _uci(read: Read, metric: str, summary: str, lenient: bool) -> pd.DataFrame:
    """Give data sets x the paper's eight methods. If lenient, `bpd` has the loss that validates better on each split.

    That gives it two searches, and under the squared error a noise factor, which no baseline has.
    """
    scores = read("uci-as-published", "scores")
    values, validated = (
        wide(scores, each, "method", ["dataset", "split"]) for each in (metric, "validation_ll")
    )
    if lenient:
        squared = validated["bpd-squared"] > validated["bpd"].fillna(-np.inf)
        values["bpd"] = values["bpd"].mask(
            squared.reindex(values.index, fill_value=False), values["bpd-squared"]
        )
    return values[["bpd", *BASELINES]].groupby("dataset").agg(summary)


_UCI_WAYS = [
    (metric, name, lenient)
    for lenient in (False, True)
    for metric, name in (("ll_gaussian", "LL"), ("rmse", "RMSE"))
]
_LOSSES = {False: "", True: ", with the better of two losses"}


@rule(7)
def first_on_uci(read: Read) -> Iterator[Measure]:
    for metric, name, lenient in _UCI_WAYS:
        ranks = _uci(read, metric, "mean", lenient).rank(axis=1, ascending=metric == "rmse")
        yield from leads(
            f"The rank of {{}} by {name} minus ours{_LOSSES[lenient]}", ranks, BASELINES, lenient
        )
        yield Measure(f"Our rank by {name}{_LOSSES[lenient]}", ranks["bpd"])


@rule(8)
def narrower_spread(read: Read) -> Iterator[Measure]:
    for metric, name, lenient in _UCI_WAYS:
        ranks = _uci(read, metric, "std", lenient).rank(axis=1, na_option="bottom")  # a failure leaves none
        label = f"The rank of its sd of {name}, of eight{_LOSSES[lenient]}"
        yield Measure(label, ranks["bpd"], high=4.5, can_fail=lenient)


@rule(19)
def as_the_text_has_it(read: Read) -> Iterator[Measure]:
    rows = read("depth", "networks")
    rows = rows.merge(rows.query("method == 'bpd-gate-kl'")[["target", "rows", "start"]].drop_duplicates())
    ll, depth = (wide(rows, value, "method") for value in ("ll", "depth"))
    for method, name in (("bpd-gate-kl", "the KL over gates"), ("bpd-alternating", "alternating")):
        yield Measure(f"LL gained by {name}", ll[method] - ll["bpd"])
        yield Measure("Layers added by it", depth[method] - depth["bpd"])
