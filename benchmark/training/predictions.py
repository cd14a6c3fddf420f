"""Checks what a user's `predict` returned, and lays it out as the arrays of a predictive form.

NaN passes everywhere: it marks divergence, and not a broken method.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributions

from analysis.distributions.predictive import forms
from benchmark.errors import ContractError
from methods.core.problem import Problem

SAMPLES = 1000
"""How many are drawn from a distribution whose density has no stored form."""

_SHAPE = ("shares", "offsets", "spreads")  # of a mixture, from `Likelihood`
_WANTED = {"regression": "mean and std; of samples; or of quantiles and levels", "classification": "probs"}


def checked(prediction: Any, problem: Problem, rows: int) -> dict[str, Tensor]:
    """Each part is `(T, rows, ...)`, but for `weights` and `levels`, which are `(T,)`."""
    if isinstance(prediction, distributions.Distribution):
        prediction = _parts(prediction)
    given = set(prediction) - {"weights", *_SHAPE} if isinstance(prediction, Mapping) else None
    form = next((each for each in forms() if each.task == problem.task and set(each.given) == given), None)
    if form is None or not given:
        raise ContractError(
            f"predict() must return, for {problem.task}, a torch distribution or a dict of {_WANTED[problem.task]}; "
            f"it gave {shown(prediction)}"
        )
    keys, tail = form.given, (rows, problem.classes) if problem.classes else (rows,)
    parts = {key: _tensor(key, value) for key, value in prediction.items()}
    _lay_out(parts, [key for key in keys if key != "levels"], tail)
    first = parts[keys[0]]
    if not form.has_density:
        return _without_density(parts, keys)
    shapes = {parts[key].shape[:-1] if key in parts else () for key in _SHAPE}
    if shapes != {first.shape} or "std" not in keys:
        # The module has replaced the moments that these belonged to, so they describe nothing now.
        parts = {key: value for key, value in parts.items() if key not in _SHAPE}
    weights = parts.pop("weights", first.new_full(first.shape[:1], 1 / len(first)))
    if weights.shape not in (first.shape[:1], first.shape[:2]):
        raise ContractError(
            f"predict()['weights'] must have shape ({len(first)},), or ({len(first)}, {rows}) if they vary by row; "
            f"it is {shown(weights)}"
        )
    _check_probabilities("weights", weights.movedim(0, -1))
    for key in form.positive:
        if (parts[key] < 0).any():
            raise ContractError(f"predict()['{key}'] has negative values: return it, and not its logarithm")
    if problem.classes:
        _check_probabilities("probs", first)
    if "portions" in form.keys:
        return {**parts, "portions": weights.view(len(first), -1).expand(first.shape)}
    if weights.ndim == 1:
        return {**parts, "weights": weights}
    if problem.classes:
        return {"weights": first.new_ones(1), "probs": (weights.unsqueeze(2) * first).sum(0, keepdim=True)}
    means, stds, weights = (each.unsqueeze(2) for each in (first, parts["std"], weights))
    if "shares" in parts:
        means, stds = means + stds * parts["offsets"], stds * parts["spreads"]
        weights = weights * parts["shares"]
    return nested(*(each.transpose(0, 1).flatten(1).unsqueeze(0) for each in (weights, means, stds)))


def nested(weights: Tensor, means: Tensor, stds: Tensor) -> dict[str, Tensor]:
    """From Gaussians `(T, rows, K)`, of which each of the T draws has the same total weight in every row."""
    shares = weights / weights.sum(2, keepdim=True)
    mean = (shares * means).sum(2, keepdim=True)
    std = (shares * ((means - mean).square() + stds.square())).sum(2, keepdim=True).sqrt()
    shape = {"shares": shares, "offsets": (means - mean) / std, "spreads": stds / std}
    return {"weights": weights.sum(2).mean(1), "mean": mean[..., 0], "std": std[..., 0], **shape}


def shown(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    if isinstance(value, Mapping):
        return f"a dict of {', '.join(map(str, value)) or 'nothing'}"
    return f"a {type(value).__name__}"


def _tensor(key: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        try:
            value = torch.from_numpy(np.array(value, dtype=np.float64))
        except (TypeError, ValueError, RuntimeError):
            kind = shown(value)
            raise ContractError(f"predict()['{key}'] must be a tensor or an array; it is {kind}") from None
    return value.detach() if value.is_floating_point() else value.double()


def _lay_out(parts: dict[str, Tensor], keys: list[str], tail: tuple[int, ...]) -> None:
    """A part without the axis of components has one component."""
    for key in keys:
        given = parts[key]
        parts[key] = given.unsqueeze(0) if given.shape == tail else given
        count = len(parts[keys[0]]) if parts[keys[0]].ndim == len(tail) + 1 else 0
        if not count or parts[key].shape != (count, *tail):
            axes = "(components, rows)" if len(tail) == 1 else "(components, rows, classes)"
            wanted = f"{axes} = ({', '.join(map(str, (count or 'T', *tail)))})"
            raise ContractError(f"predict()['{key}'] must have shape {wanted}; it is {shown(given)}")


def _without_density(parts: dict[str, Tensor], keys: tuple[str, ...]) -> dict[str, Tensor]:
    count, levels = len(parts[keys[0]]), parts.get("levels")
    if len(parts) > len(keys):
        raise ContractError(f"predict() gave {shown(parts)}, but {keys[0]} take no weights")
    if count < 2:
        raise ContractError(f"predict()['{keys[0]}'] must hold at least two for each row")
    if levels is None:
        return parts
    if not (levels.shape == (count,) and levels[0] > 0 and levels[-1] < 1 and (levels.diff() > 0).all()):
        raise ContractError(f"predict()['levels'] must be {count} rising numbers, strictly between 0 and 1")
    return parts


def _parts(given: Any) -> dict[str, Tensor]:
    """Its batch shape is (rows,), or (T, rows) for an equal mixture."""
    kind = type(given)  # a subclass may have another density
    if kind is distributions.MixtureSameFamily:
        parts, weights = _parts(given.component_distribution), given.mixture_distribution.probs
        if "samples" in parts or "weights" in parts:
            return _sampled(given)
        shape = given.component_distribution.batch_shape
        draws = shape[0] if len(shape) == 3 else 1
        parts["weights"] = weights.expand(shape) / draws
        last = len(shape) - 1
        return {key: each.movedim(last, 0).flatten(0, last - 1) for key, each in parts.items()}
    if kind is distributions.Normal:
        return {"mean": given.loc, "std": given.scale}
    if kind in (distributions.StudentT, distributions.Cauchy):
        freedom = getattr(given, "df", torch.ones_like(given.loc))
        return {"loc": given.loc, "scale": given.scale, "df": freedom}
    if kind in (distributions.Laplace, distributions.Gumbel):
        return {"loc": given.loc, f"{kind.__name__.lower()}_scale": given.scale}
    if isinstance(given, distributions.Categorical | distributions.OneHotCategorical):
        return {"probs": given.probs}
    if isinstance(given, distributions.Bernoulli):
        return {"probs": torch.stack([1 - given.probs, given.probs], -1)}
    return _sampled(given)


def _sampled(given: distributions.Distribution) -> dict[str, Tensor]:
    draws = given.batch_shape[0] if len(given.batch_shape) > 1 else 1
    samples = given.sample((max(1, SAMPLES // draws),))
    return {"samples": samples.flatten(0, max(0, samples.ndim - 2))}


def _check_probabilities(key: str, values: Tensor) -> None:
    sums = values.sum(-1).flatten()
    worst = sums[(sums - 1).abs().argmax()]
    if (values < 0).any() or (worst - 1).abs() > 1e-3:
        raise ContractError(
            f"predict()['{key}'] must be probabilities that sum to one, but one sum is {worst:.4g} and the least "
            f"value is {values.min():.4g}: apply a softmax"
        )
