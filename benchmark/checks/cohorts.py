"""Tests that the networks of one route do not affect each other, which one network alone cannot show."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from benchmark.errors import ContractError
from benchmark.training.batches import stack
from benchmark.training.learner import Network, Rows
from benchmark.training.runtime import seeded
from benchmark.training.setup import Setup, make_model
from methods.core.base import Method
from methods.core.embedding import Embedding
from methods.core.problem import Config
from methods.core.randomness import Streams

_NETWORKS = 7  # no other axis has this length in the check's problem
_CPU = torch.device("cpu")


def check_cohort(setup: Setup, default: Config, corners: Sequence[Config], rows: Rows) -> None:
    """Raise if a cohort's parameters or losses have wrong shapes, or if its last network depends on the others."""
    mates = [corners[i * len(corners) // _NETWORKS] if corners else default for i in range(_NETWORKS - 1)]
    _check_shapes(_cohort(setup, mates[:1]), _cohort(setup, [*mates, default]))

    # Noise that has no axis of networks may depend on the cohort's depth, so that stays as it is.
    depth = {"depth": default["depth"]} if "depth" in default else {}
    among_equals = _cohort(setup, [default] * _NETWORKS)
    among_others = _cohort(setup, [*({**mate, **depth} for mate in mates), default])
    expected, found = (_last_loss(setup, model, rows) for model in (among_equals, among_others))
    is_same = torch.isclose(found, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    if not is_same or _reaches_mates(found, among_others):
        raise ContractError(
            "a network's loss depends on the parameters or the settings of the others in its cohort; "
            "take no sum or mean over the axis of networks, and read no single entry of it or of configs"
        )


def _cohort(setup: Setup, configs: Sequence[Config]) -> Method:
    return cast(Method, make_model(setup, [Network(config, seed) for seed, config in enumerate(configs)]))


def _check_shapes(alone: Method, cohort: Method) -> None:
    """A trial's state goes from one cohort to another, as its part of each parameter."""
    for name, parameter in alone.structure_parameters().items():
        shapes = tuple(parameter.shape), tuple(cohort.get_parameter(name).shape)
        if shapes != ((1, *parameter.shape[1:]), (_NETWORKS, *parameter.shape[1:])):
            raise ContractError(
                f"the parameter {name} is {shapes[0]} for one network, and {shapes[1]} for {_NETWORKS}; start it with "
                "the axis of networks, and size its other axes by problem, such as problem.max_depth"
            )


def _last_loss(setup: Setup, model: Method, rows: Rows) -> Tensor:
    embed = Embedding(setup.problem, model.configs, 1.0, _CPU)
    x, y = embed(stack([rows.inputs] * _NETWORKS)), stack([rows.targets] * _NETWORKS)
    with seeded(0, _CPU):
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
