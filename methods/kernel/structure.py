"""How a method's own parameters learn, when its gates are drawn for many steps at once."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from methods.core.backbones.base import SITES
from methods.core.base import Method
from methods.core.model import Moments, Slot
from methods.kernel.adamw import PARTS, AdamW, replay
from methods.kernel.network import move_in
from methods.kernel.noise import Steps, padded
from methods.kernel.routes import TrainingRoutes, zeros


class LaggingStructure:
    """A method's `draw` runs once for many steps, on a cohort with a copy of the structure for each of them.

    The kernel leaves each step's gradient in what was drawn, autograd carries that to the step's copy, and the
    structure then takes an ordinary step of Adam for each. So the gates lag behind their parameters.
    """

    def __init__(
        self, model: Method, copies: Callable[[int], Method], moments_of: Callable[[Slot], Moments]
    ) -> None:
        """`copies(n)` makes the method for n networks like the model's one, without their weights."""
        self._model, self._make_copies, self._moments_of = model, copies, moments_of
        self.parameters = {
            name: each for name, each in model.structure_parameters().items() if each.requires_grad
        }
        self._copies: Method | None = None
        self._copied: dict[str, nn.Parameter] = {}

    @functools.cached_property
    def lagging(self) -> dict[str, nn.Parameter]:
        """These are the parameters as they were when the current draw began."""
        return {name: self._one.get_parameter(name) for name in self.parameters}

    def learns_values(self, batch_size: int) -> bool:
        """Say whether any gate that it learns is given as values, and not as a distribution."""
        with torch.enable_grad():
            route = self._one.draw(self._one.draws_for(batch_size), Steps(0, range(1))).route
        gates = (getattr(route, site) for site in SITES)
        return any(isinstance(each, torch.Tensor) and each.requires_grad for each in gates)

    def catch_up(self) -> None:
        for name, parameter in self.lagging.items():
            parameter.data.copy_(self.parameters[name].data)

    @torch.enable_grad()
    def draw(self, random: Steps, steps: int, batch_size: int) -> TrainingRoutes:
        if self._copies is None or self._copies.networks != steps:
            self._copies = self._make_copies(steps).copying(self._model).sharing_penalties(self._one)
            self._copied = {name: self._copies.get_parameter(name) for name in self.parameters}
        for name, parameter in self._copied.items():
            parameter.data.copy_(self.lagging[name].data)
        return TrainingRoutes(self._copies, batch_size, random)

    def learn(self, drawn: TrainingRoutes, taken: slice, adamw: AdamW) -> None:
        """Take those of a draw's steps that the kernel has just taken."""
        if drawn.objective is None or not self.parameters:
            return
        leaves, count = [*self._copied.values(), *self.lagging.values()], len(self.parameters)
        found = torch.autograd.grad(drawn.objective, leaves, retain_graph=True, allow_unused=True)
        steps = drawn.routes.used.shape[1]
        for i, parameter in enumerate(self.parameters.values()):
            own, shared, size = found[i], found[count + i], parameter.numel()
            gradients = np.zeros((steps, padded(size)), np.float32)
            if own is not None:
                gradients[:, :size] = own.numpy().reshape(steps, size)
            if shared is not None:  # through penalties that were worked out once
                gradients[:, :size] += shared.numpy().ravel() / steps
            if own is not None or shared is not None:
                replay(adamw, *self._memory[i], gradients[taken])

    @functools.cached_property
    def _one(self) -> Method:
        return self._make_copies(1).copying(self._model)

    @functools.cached_property
    def _memory(self) -> list[tuple[np.ndarray, np.ndarray]]:
        slots, memory = {slot.name: slot for slot in self._model.slots()}, []
        for name, parameter in self.parameters.items():
            memory.append((zeros(PARTS, 1, padded(parameter.numel())), np.zeros(1, np.int64)))
            move_in(parameter, self._moments_of(slots[name]), *memory[-1])
        return memory
