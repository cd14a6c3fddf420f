"""Why a route cannot train in the kernel, whose steps are drawn many at a time and apart from the weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from methods.core.backbones.base import SITES
from methods.core.backbones.mlp import MLP
from methods.core.base import Draw, Method
from methods.core.likelihood import Likelihood
from methods.core.randomness import Randomness, Streams
from methods.kernel.noise import Steps
from methods.kernel.routes import TrainingRoutes

_STEPS = range(5, 12)  # on which a draw is tried. Few gates have a side of this length
_CPU = torch.device("cpu")


@torch.no_grad()
def obstacle(model: Method, copies: Callable[[int], Method], batch_size: int) -> str:
    """Say what keeps a model of one network from the kernel, if anything does. Trying it may change the model.

    `copies(n)` makes n such networks without their weights. Each must draw what the model draws in one step.
    """
    if type(model.backbone) is not MLP or type(model.likelihood) is not Likelihood:
        return "it has a backbone or a likelihood of its own"
    if not all(
        each.requires_grad for part in (model.backbone, model.likelihood) for each in part.parameters()
    ):
        return "some of its weights are frozen"
    try:
        return _obstacle_in_draw(model.train(), copies(len(_STEPS)).with_state_of(model), batch_size)
    except AttributeError as error:
        if any(f"attribute '{part}'" in str(error) for part in ("backbone", "likelihood")):
            return "it looks at the network's weights"
        return f"drawing many steps at once raised AttributeError: {error}"
    except Exception as error:  # PyTorch trains it then, and reports any error that is truly the method's
        return f"drawing many steps at once raised {type(error).__name__}: {error}"


def _obstacle_in_draw(model: Method, copies: Method, batch_size: int) -> str:
    for name, parameter in model.structure_parameters().items():
        if copies.get_parameter(name).numel() != len(_STEPS) * parameter.numel():
            return f"its parameter {name} has no axis of networks"
    draws = model.draws_for(batch_size)
    TrainingRoutes(copies, batch_size, Steps(1, _STEPS))
    before = _attributes(copies)
    together = _sampled(copies, draws, Steps(1, _STEPS))
    if changed := [name for name, value in _attributes(copies).items() if value != before.get(name)]:
        return f"each draw changes its attribute {changed[0]}"
    alone = _sampled(model, draws, Streams([1], _CPU, _STEPS[-1]))
    if not _ends_with(together, alone):
        return "its draws depend on more than its parameters, its settings and `random`"
    return ""


def _sampled(method: Method, draws: int, random: Randomness) -> Draw:
    draw = method.draw(draws, random)
    return replace(draw, route=method.sampled_route(draw.route, draws, random))


def _ends_with(together: Draw, alone: Draw) -> bool:
    """Say whether the last of the networks that drew together drew what one did alone."""
    used, blocks = together.route.used[:, -1], len(alone.route.used)
    pairs = [(getattr(together, name), getattr(alone, name)) for name in ("penalty", "ridge", "weights")]
    for site in SITES:
        gates = (getattr(draw.route, site) for draw in (together, alone))
        many, one = (None if each is None else each[: blocks + 1].swapaxes(0, 1) for each in gates)
        pairs.append((many, one))
    same_blocks = np.array_equal(used[:blocks], alone.route.used[:, 0]) and not used[blocks:].any()
    return same_blocks and all(_is_near(*pair) for pair in pairs)


def _is_near(together: Tensor | None, alone: Tensor | None) -> bool:
    if not (isinstance(together, Tensor) and isinstance(alone, Tensor)):
        return together is alone or together == alone
    last, only = (torch.atleast_1d(each)[-1].double() for each in (together, alone))
    return torch.allclose(last, only, rtol=1e-2, atol=1e-2, equal_nan=True)


def _attributes(method: Method) -> dict[str, object]:
    """Gather all that a route could count its steps in."""
    values = {
        f"{path}.{name}".lstrip("."): v
        for path, each in method.named_modules()
        for name, v in vars(each).items()
    }
    public = {name: value for name, value in values.items() if name.rpartition(".")[2] not in _OF_MODULES}
    return {name: _text(value) for name, value in (public | dict(method.named_buffers())).items()}


def _text(value: object) -> str:
    return repr(value.tolist() if isinstance(value, Tensor | np.ndarray) else value)


_OF_MODULES = {*vars(torch.nn.Module()), "configs", "problem"}
