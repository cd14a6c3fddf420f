"""Why a route cannot train in the kernel, whose steps are drawn many at a time and apart from the weights."""

import contextlib
import pickle
import random
from collections.abc import Callable
from dataclasses import replace

import cloudpickle
import numpy as np
import torch
from torch import Tensor

from methods.core.backbones.base import SITES
from methods.core.backbones.mlp import MLP
from methods.core.base import Draw, Method
from methods.core.likelihood import Likelihood
from methods.core.randomness import Randomness
from methods.kernel.noise import Steps
from methods.kernel.routes import TrainingRoutes

MIXED = "its networks do not stay apart"
"""Begins the obstacles of a route that is right only for one network, and so cannot train in a cohort either."""
_READS_WEIGHTS = "it looks at the network's weights"
_STEPS = range(5, 12)  # on which a draw is tried. Few gates have a side of this length
_FAR = 1e4  # beyond any bound to which a draw might clamp a parameter
_OF_MODULES = {*vars(torch.nn.Module()), "configs", "problem", "_original"}


@torch.enable_grad()
def obstacle(model: Method, copies: Callable[[int], Method], batch_size: int) -> str:
    """Say what keeps a model of one network from the kernel, if anything does. Trying it may change the model.

    `copies(n)` makes n such networks without their weights. Each must draw what the model draws in one step.
    """
    if type(model.backbone) is not MLP or type(model.likelihood) is not Likelihood:
        return "it has a backbone or a likelihood of its own"
    weights = [*model.backbone.parameters(), *model.likelihood.parameters()]
    if not all(each.requires_grad for each in weights):
        return "some of its weights are frozen"
    try:
        generators = _generators()
        alone = _sampled(model.train(), batch_size, Steps(1, _STEPS[-1:]))
        if isinstance(alone.penalty, Tensor) and alone.penalty.shape != (1,):
            return f"{MIXED}: its penalty has the shape {tuple(alone.penalty.shape)}, and not (networks,)"
        if any(each is not None for each in _gradients(alone, weights)):
            return _READS_WEIGHTS
        if _generators() != generators:
            return "not all its noise comes from `random`"
        return _among_copies(model, copies(len(_STEPS)), copies(1), alone, batch_size)
    except Exception as error:  # PyTorch trains it then, and reports any error that is truly the method's
        lacks_weights = any(f"attribute '{part}'" in str(error) for part in ("backbone", "likelihood"))
        if lacks_weights or isinstance(error, StopIteration):  # which is from `next(self.parameters())`
            return _READS_WEIGHTS
        return f"drawing many steps at once raised {type(error).__name__}: {error}"


def _among_copies(model: Method, copies: Method, original: Method, alone: Draw, batch_size: int) -> str:
    for name, parameter in model.structure_parameters().items():
        if copies.get_parameter(name).shape != (len(_STEPS), *parameter.shape[1:]):
            return f"{MIXED}: its parameter {name} does not start with their axis"
    copies.copying(model).sharing_penalties(original.copying(model))
    noise = Steps(1, _STEPS)
    together = _sampled(copies, batch_size, noise)
    learnt = [each for each in copies.parameters() if each.requires_grad]
    if any(each is not None and each[:-1].nan_to_num().any() for each in _gradients(together, learnt)):
        return f"{MIXED}: the draw of one depends on the parameters of another"
    if noise.shared_noise is not None:
        return f"its noise of shape {noise.shared_noise} has no axis of networks"
    TrainingRoutes(copies, batch_size, Steps(1, _STEPS))
    agree = _agree(together, alone)  # first, since gates may be views of the parameters that change next
    again = _sampled(copies, batch_size, Steps(1, _STEPS))
    repeats = _comparable(_of_last_network(again)) == _comparable(_of_last_network(together))
    if changed := _changed_by_a_draw([copies, original], batch_size):
        return f"each draw changes its attribute {changed}"
    if not repeats:
        return "two draws from the same noise differ"
    return "" if agree else f"{MIXED}: one draws otherwise among others than alone"


def _sampled(method: Method, batch_size: int, noise: Randomness) -> Draw:
    draws = method.draws_for(batch_size)
    draw = method.draw(draws, noise)
    return replace(draw, route=method.sampled_route(draw.route, draws, noise))


def _of_last_network(draw: Draw) -> dict[str, Tensor]:
    gates = {site: getattr(draw.route, site) for site in SITES}
    tensors = {name: each.movedim(-3, 0) for name, each in gates.items() if each is not None}
    tensors |= {name: getattr(draw, name) for name in ("penalty", "ridge", "weights")}
    return {name: each[-1] for name, each in tensors.items() if isinstance(each, Tensor)}


def _gradients(draw: Draw, parameters: list[torch.nn.Parameter]) -> tuple[Tensor | None, ...]:
    """Give the slopes in these parameters of all that the last network drew."""
    sums = [
        each.square().sum() + each.sum() for each in _of_last_network(draw).values() if each.requires_grad
    ]
    return torch.autograd.grad(sums, parameters, allow_unused=True) if sums and parameters else ()


def _agree(together: Draw, alone: Draw) -> bool:
    """Say whether the last of the networks that drew together drew what one did alone."""
    used, blocks = together.route.used[:, -1], len(alone.route.used)
    if not np.array_equal(used[:blocks], alone.route.used[:, 0]) or used[blocks:].any():
        return False
    many, one = _of_last_network(together), _of_last_network(alone)
    return many.keys() == one.keys() and all(
        torch.allclose(many[name].double(), one[name].double(), 1e-3, 1e-3, equal_nan=True) for name in one
    )


def _changed_by_a_draw(methods: list[Method], batch_size: int) -> str:
    """Name what a draw of the first changes in any: a parameter that it bounds, or a count of steps."""
    parameters = [(name, each) for method in methods for name, each in method.named_parameters()]
    for _, parameter in parameters:
        parameter.data.fill_(_FAR)[::2] = -_FAR
    before = [(name, _comparable(each)) for name, each in parameters]
    attributes = []
    for _ in range(2):  # the first may make attributes that the second only makes again
        with contextlib.suppress(ValueError, RuntimeError):  # such parameters may well be refused
            _sampled(methods[0], batch_size, Steps(1, _STEPS))
        attributes.append([each for method in methods for each in _attributes(method)])
    after = [(name, _comparable(each)) for name, each in parameters]
    return next(
        (name for name, value in after + attributes[1] if (name, value) not in before + attributes[0]), ""
    )


def _attributes(method: Method) -> list[tuple[str, object]]:
    values: dict[str, object] = dict(method.named_buffers())
    for path, module in method.named_modules():
        values |= {f"{path}.{k}".lstrip("."): v for k, v in vars(module).items() if k not in _OF_MODULES}
    return [(name, _comparable(value)) for name, value in values.items()]


def _comparable(value: object) -> object:
    """Give something that is equal later only if all that the value holds is."""
    if isinstance(value, Tensor):
        return value.numpy(force=True).tobytes()
    if isinstance(value, list | tuple | dict):
        return [_comparable(each) for each in (value.items() if isinstance(value, dict) else value)]
    try:
        return cloudpickle.dumps(value)
    except TypeError:  # as of a generator, which may count unseen
        return object()


def _generators() -> bytes:
    """Give the states of the global generators."""
    return pickle.dumps((torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()))  # noqa: NPY002
