"""Predictions as a table, with a line for each test row or for each part of its distribution, and back."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from analysis.distributions.families import GumbelMixture, LaplaceMixture, StudentMixture
from analysis.distributions.mixtures import CategoricalMixture, GaussianMixture, NestedMixture
from analysis.distributions.points import Quantiles, Samples
from analysis.distributions.predictive import OfNumbers, Predictive

_FAMILIES = (StudentMixture, LaplaceMixture, GumbelMixture)
_MIXTURES = (GaussianMixture, *_FAMILIES)
MIXED = tuple(form.given for form in _MIXTURES)
"""The columns of the forms whose lines may be the components of a mixture."""
COLUMNS = (*MIXED, ("sample",), ("quantile", "level"))
"""Those of every form for numbers. A line holds one sample or quantile."""
PARTS = ("draw", "component", "level")
"""What tells one row's lines apart."""
CLASS = "p_"
_ROUNDING = 0.01  # by which probabilities may miss a sum of one


def summary(predictive: Predictive, index: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """A line for each row: its mean and standard deviation, or its probabilities."""
    if isinstance(predictive, OfNumbers):
        return pd.DataFrame({"index": index, "mean": predictive.mean, "std": predictive.std})
    return pd.DataFrame({"index": index} | {CLASS + c: predictive.mean[:, i] for i, c in enumerate(classes)})


def to_lines(predictive: Predictive, index: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """The whole distributions. Columns are laid out as (parts, rows, components), and then flattened."""
    arrays = {key: v[..., None] if v.ndim == 2 else v for key, v in predictive.arrays().items()}
    if isinstance(predictive, GaussianMixture):
        mean, std, count = arrays["mean"], arrays["std"], np.shape(arrays.get("shares", [1]))[-1]
        columns = {
            "draw": np.arange(len(mean))[:, None, None],
            "component": np.arange(count),
            "weight": arrays["weights"][:, None, None] * arrays.get("shares", 1),
            "mean": mean + std * arrays.get("offsets", 0),
            "std": std * arrays.get("spreads", 1),
        }
    elif isinstance(predictive, Samples):
        columns = {"sample": arrays["samples"]}
    elif isinstance(predictive, Quantiles):
        columns = {"level": arrays["levels"][:, None, None], "quantile": arrays["quantiles"]}
    elif isinstance(predictive, _FAMILIES):
        columns = {"component": np.arange(len(arrays["loc"]))[:, None, None], "weight": arrays["portions"]}
        columns |= {key: arrays[key] for key in predictive.given}
    else:
        return summary(predictive, index, classes)
    spread = np.broadcast_arrays(index[:, None], *columns.values())
    flat = (values.swapaxes(0, 1).ravel() for values in spread)
    return pd.DataFrame(dict(zip(["index", *columns], flat, strict=True)))


def from_lines(lines: pd.DataFrame, index: np.ndarray, classes: Sequence[str]) -> Predictive:
    """Of the rows of ``index``, in that order. Raises ValueError unless the lines describe each of them once."""
    parts = [name for name in PARTS if name in lines]
    _check_rows(lines, index, parts)
    lines = lines.assign(place=pd.Index(index).get_indexer(lines["index"])).sort_values(["place", *parts])
    given = {name: lines[name].to_numpy().reshape(len(index), -1).T for name in lines}
    for name in parts:
        _refuse((given[name] != given[name][:, :1]).any(0), index, f"has another {name} than row {index[0]}")
    for name in given.keys() & {key for form in _MIXTURES for key in form.positive}:
        _refuse((given[name] <= 0).any(0), index, f"has a {name} that is not positive")
    if classes:
        stacked = np.concatenate([given[CLASS + label] for label in classes])
        return CategoricalMixture(np.ones(1), _shares(stacked, index, "probabilities").T[None])
    if given.keys() & {"sample", "quantile"} and len(given["index"]) < 2:
        raise ValueError("each row needs at least two samples or quantiles, on a line each")
    if "sample" in given:
        return Samples(given["sample"])
    if "quantile" in given:
        _refuse(((given["level"] <= 0) | (given["level"] >= 1)).any(0), index, "has a level outside 0 to 1")
        quantiles = Quantiles(given["quantile"], given["level"][:, 0])
        quantiles.check_order()
        return quantiles
    equal = np.full(given["index"].shape, 1 / len(given["index"]))
    weights = _shares(given.get("weight", equal), index, "weights")
    for form in _FAMILIES:
        if set(form.given) <= given.keys():
            return form(weights, *(given[key] for key in form.given))
    return _gaussians(weights, given["mean"], given["std"], given.get("draw", 0 * weights)[:, 0])


def _gaussians(weights: np.ndarray, means: np.ndarray, stds: np.ndarray, draws: np.ndarray) -> Predictive:
    """Draws stay apart only if each has as many components as the others, and one weight in every row."""
    counts = np.unique(draws, return_counts=True)[1]
    for count in (1 if np.ptp(counts) else len(counts), 1):
        shape = (count, -1, weights.shape[1])
        shares, centres, scales = (each.reshape(shape).swapaxes(1, 2) for each in (weights, means, stds))
        totals = shares.sum(2)
        if np.ptp(totals, axis=1).max() < 1e-5:
            break
    overall = totals.mean(1) if np.ptp(totals) > 1e-6 else np.full(count, 1 / count)
    if shares.shape[2] == 1:
        return GaussianMixture(overall, means, stds)
    shares = (shares + 1e-300) / (shares + 1e-300).sum(2, keepdims=True)
    mean = (shares * centres).sum(2, keepdims=True)
    std = np.sqrt((shares * ((centres - mean) ** 2 + scales**2)).sum(2, keepdims=True))
    return NestedMixture(overall, mean[..., 0], std[..., 0], shares, (centres - mean) / std, scales / std)


def _check_rows(lines: pd.DataFrame, index: np.ndarray, parts: list[str]) -> None:
    given = lines["index"].to_numpy()
    _refuse(~np.isin(given, index), given, "is not a test row; `benchmark.splits` gives them, counted from 0")
    _refuse(~np.isin(index, given), index, "is missing")
    if parts or "sample" not in lines:
        _refuse(lines.duplicated(["index", *parts]).to_numpy(), given, "is repeated")
    counts = lines["index"].value_counts()
    usual = counts.mode().max()
    _refuse((counts != usual).to_numpy(), counts.index.to_numpy(), f"does not have {usual} lines, as most do")


def _shares(values: np.ndarray, index: np.ndarray, what: str) -> np.ndarray:
    wrong = (values < 0).any(0) | (np.abs(values.sum(0) - 1) > _ROUNDING + 1e-9)
    _refuse(wrong, index, f"has {what} that are negative or do not sum to 1")
    return values / values.sum(0)


def _refuse(wrong: np.ndarray, index: np.ndarray, fault: str) -> None:
    if len(rows := np.unique(index[wrong])):
        raise ValueError(f"row {rows[0]}{f' (and {len(rows) - 1:,} more)' if rows[1:].size else ''} {fault}")
