"""Lets the trainer train a user's network: a plain torch module, its own optimiser, and its steps after training."""

import contextlib
import functools
import json
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.errors import ContractError
from benchmark.protocol import Optimisation
from benchmark.training.learner import State
from benchmark.training.optimiser import Optimiser
from benchmark.training.predictions import checked, shown
from methods.core.likelihood import Likelihood
from methods.core.model import Model, Moments, Slot, Structure
from methods.core.problem import Config, Problem
from methods.core.randomness import Randomness
from search_spaces.common import EMBEDDING


class PlainModule(Model):
    """One module with `loss(x, y)` and `predict(x, draws)`. It draws from torch's generator, seeded by the trainer."""

    networks = 1

    def __init__(self, cls: Any, problem: Problem, config: Config) -> None:
        super().__init__()
        config = {name: value for name, value in config.items() if name != EMBEDDING}
        # Only `Likelihood` knows what a mixture's outputs mean, so a module without one gets the usual two.
        # Whether it has one shows only once it is built.
        single = replace(problem, design=replace(problem.design, components=1))
        module = cls(single, dict(config))
        if problem.outputs != single.outputs and _likelihoods(module):
            module = cls(problem, dict(config))
        self.module: Any = module
        self.problem = problem
        structural = [parameter for each in _likelihoods(module) for parameter in each.parameters()]
        structural += getattr(module, "structural_parameters", list)()
        self._structural = {id(parameter) for parameter in structural}

    @property
    def owner(self) -> Any:
        return self.module

    def loss(self, x: Tensor, y: Tensor, random: Randomness) -> Tensor:
        loss = self.module.loss(x[0], y[0])
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            given = shown(loss)
            raise ContractError(f"loss() must return a scalar tensor, the batch's mean; it gave {given}")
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


def _likelihoods(module: Any) -> list[Likelihood]:
    return [part for part in module.modules() if isinstance(part, Likelihood)]


class OwnOptimiser(Optimiser):
    """One network's `torch.optim.Optimizer`, with the same average of the weights as ours keeps."""

    def __init__(self, optimizer: Any, constants: Optimisation) -> None:
        if not isinstance(optimizer, torch.optim.Optimizer):
            given = shown(optimizer)
            raise ContractError(f"make_optimizer() must return one torch optimiser; it gave {given}")
        self._optimizer, self._averaging = optimizer, constants.averaging
        self.moments: dict[str, Moments] = {}

    def moments_of(self, slot: Slot) -> Moments:
        if slot.name not in self.moments:
            value, steps = slot.parameter.detach(), np.zeros(1, np.int64)
            self.moments[slot.name] = Moments(steps, value.new_zeros(1), value.new_zeros(1), value.clone())
        return self.moments[slot.name]

    def descend(self, model: Model, backward: Callable[[], Tensor]) -> None:
        losses = []

        @torch.enable_grad()
        def closure() -> Any:
            model.zero_grad()
            losses.append(backward())
            return losses[-1]

        self._optimizer.step(closure)
        if not losses:
            raise ContractError(
                "the optimiser's step(closure) must call the closure, which computes the gradients"
            )
        self.step(model.slots())

    @torch.no_grad()
    def step(self, slots: Sequence[Slot]) -> None:
        for slot in slots:
            moments, slot.parameter.grad = self.moments_of(slot), None
            moments.steps += 1
            weight = self._averaging / (moments.steps.item() + self._averaging - 1)
            moments.average.lerp_(slot.parameter, weight)

    def own_state(self) -> State:
        arrays: State = {}

        def set_apart(value: Any) -> dict[str, str]:
            key = str(len(arrays))
            arrays[key] = torch.as_tensor(value).detach().cpu().numpy().copy()
            return {"tensor": key}

        text = json.dumps(self._optimizer.state_dict(), default=set_apart)
        return arrays | {"json": np.frombuffer(text.encode(), np.uint8)}

    def restore_own(self, state: State) -> None:
        def put_back(entries: dict[str, Any]) -> Any:
            if entries.keys() == {"tensor"}:
                return torch.tensor(state[entries["tensor"]])
            return {int(key) if key.isdigit() else key: value for key, value in entries.items()}

        if state:
            self._optimizer.load_state_dict(json.loads(state["json"].tobytes(), object_hook=put_back))


@contextlib.contextmanager
def finished(owner: Any, x: Tensor, y: Tensor, hook: str = "after_training") -> Iterator[dict[str, Tensor]]:
    """Call `after_training` or `calibrate`, and give the attributes that it set. All that it did is then undone."""
    modules = dict(owner.named_modules())
    before = {name: dict(vars(module)) for name, module in modules.items()}
    weights = owner.state_dict()
    originals = [(each, each.data) for each in (*owner.parameters(), *owner.buffers())]
    for each, data in originals:
        each.data = data.clone()
    with torch.enable_grad():
        getattr(owner, hook)(x, y)
    owner.zero_grad()
    owner.eval()
    if {k: v.shape for k, v in owner.state_dict().items()} != {k: v.shape for k, v in weights.items()}:
        raise ContractError(
            f"{hook}() added or resized a parameter, buffer or module: keep its results in plain attributes"
        )
    changed = {}
    for name, module in modules.items():
        for key, value in vars(module).items():
            is_cached = isinstance(getattr(type(module), key, None), functools.cached_property)
            if not is_cached and (key not in before[name] or before[name][key] is not value):
                changed[name, key] = value
    kept = {}
    for (name, key), value in changed.items():
        if isinstance(value, Tensor | numbers.Real):
            kept[f"{name}/{key}"] = torch.as_tensor(value).detach().clone()
        elif key not in ("used", "_listed"):  # which our own classes note as they go
            raise ContractError(
                f"{hook}() set {key} to {shown(value)}, but only tensors and numbers are saved"
            )
    set_attributes(owner, kept)
    try:
        yield kept
    finally:
        for name, key in changed:
            del vars(modules[name])[key]
            vars(modules[name]).update({key: before[name][key]} if key in before[name] else {})
        for each, data in originals:
            each.data = data
        owner.load_state_dict(weights)  # a buffer may have been replaced


def set_attributes(owner: nn.Module, kept: dict[str, Tensor]) -> None:
    for place, value in kept.items():
        name, _, key = place.rpartition("/")
        setattr(owner.get_submodule(name), key, value)
