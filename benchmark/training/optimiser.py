"""Optimisers with a rate for each network of a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from methods.compiled.adamw import adamw
from methods.devices import send
from methods.model import Slot

BETAS = (0.9, 0.99)
EPSILON = 1e-8
MOMENTUM = 0.8
STRUCTURE_RATE = 0.02
"""The learning rate of structural parameters, for every method."""
WARM_UP = 20
"""Steps over which a parameter's rate rises to its constant value."""
AVERAGING = 10
"""Step t enters the average with weight 10 / (t + 9), so the average spans about the last tenth of training. With
a constant rate, that makes every step a good place to stop, and to continue from."""


@dataclass
class Moments:
    """What the optimiser keeps for one parameter. `steps` counts each network's updates."""

    steps: np.ndarray
    first: Tensor
    second: Tensor
    average: Tensor


class Optimiser(Protocol):
    moments: dict[str, Moments]
    """By parameter. A trainer predicts with these averages, and with the values of the other parameters."""

    def moments_of(self, slot: Slot) -> Moments: ...

    def step(self, slots: Sequence[Slot]) -> None:
        """Update the parameters that have a gradient, and clear it."""


class CohortAdamW:
    """AdamW with a rate, a decay and a step count for each network, and a running average of the weights.

    Stock AdamW has one rate for a whole tensor, and a cohort's tensors hold many networks.
    A network that did not use a parameter in a pass keeps its value, moments and count, as it would if it trained
    alone and that parameter had no gradient.
    """

    def __init__(self, rates: Sequence[float], decays: Sequence[float], compiled: bool = False) -> None:
        self._compiled = compiled
        self._rates = np.array(rates)
        self._decays = np.array(decays)
        self._everyone = np.ones(len(rates), dtype=bool)
        self.moments: dict[str, Moments] = {}

    def moments_of(self, slot: Slot) -> Moments:
        if slot.name not in self.moments:
            value = slot.parameter.detach()
            steps = np.zeros(len(self._rates), dtype=np.int64)
            self.moments[slot.name] = Moments(
                steps, torch.zeros_like(value), torch.zeros_like(value), value.clone()
            )
        return self.moments[slot.name]

    @torch.no_grad()
    def step(self, slots: Sequence[Slot]) -> None:
        slots = [slot for slot in slots if slot.parameter.grad is not None]
        if not slots:
            return
        states = [self.moments_of(slot) for slot in slots]
        used = np.array([self._everyone if slot.used is None else slot.used for slot in slots])
        for state, users in zip(states, used, strict=True):
            state.steps += users
        table = self._coefficients(slots, np.array([state.steps for state in states]), used)
        if self._compiled:
            adamw(
                [(s.parameter, m.first, m.second, m.average) for s, m in zip(slots, states, strict=True)],
                table,
            )
            return

        networks = len(self._rates)
        counts = (networks - used[:, ::-1].argmax(1)).tolist()  # up to the last network that used each
        like = states[0].first
        rows: Any = table[..., 0].tolist() if networks == 1 else send(table, like.device, like.dtype)
        for slot, state, row, count in zip(slots, states, rows, counts, strict=True):
            parameter, gradient = slot.parameter, slot.parameter.grad
            assert gradient is not None
            tensors = [parameter, gradient, state.first, state.second, state.average]
            if count < networks:
                tensors, row = [tensor[:count] for tensor in tensors], row[:, :count]
            if networks > 1:
                row = row.view(-1, count, *[1] * (parameter.ndim - 1)).unbind()
            _update(*tensors, *row)
            parameter.grad = None

    def _coefficients(self, slots: Sequence[Slot], steps: np.ndarray, used: np.ndarray) -> np.ndarray:
        """The arguments of `_update`, `(slots, 6, networks)`."""
        t = np.maximum(steps, 1)
        structural = np.array([[slot.structural] for slot in slots])
        rate = np.where(structural, STRUCTURE_RATE, self._rates) * np.minimum(t / WARM_UP, 1) * used
        root = np.sqrt(1 - BETAS[1] ** t)
        columns = (
            (1 - BETAS[0]) * used,
            (1 - BETAS[1]) * used,
            EPSILON * root,
            1 - rate * self._decays * ~structural,
            rate * root / (1 - BETAS[0] ** t),
            AVERAGING / (t + AVERAGING - 1) * used,
        )
        return np.stack(columns, axis=1)


class CohortSGD:
    """SGD with momentum for the weights; structural parameters still get Adam.

    Its steps are sums of gradients, so unlike Adam's they stay within a subspace that the gradients are kept to.
    """

    def __init__(self, rates: Sequence[float], device: torch.device) -> None:
        self._rates = torch.tensor(rates, device=device)
        self._velocities: dict[str, Tensor] = {}
        self._structure = CohortAdamW(rates, [0.0] * len(rates))
        self.moments = self._structure.moments

    def moments_of(self, slot: Slot) -> Moments:
        return self._structure.moments_of(slot)

    @torch.no_grad()
    def step(self, slots: Sequence[Slot]) -> None:
        self._structure.step([slot for slot in slots if slot.structural])
        for slot in slots:
            if (velocity := slot.parameter.grad) is None:
                continue
            if slot.name in self._velocities:
                velocity.add_(self._velocities[slot.name], alpha=MOMENTUM)
            slot.parameter.addcmul_(velocity, self._rates.view(-1, *[1] * (velocity.ndim - 1)), value=-1)
            self._velocities[slot.name], slot.parameter.grad = velocity, None


def _update(
    value: Tensor, gradient: Tensor, first: Tensor, second: Tensor, average: Tensor, *row: Any
) -> None:
    """One step in place. Coefficients are numbers for one network, and tensors that broadcast for a cohort."""
    first_weight, second_weight, epsilon, shrink, step_size, average_weight = row
    first.lerp_(gradient, first_weight)
    scratch = gradient * gradient
    second.lerp_(scratch, second_weight)
    torch.sqrt(second, out=scratch).add_(epsilon)
    value.mul_(shrink)
    if isinstance(step_size, Tensor):
        value.addcdiv_(first * step_size, scratch, value=-1)
    else:
        value.addcdiv_(first, scratch, value=-step_size)
    average.lerp_(value, average_weight)
