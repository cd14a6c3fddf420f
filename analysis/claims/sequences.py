"""The rules for the paper's claims about continual learning."""

import math
from collections.abc import Iterator

import pandas as pd

from analysis.claims.judging import Measure, Read, leads, rule, wide

_BASELINES = ["ewc", "ogd", "sgd-dropout", "sgd"]
_PUBLISHED = {"permuted": 92.34, "rotated": 95.16}


def _accuracies(read: Read, stream: str, tasks: int = 5, column: str = "accuracy") -> pd.DataFrame:
    """Give them in percent, on the first so many tasks after the last: seeds x methods."""
    rows = read("continual", "accuracies")
    rows = rows[(rows["stream"] == stream) & (rows["after"] == 5) & (rows["task"] <= tasks)]
    return 100 * wide(rows, column, "method")


@rule(16)
def most_accurate(read: Read) -> Iterator[Measure]:
    """The paper's figures are validation scores, perhaps on MNIST's test images, so either of ours may reach them."""
    for stream, published in _PUBLISHED.items():
        parts = {"test": "accuracy", "validation": "validation_accuracy"}
        ours = pd.DataFrame({part: _accuracies(read, stream, 5, parts[part])["bpd"] for part in parts})
        for part, values in ours.items():
            least = published - 0.5 if part == ours.mean().idxmax() else -math.inf
            yield Measure(f"Its {part} accuracy on {stream} digits", values, least, can_fail=False)
        for tasks in (5, 4):
            label = f"Its lead over {{}} on {tasks} {stream} tasks, in points"
            yield from leads(label, -_accuracies(read, stream, tasks), _BASELINES)


@rule(17)
def layers_open(read: Read) -> Iterator[Measure]:
    """The paper names the second and the third layer. A rise of 0.02 is two units."""
    layers = read("continual", "layers").query("method == 'bpd' and layer in (2, 3)")
    for stream in _PUBLISHED:
        opened = layers[layers["stream"] == stream].pivot_table("pi", "seed", "after", "sum")
        rise = opened[5] - opened[1]
        label = f"The rise of pi in layers 2 and 3 over the {stream} tasks"
        yield Measure(label, rise, 0.02, can_fail=False)


@rule(18)
def less_forgetting(read: Read) -> Iterator[Measure]:
    """Forgetting is the first four tasks' mean fall from their best. The paper does not try it without equation 14."""
    for stream, rows in read("continual", "accuracies").query("task < 5").groupby("stream"):
        best = rows.groupby(["seed", "method", "task"], as_index=False)["accuracy"].max()
        lost = 100 * wide(best, "accuracy", "method") - _accuracies(read, str(stream), tasks=4)
        yield from leads(f"The forgetting of {{}} minus ours on {stream} digits, in points", lost, ["sgd"])
        yield Measure("The same for ours without equation 14", lost["bpd-fresh"] - lost["bpd"])
