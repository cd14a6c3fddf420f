"""Lets the trainer train an ordinary torch module that knows nothing of cohorts."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from methods.likelihood import Likelihood
from methods.model import Model, Slot, Structure
from methods.problem import Problem
from methods.randomness import Randomness


class ContractError(Exception):
    """A module returned something other than what docs/adding-a-method.md asks for."""


class PlainModule(Model):
    """One module with `loss(x, y)` and `predict(x, draws)`. It draws from torch's generator, seeded by the trainer."""

    networks = 1

    def __init__(self, module: nn.Module, problem: Problem) -> None:
        super().__init__()
        self.module: Any = module
        self.problem = problem
        likelihoods = [part for part in module.modules() if isinstance(part, Likelihood)]
        structural = [parameter for likelihood in likelihoods for parameter in likelihood.parameters()]
        structural += getattr(module, "structural_parameters", list)()
        self._structural = {id(parameter) for parameter in structural}

    def loss(self, x: Tensor, y: Tensor, random: Randomness) -> Tensor:
        loss = self.module.loss(x[0], y[0])
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise ContractError(
                f"loss() must return a scalar tensor, the batch's mean; it gave {_shown(loss)}"
            )
        if torch.is_grad_enabled() and not loss.requires_grad:
            raise ContractError(
                "loss() returned a tensor without a gradient: is it detached from the parameters?"
            )
        return loss.view(1)

    def predict(self, x: Tensor, draws: int, random: Randomness) -> dict[str, Tensor]:
        prediction = checked(self.module.predict(x[0], draws), self.problem, rows=x.shape[1])
        return {key: value.unsqueeze(0) for key, value in prediction.items()}

    def slots(self) -> list[Slot]:
        return [Slot(name, p, id(p) in self._structural) for name, p in self.named_parameters()]

    def structures(self) -> list[Structure]:
        depth = float(getattr(self.module, "depth", math.nan))
        return [Structure(depth, math.nan, sum(p.numel() for p in self.parameters()))]


def checked(prediction: Any, problem: Problem, rows: int) -> dict[str, Tensor]:
    """A module's prediction with its `weights` filled in. NaN passes: it marks divergence, not a broken method."""
    regression = problem.task == "regression"
    keys, tail = (("mean", "std"), (rows,)) if regression else (("probs",), (rows, problem.classes))
    shape = {"shares", "offsets", "spreads"} if regression else set()  # of a mixture, from `Likelihood`
    if not isinstance(prediction, Mapping) or set(prediction) - {"weights", *shape} != set(keys):
        raise ContractError(
            f"predict() must return a dict of {' and '.join(keys)} for {problem.task}, and weights if they are "
            f"unequal; it gave {_shown(prediction)}"
        )
    first = prediction[keys[0]]
    components = len(first) if isinstance(first, Tensor) and first.ndim == len(tail) + 1 else 0
    for key in keys:
        value = prediction[key]
        if not components or not isinstance(value, Tensor) or value.shape != (components, *tail):
            axes = "(components, rows)" if regression else "(components, rows, classes)"
            wanted = ", ".join(map(str, (components or "T", *tail)))
            raise ContractError(
                f"predict()['{key}'] must have shape {axes} = ({wanted}); it is {_shown(value)}"
            )

    if {getattr(prediction.get(key), "shape", ())[:-1] for key in shape} != {first.shape}:
        # The module has replaced the moments that these belonged to, so they describe nothing now.
        prediction = {key: value for key, value in prediction.items() if key not in shape}
    weights = prediction.get("weights", first.new_full((components,), 1 / components))
    if not isinstance(weights, Tensor) or weights.shape != (components,):
        raise ContractError(f"predict()['weights'] must have shape ({components},); it is {_shown(weights)}")
    _check_probabilities("weights", weights)
    if not regression:
        _check_probabilities("probs", first)
    elif (prediction["std"] < 0).any():
        raise ContractError(
            "predict()['std'] has negative values: return standard deviations, not logarithms"
        )
    return {**prediction, "weights": weights}


def _check_probabilities(key: str, values: Tensor) -> None:
    sums = values.sum(-1).flatten()
    worst = sums[(sums - 1).abs().argmax()]
    if (values < 0).any() or (worst - 1).abs() > 1e-3:
        raise ContractError(
            f"predict()['{key}'] must be probabilities that sum to one, but one sum is {worst:.4g} and the least "
            f"value is {values.min():.4g}: apply a softmax"
        )


def _shown(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    if isinstance(value, Mapping):
        return f"a dict of {', '.join(map(str, value)) or 'nothing'}"
    return f"a {type(value).__name__}"
