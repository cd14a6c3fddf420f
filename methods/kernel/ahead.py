"""Routes that learn nothing can be drawn for many steps at once, and then trained in the compiled code."""

import copy
import functools
from ctypes import c_int64, c_void_p

import numpy as np
import torch

from methods.core.backbones.base import Route
from methods.core.backbones.mlp import MLP
from methods.core.base import Method
from methods.core.likelihood import Likelihood
from methods.core.randomness import EveryLevel, Randomness, Streams
from methods.kernel.library import address, library
from methods.kernel.mlp import SLOTS

_CPU = torch.device("cpu")
_GATES = ("inputs", "before", "after", "carry")
_OF_TRAINING = ("loss", "forward", "draws_for", "slots", "constrain_gradients")
_TRIED_STEPS = range(5, 9)


class _StepsAtOnce(Randomness):
    """One network's `Streams`, with the draws of one step after those of another."""

    def __init__(self, seed: int, steps: range) -> None:
        super().__init__(seed, _CPU)
        self._key, self._steps, self._calls = seed, steps, 0

    def uniform(self, *shape: int) -> torch.Tensor:
        return self._drawn("uniform", shape)

    def normal(self, *shape: int) -> torch.Tensor:
        return self._drawn("normal", shape)

    def logistic(self, *shape: int) -> torch.Tensor:
        return self._drawn("logistic", shape)

    def _drawn(self, distribution: str, shape: tuple[int, ...]) -> torch.Tensor:
        (layers, _, draws, units), engine, steps = shape, library(), len(self._steps)
        assert engine
        out = torch.empty(layers, steps, draws // steps, units, dtype=torch.float32)
        self._calls += 1
        numbers = map(c_int64, (self._key, self._steps.start, self._calls))
        table = c_void_p(address(_values(distribution)))
        engine.draw_steps(table, *numbers, (c_int64 * 4)(*out.shape), c_void_p(address(out)))
        return out.view(shape)


@functools.cache
def _values(distribution: str) -> torch.Tensor:
    """A draw has 16 bits, so looking its value up is exact, and much quicker than working it out."""
    return getattr(EveryLevel(0, _CPU), distribution)()


@torch.no_grad()
def draw_ahead(model: Method, draws: int, seed: int, steps: range) -> Route:
    return model.draw(draws * len(steps), _StepsAtOnce(seed, steps)).route


def can_draw_ahead(model: Method) -> bool:
    """Whether that gives the gates of single steps. It is tried on a copy that has no weights to look at."""
    kind, draws = type(model), model.training_draws
    ordinary = (
        all(getattr(kind, name) is getattr(Method, name) for name in _OF_TRAINING)
        and [type(each) for each in model.children()] == [MLP, Likelihood]
        and next(model.parameters(recurse=False), None) is None
        and all(parameter.requires_grad for parameter in model.parameters())
    )
    if not (ordinary and model.networks == 1 and draws and not SLOTS % draws):
        return False
    try:
        blind = copy.deepcopy(model).train()
        del blind.backbone, blind.likelihood
        with torch.random.fork_rng(devices=[]):
            ahead, before = draw_ahead(blind, draws, 1, _TRIED_STEPS), _facts(blind)
            singles = [blind.draw(draws, Streams([1], _CPU, step)) for step in _TRIED_STEPS]
        if ahead.used is not blind.used or ahead.every_depth or before != _facts(blind):
            return False
        for name in (name for name in _GATES if getattr(ahead, name) is not None):
            gates = [getattr(single.route, name) for single in singles]
            joined = torch.cat([each.expand(-1, 1, draws, -1) for each in gates], dim=2)
            if not torch.allclose(getattr(ahead, name), joined, atol=1e-6):
                return False
    except Exception:  # PyTorch trains it then, and will report any true error
        return False
    return all(each.penalty is None and each.ridge is None and each.weights is None for each in singles)


def _facts(model: Method) -> str:
    """All that a route could count its steps in."""
    values = {**vars(model), **dict(model.named_buffers())}
    return repr({k: v.tolist() if isinstance(v, torch.Tensor | np.ndarray) else v for k, v in values.items()})
