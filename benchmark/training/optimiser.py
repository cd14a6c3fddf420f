"""Optimisers with a rate for each network of a cohort."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from benchmark.protocol import Optimisation
from benchmark.training import muon
from methods.core.devices import send
from methods.core.model import Model, Moments, Slot


class Optimiser(ABC):
    moments: dict[str, Moments]
    """By parameter. A trainer predicts with these averages, and with the values of the other parameters."""

    @abstractmethod
    def moments_of(self, slot: Slot) -> Moments: ...

    @abstractmethod
    def step(self, slots: Sequence[Slot]) -> None:
        """Update the parameters that have a gradient, and clear it."""

    def descend(self, model: Model, backward: Callable[[], Tensor]) -> None:
        """One whole step. `backward` computes the loss and its gradients."""
        backward()
        self.step(model.slots())

    def own_state(self) -> dict[str, np.ndarray]:
        """What a trial needs, beside the moments, to continue."""
        return {}

    def restore_own(self, state: dict[str, np.ndarray]) -> None:  # noqa: B027
        pass


class CohortAdamW(Optimiser):
    """AdamW with a rate, a decay and a step count for each network, and a running average of the weights.

    Stock AdamW has one rate for a whole tensor, and a cohort's tensors hold many networks.
    A network that did not use a parameter in a pass keeps its value, moments and count, as it would if it trained
    alone and that parameter had no gradient. The filters of convolutions take Muon's steps in place of Adam's.
    """

    _arrays: Any = np
    """The library in which counts and coefficients are worked out."""

    def __init__(self, rates: Sequence[float], decays: Sequence[float], constants: Optimisation) -> None:
        self._constants = constants
        self._rates, self._decays = (self._array(np.array(each, float)) for each in (rates, decays))
        self._everyone = self._array(np.ones(len(rates), bool))
        self.moments: dict[str, Moments] = {}

    def _array(self, values: np.ndarray) -> Any:
        return values

    def moments_of(self, slot: Slot) -> Moments:
        if slot.name not in self.moments:
            value, steps = slot.parameter.detach(), self._array(np.zeros(len(self._rates), np.int64))
            first = torch.zeros_like(value)
            second = value.new_zeros(1) if muon.is_filter(slot) else torch.zeros_like(value)
            self.moments[slot.name] = Moments(steps, first, second, value.clone())
        return self.moments[slot.name]

    @torch.no_grad()
    def step(self, slots: Sequence[Slot]) -> None:
        slots = [slot for slot in slots if slot.parameter.grad is not None]
        if not slots:
            return
        states, used = [self.moments_of(slot) for slot in slots], self._used(slots)
        for state, users in zip(states, used, strict=True):
            state.steps += users
        steps = np.stack([state.steps for state in states])
        table = np.stack(self._coefficients(steps, used, self._kinds(slots)), 1)

        networks, like = len(self._rates), states[0].first
        tensors = [
            (s.parameter, cast(Tensor, s.parameter.grad), m.first, m.second, m.average)
            for s, m in zip(slots, states, strict=True)
        ]
        if networks == 1:
            filters = np.array([muon.is_filter(slot) for slot in slots])
            if not filters.all():
                _update_network(list(itertools.compress(tensors, ~filters)), table[~filters, :, 0].T.tolist())
            rows = send(table[filters], like.device, like.dtype) if filters.any() else ()
            for each, row in zip(itertools.compress(tensors, filters), rows, strict=True):
                _update_filters([tensor[None] for tensor in each], row, self._constants)
        else:
            counts = (networks - used[:, ::-1].argmax(1)).tolist()  # up to the last network that used each
            for each, row, count in zip(tensors, send(table, like.device, like.dtype), counts, strict=True):
                reached = [tensor[:count] for tensor in each] if count < networks else each
                _update_cohort(reached, row[:, :count])
        for slot in slots:
            slot.parameter.grad = None

    def _used(self, slots: Sequence[Slot]) -> Any:
        return self._arrays.stack([self._everyone if slot.used is None else slot.used for slot in slots])

    def _kinds(self, slots: Sequence[Slot]) -> Any:
        """Say which parameters are structural, and which are filters, `(2, slots, 1)`."""
        return self._array(
            np.array([[(slot.structural, muon.is_filter(slot))] for slot in slots]).transpose(2, 0, 1)
        )

    def _coefficients(self, steps: Any, used: Any, kinds: Any) -> tuple[Any, ...]:
        """Give the six coefficients of an update. These, `steps` and `used` are `(slots, networks)`."""
        where, (structural, is_filter) = self._arrays.where, kinds
        constants, one = self._constants, self._arrays.ones_like(self._rates)  # in double precision
        t, used = steps.clip(min=1) * one, used * one
        falling = constants.structure_rate * (constants.steady_steps / t).clip(max=1) ** 0.5
        rate = where(structural, falling, self._rates)
        rate = rate * (t / constants.warm_up).clip(max=1) * used
        root = (1 - constants.betas[1] ** t) ** 0.5
        return (
            where(is_filter, (1 - constants.muon.momentum) * used, (1 - constants.betas[0]) * used),
            (1 - constants.betas[1]) * used,
            constants.epsilon * root,
            1 - rate * self._decays * ~structural,
            where(is_filter, rate * constants.muon.rate, rate * root / (1 - constants.betas[0] ** t)),
            constants.averaging / (t + constants.averaging - 1) * used,
        )


@dataclass(frozen=True)
class _Pack:
    """Like parameters, whose values and moments are views of one tensor each: `(slots x networks, ...)`."""

    slots: slice
    of_filters: bool
    value: Tensor
    first: Tensor
    second: Tensor
    average: Tensor


class PackedAdamW(CohortAdamW):
    """The same steps for a CUDA graph: a few kernels whatever the number of layers, and none waits for the host.

    The first step with another set of parameters packs them anew, and so cannot be recorded.
    """

    _arrays = torch

    def __init__(
        self, rates: Sequence[float], decays: Sequence[float], constants: Optimisation, device: torch.device
    ) -> None:
        self._device = device
        super().__init__(rates, decays, constants)
        self._packed_names: list[str] = []

    def _array(self, values: np.ndarray) -> Tensor:
        return send(values, self._device)

    @torch.no_grad()
    def step(self, slots: Sequence[Slot]) -> None:
        slots = sorted((slot for slot in slots if slot.parameter.grad is not None), key=_likeness)
        if [slot.name for slot in slots] != self._packed_names:
            self._pack(slots)
        used = self._used(slots)
        self._steps += used
        table = torch.stack(self._coefficients(self._steps, used, self._packed_kinds)).float()
        for pack in self._packs:
            gradients = [cast(Tensor, slot.parameter.grad).flatten() for slot in slots[pack.slots]]
            gradient = (torch.cat(gradients) if len(gradients) > 1 else gradients[0]).view_as(pack.value)
            tensors = pack.value, gradient, pack.first, pack.second, pack.average
            if pack.of_filters:
                _update_filters(tensors, table[:, pack.slots], self._constants)
            else:
                _update_cohort(tensors, table[:, pack.slots])
        for slot in slots:
            slot.parameter.grad = None

    def _pack(self, slots: Sequence[Slot]) -> None:
        moments = [self.moments_of(slot) for slot in slots]
        self._packed_names = [slot.name for slot in slots]
        self._packed_kinds = self._kinds(slots)
        self._steps = _joined([each.steps for each in moments]).view(len(slots), -1)
        self._packs: list[_Pack] = []
        for (filters, _), group in itertools.groupby(range(len(slots)), lambda i: _likeness(slots[i])):
            numbers = list(group)
            parts = [
                (slots[i].parameter, moments[i].first, moments[i].second, moments[i].average) for i in numbers
            ]
            value, first, second, average = (
                _joined(each).view(len(numbers) * len(self._rates), -1) for each in zip(*parts, strict=True)
            )
            if filters:
                value, first, average = (each.unflatten(1, (filters, -1)) for each in (value, first, average))
            place = slice(numbers[0], numbers[-1] + 1)
            self._packs.append(_Pack(place, bool(filters), value, first, second, average))


def _likeness(slot: Slot) -> tuple[int, int]:
    """Parameters share a pack if they hold as many filters, which may be none, and as many values."""
    return len(slot.parameter) if muon.is_filter(slot) else 0, slot.parameter.numel()


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors of one size as the rows of a new one. Each becomes a view of its row."""
    rows = torch.stack([tensor.flatten() for tensor in tensors])
    for tensor, row in zip(tensors, rows, strict=True):
        tensor.data = row.view_as(tensor)
    return rows


class CohortSGD(Optimiser):
    """SGD with momentum for the weights; structural parameters still get Adam.

    Its steps are sums of gradients, so unlike Adam's they stay within a subspace that the gradients are kept to.
    """

    def __init__(self, rates: Sequence[float], constants: Optimisation, device: torch.device) -> None:
        self._momentum = constants.momentum
        self._rates = torch.tensor(rates, device=device)
        self._velocities: dict[str, Tensor] = {}
        self._structure = CohortAdamW(rates, [0.0] * len(rates), constants)
        self.moments = self._structure.moments

    def moments_of(self, slot: Slot) -> Moments:
        return self._structure.moments_of(slot)

    @torch.no_grad()
    def step(self, slots: Sequence[Slot]) -> None:
        self._structure.step([slot for slot in slots if slot.structural])
        for slot in (slot for slot in slots if not slot.structural):
            gradient, slot.parameter.grad = slot.parameter.grad, None
            if (velocity := self._velocities.get(slot.name)) is None:
                velocity = self._velocities[slot.name] = torch.zeros_like(slot.parameter)
            if gradient is None:  # a layer that no network reached coasts, as it would if another had
                velocity.mul_(self._momentum)
            else:
                torch.add(gradient, velocity, alpha=self._momentum, out=velocity)
            slot.parameter.addcmul_(velocity, self._rates.view(-1, *[1] * (velocity.ndim - 1)), value=-1)


def _update_cohort(tensors: Sequence[Tensor], coefficients: Tensor) -> None:
    """One step of one parameter, in place."""
    value, gradient, first, second, average = tensors
    by_network = coefficients.view(-1, len(value), *[1] * (value.ndim - 1))
    first_weight, second_weight, epsilon, shrink, step_size, average_weight = by_network
    first.lerp_(gradient, first_weight)
    scratch = gradient * gradient
    second.lerp_(scratch, second_weight)
    torch.sqrt(second, out=scratch).add_(epsilon)
    value.mul_(shrink).addcdiv_(first * step_size, scratch, value=-1)
    average.lerp_(value, average_weight)


def _update_filters(tensors: Sequence[Tensor], coefficients: Tensor, constants: Optimisation) -> None:
    """Take one step of Muon, in place, for layers of one shape: `(layers, filters, ...)`."""
    value, gradient, first, _, average = tensors
    by_layer = coefficients.view(-1, len(value), *[1] * (value.ndim - 1))
    first_weight, _, _, shrink, step_size, average_weight = by_layer
    first.lerp_(gradient, first_weight)
    ahead = gradient.lerp(first, constants.muon.momentum)  # Nesterov's momentum
    value.mul_(shrink).addcmul_(muon.direction(ahead, constants.muon.iterations), step_size, value=-1)
    average.lerp_(value, average_weight)


def _update_network(tensors: Sequence[Sequence[Tensor]], coefficients: Sequence[list[float]]) -> None:
    """Take Adam's step for these parameters of one network. On a GPU each line is one launch, whatever their number."""
    values, gradients, firsts, seconds, averages = zip(*tensors, strict=True)
    first_weights, second_weights, epsilons, shrinks, step_sizes, average_weights = coefficients
    torch._foreach_lerp_(firsts, gradients, first_weights)
    torch._foreach_lerp_(seconds, torch._foreach_mul(gradients, gradients), second_weights)
    roots = torch._foreach_sqrt(seconds)
    torch._foreach_add_(roots, epsilons)
    torch._foreach_mul_(values, shrinks)
    torch._foreach_addcdiv_(values, firsts, roots, [-size for size in step_sizes])
    torch._foreach_lerp_(averages, values, average_weights)
