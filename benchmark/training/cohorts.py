"""Tests that the networks of one route do not affect each other, which one network alone cannot show."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from ConfigSpace import ConfigurationSpace
from ConfigSpace.hyperparameters import NumericalHyperparameter
from ConfigSpace.util import deactivate_inactive_hyperparameters
from torch import Tensor

from benchmark.errors import ContractError
from benchmark.training.recipes import as_written, defaults_of
from benchmark.training.runtime import seeded
from methods.core.base import Method
from methods.core.problem import Config
from methods.core.randomness import Streams
from search_spaces.common import MAX_DIMENSIONS

_NETWORKS, _ROWS = 7, 16  # few other axes have the first length
_CPU = torch.device("cpu")


@torch.enable_grad()
def check_cohort(cohort: Callable[[Sequence[Config]], Method], space: ConfigurationSpace) -> None:
    """Raise if a cohort's parameters or losses have wrong shapes, or if its last network depends on the others."""
    default = defaults_of(space)
    ends = corners(space, 16) or [default]
    mates = [ends[i * len(ends) // _NETWORKS] for i in range(_NETWORKS - 1)]
    _check_shapes(cohort(mates[:1]), cohort([*mates, default]))

    # Noise that has no axis of networks may depend on the cohort's depth, so that stays as it is.
    depth = {"depth": default["depth"]} if "depth" in default else {}
    among_others = cohort([*({**mate, **depth} for mate in mates), default])
    expected, found = _last_loss(cohort([default] * _NETWORKS)), _last_loss(among_others)
    is_same = torch.isclose(found, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    if not is_same or _reaches_mates(found, among_others):
        raise ContractError(
            "a network's loss depends on the parameters or the settings of the others in its cohort; "
            "take no sum or mean over the axis of networks, and read no single entry of it or of configs"
        )


def corners(space: ConfigurationSpace, most: int) -> list[Config]:
    """List configurations with every number at an end of its range: all, or the two extremes and a sample."""
    space = copy.deepcopy(space)
    ends = [
        (each.lower, each.upper) if isinstance(each, NumericalHyperparameter) else (each.default_value,)
        for each in space.values()
    ]
    if len(ends) <= MAX_DIMENSIONS:
        combinations = list(itertools.product(*ends))
    else:  # there are too many to list
        sides = np.random.default_rng(0).integers(2, size=(2**MAX_DIMENSIONS, len(ends)))
        sides = np.vstack([np.zeros(len(ends), int), sides, np.ones(len(ends), int)])
        combinations = [tuple(each[-side] for each, side in zip(ends, row, strict=True)) for row in sides]
    configs: list[Config] = []
    for values in combinations:
        config = dict(zip(space, values, strict=True))
        with contextlib.suppress(ValueError):  # the space may forbid it
            configs.append(as_written(space, deactivate_inactive_hyperparameters(config, space)))
    if len(configs) <= most:
        return configs
    picks = np.random.default_rng(0).choice(np.arange(1, len(configs) - 1), most - 2, replace=False)
    return [configs[i] for i in (0, *picks, -1)]


def _check_shapes(alone: Method, cohort: Method) -> None:
    """A trial's state goes from one cohort to another, as its part of each parameter."""
    for name, parameter in alone.structure_parameters().items():
        shapes = tuple(parameter.shape), tuple(cohort.get_parameter(name).shape)
        if shapes != ((1, *parameter.shape[1:]), (_NETWORKS, *parameter.shape[1:])):
            raise ContractError(
                f"the parameter {name} is {shapes[0]} for one network, and {shapes[1]} for {_NETWORKS}; start it with "
                "the axis of networks, and size its other axes by problem, such as problem.max_depth"
            )


def _last_loss(model: Method) -> Tensor:
    with seeded(0, _CPU):
        x = torch.randn(_NETWORKS, _ROWS, *model.problem.input_shape)
        y = (x[..., 0] > 0).long() if model.problem.classes else x[..., 0]
        losses = model.loss(x, y, Streams(range(_NETWORKS), _CPU))
    if losses.shape != (_NETWORKS,):
        raise ContractError(
            f"the losses of {_NETWORKS} networks have the shape {tuple(losses.shape)}; a penalty must be (networks,), "
            "so flatten() a setting, which is (networks, 1, 1), before it multiplies one"
        )
    return losses[-1]


def _reaches_mates(loss: Tensor, model: Method) -> bool:
    learnt = [each for each in model.structure_parameters().values() if each.requires_grad]
    gradients = torch.autograd.grad(loss, learnt, materialize_grads=True) if learnt else ()
    return any(each[:-1].nan_to_num().any() for each in gradients)
