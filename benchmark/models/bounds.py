"""The least and the greatest value that a target can have, and hints for the user of a new model."""

import math
from typing import Any

import numpy as np

from analysis.distributions.calibration import Bounds
from analysis.report.formatting import counted
from benchmark.data.dataset import Dataset
from benchmark.errors import InputError
from benchmark.models.pipeline import Pipeline
from benchmark.reading.text import Caution

_HINT_ROWS, _FEWEST_GROUPS = 200, 20


def checked_bounds(given: Any, dataset: Dataset) -> Bounds:
    """None and infinity both leave a side open."""
    if given is None:
        return None, None
    try:
        low, high = (
            side if each is None else float(each)
            for each, side in zip(given, (-math.inf, math.inf), strict=True)
        )
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(
            f"The bounds must be a lower and a higher number, either of which may be open, not {given}."
        )
    if dataset.classes:
        raise InputError("Bounds apply to numbers, and the target holds classes; give --task regression.")
    if len(beyond := dataset.targets[(dataset.targets < low) | (dataset.targets > high)]):
        raise InputError(
            f"The bounds leave out {counted(len(beyond), 'target')}, such as {beyond[0]:g}; correct one or the other."
        )
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def hints(model: Pipeline, dataset: Dataset) -> list[str]:
    """What a user should know of a model that has just been fitted."""
    groups = getattr(dataset.rule, "groups", None)
    count = _FEWEST_GROUPS if groups is None else len(np.unique(groups[dataset.splits[0].train]))
    few = Caution(f"Only {count} groups were trained on, so the uncertainty for a new group is rough.")
    return [few] * (count < _FEWEST_GROUPS) + _of_one_sign(model, dataset)


def _of_one_sign(model: Pipeline, dataset: Dataset) -> list[str]:
    """If all targets are of one sign. It is a caution if the intervals of some training rows have the other."""
    sign = 1 if dataset.targets.min() >= 0 else -1 if dataset.targets.max() <= 0 else 0
    if dataset.classes or not sign or not model.known or model.calibration.bounds[sign < 0] is not None:
        return []
    some: Any = model.predictive(dataset.inputs[:: math.ceil(len(dataset.inputs) / _HINT_ROWS)])
    crossing = (sign * some.quantile(0.5 - sign * 0.475) < 0).mean() if np.ptp(dataset.targets) else 0
    side, flag, pair = ("negative", "0 inf", "0, None") if sign > 0 else ("positive", "-inf 0", "None, 0")
    advice = f"If none can be, give --bounds {flag}, or bounds=({pair}) in Python."
    if crossing >= 0.05:
        return [
            Caution(f"No target is {side}, yet {crossing:.0%} of the 95% intervals reach there. {advice}")
        ]
    return [f"No target is {side}. {advice}"]
