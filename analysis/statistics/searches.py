"""How the searches went: progress against compute, and winners at the edge of a range."""

from __future__ import annotations

import json
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import Range, Results

EDGE_SHARE = 0.05
"""The outer part of a range, on its own scale, that counts as its edge."""


@dataclass(frozen=True)
class Edge:
    """``count`` of a method's ``winners`` put a setting at one bound.

    ``datasets`` names those on which most winners, and at least three, did so.
    """

    method: str
    setting: str
    side: str
    bound: float
    count: int
    winners: int
    datasets: tuple[str, ...]


def edge_of(value: float, limits: Range) -> str | None:
    """Which edge, "lower" or "upper", the value is at. A count of 0 or 1 cannot go lower: it is no edge."""
    lower, upper = limits.lower, limits.upper
    if upper <= lower:
        return None
    value = min(max(value, lower), upper)
    if limits.log:
        position = math.log(value / lower) / math.log(upper / lower)
    else:
        position = (value - lower) / (upper - lower)
    if position >= 1 - EDGE_SHARE:
        return "upper"
    natural_limit = limits.integer and lower in (0, 1)
    return "lower" if position <= EDGE_SHARE and not natural_limit else None


def crowded_edges(results: Results) -> list[Edge]:
    """The edges that hold a third of a method's winners, or most of them on some data set.

    One winner in twenty lands at a given edge by chance, so not every one is worth a warning.
    """
    edges = []
    for method in results.methods:
        cells = results.ok_cells[results.ok_cells["method"] == method.name]
        winners = list(zip(cells["dataset"], map(settings_of, cells["config"]), strict=True))
        for setting, limits in method.ranges.items():
            sides = [
                (name, edge_of(config[setting], limits))
                for name, config in winners
                if type(config.get(setting)) in (int, float)
            ]
            totals = Counter(name for name, _ in sides)
            for side, bound in (("lower", limits.lower), ("upper", limits.upper)):
                hits = Counter(name for name, found in sides if found == side)
                crowded = tuple(
                    name for name, count in hits.items() if count >= 3 and 2 * count > totals[name]
                )
                if crowded or (hits and 3 * hits.total() >= len(sides)):
                    edges.append(Edge(method.name, setting, side, bound, hits.total(), len(sides), crowded))
    return edges


def best_so_far(trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Steps spent and the best validation LL by then, averaged over the splits of one method and data set.

    The curve starts once every split has a score. A failed trial costs its steps and scores nothing.
    """
    curves = []
    for _, search in trials.sort_values("order").groupby(["split", "seed"]):
        scores = search["validation_ll"].to_numpy()
        best = np.fmax.accumulate(np.where(np.isfinite(scores), scores, np.nan))
        curves.append((search["steps"].fillna(0).cumsum().to_numpy(), np.append(np.nan, best)))
    if not curves:
        return np.empty(0), np.empty(0)
    steps = np.unique(np.concatenate([spent for spent, _ in curves]))
    mean = np.mean([best[np.searchsorted(spent, steps, side="right")] for spent, best in curves], axis=0)
    return steps[np.isfinite(mean)], mean[np.isfinite(mean)]


def settings_of(config: str) -> dict[str, Any]:
    """A configuration that cannot be read has none."""
    try:
        parsed = json.loads(config)
    except json.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
