"""The rules for the poster on MC dropout, on its own network, which drops units before pooling."""

import math
from collections.abc import Iterator

from analysis.claims.judging import Measure, Read, rule, wide

POSTERS = "position == 'before pooling'"


@rule(20)
def curbs_overfitting(read: Read) -> Iterator[Measure]:
    rows = read("poster", "curves").query(
        "part == 'test' and training_images < training_images.max() "
        "and (prediction == 'mc' or position == 'no dropout')"
    )
    for images, each in rows.query("step == step.max()").groupby("training_images"):
        ll = wide(each, "ll", "position")
        gain = ll["before pooling"] - ll["no dropout"]
        yield Measure(f"Test LL that it adds on {images:,} images", gain, 0)


@rule(21)
def less_confident(read: Read) -> Iterator[Measure]:
    rows = read("poster", "corruption").query(f"{POSTERS} and corrupted > 0")
    for value, low, high in (("confidence", -math.inf, 0), ("accuracy", 0, math.inf)):
        ways = 100 * wide(rows, value, "prediction")
        gap = ways["mc"] - ways["standard"]
        yield Measure(f"MC dropout's {value} minus one pass's, in points", gap, low, high)


@rule(22)
def bias_and_variance(read: Read) -> Iterator[Measure]:
    rows = read("poster", "passes")
    many = 100 * wide(rows.query("passes == passes.max() or test_rate == 0"), "error", "test_rate")
    spread = 100 * wide(rows.query("passes == 1"), "error_sd", "test_rate")
    label = "The error of one pass minus that of many, in points"  # a biased pass need not err more
    yield Measure(label, many[0.0] - many[0.5], 0, can_fail=False)
    yield Measure("A draw's sd of error at the rate 0.5 minus that at 0.1", spread[0.5] - spread[0.1], 0)


@rule(23)
def reliable(read: Read) -> Iterator[Measure]:
    rows = read("poster", "corruption").query(f"{POSTERS} and prediction == 'mc' and corrupted == 0")
    yield Measure("The ECE of their mean on clean images, in percent", 100 * rows["ece"], high=2)
    yield Measure("The AUROC with which their spread finds the errors", rows["error_auroc"], 0.8)
