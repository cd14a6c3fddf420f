"""The rules for the paper's claims about continual learning."""

from collections.abc import Iterator

import pandas as pd

from analysis.claims.judging import Measure, Read, rule, wide

BASELINES = ["ewc", "ogd", "sgd-dropout", "sgd"]
PUBLISHED = {"permuted": 92.34, "rotated": 95.16}


def _accuracies(read: Read, stream: str, tasks: int = 5) -> pd.DataFrame:
    """In percent, on the first so many tasks after the last: seeds x methods."""
    rows = read("continual", "accuracies")
    rows = rows[(rows["stream"] == stream) & (rows["after"] == 5) & (rows["task"] <= tasks)]
    return 100 * wide(rows, "accuracy", "method")


@rule(16)
def most_accurate(read: Read) -> Iterator[Measure]:
    for stream, published in PUBLISHED.items():
        yield Measure(f"Accuracy on {stream} digits", _accuracies(read, stream)["bpd"], published - 0.5)
        for tasks in (5, 4):
            values = _accuracies(read, stream, tasks)
            best = values[BASELINES].mean().idxmax()
            yield Measure(
                f"Its lead over `{best}` on {tasks} tasks", values["bpd"] - values[best], 0, best_of=4
            )


@rule(17)
def layers_open(read: Read) -> Iterator[Measure]:
    for stream, rows in read("continual", "layers").query("method == 'bpd' and layer > 1").groupby("stream"):
        opened = rows.pivot_table("pi", "seed", "after", "sum")
        yield Measure(
            f"Whole layers added from task 1 to task 5 of {stream} digits", opened[5] - opened[1], 0.1
        )


@rule(18)
def less_forgetting(read: Read) -> Iterator[Measure]:
    for stream in PUBLISHED:
        values = _accuracies(read, stream, tasks=4)
        yield Measure(
            f"Points that it adds on the first four {stream} tasks", values["bpd"] - values["bpd-fresh"], 0
        )
