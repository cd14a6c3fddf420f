"""Trains one network on a table in the kernel, along routes that its method draws for many steps at once."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from benchmark.protocol import derive_seed
from benchmark.training.batches import pieces
from benchmark.training.learner import Context, Network, State, section
from benchmark.training.optimiser import CohortAdamW
from benchmark.training.trainer import Trainer
from methods.core.base import Method
from methods.core.randomness import Randomness
from methods.kernel import mlp, network
from methods.kernel.adamw import PARTS, AdamW, replay
from methods.kernel.likelihoods import Noise
from methods.kernel.noise import Steps, padded
from methods.kernel.routes import TrainingRoutes, zeros

_PRODUCTS_A_CALL = 2 * 10**9  # a tenth of a second or so, after which Python can hear Ctrl-C
_INPUTS_A_CALL = 1 << 22
_STEPS_WITHOUT_STRUCTURE = 256  # to a draw. Nothing lags then, so this moves no score
_LAGGING = "own/lagging/"


class CompiledTrainer(Trainer):
    """The weights learn in the kernel, and the structure learns a few steps behind them.

    The method's `draw` runs once for each `lag` steps, on a cohort with a copy of the structure for each of those
    steps. The kernel leaves each step's gradient in what was drawn, autograd carries that to the copies, and the
    structure then takes an ordinary step for each. Draws begin at multiples of `lag`, so stops change nothing.
    """

    model: Method

    def __init__(
        self,
        model: Method,
        optimiser: CohortAdamW,
        setup: Context,
        networks: Sequence[Network],
        copies: Callable[[int], Method],
    ) -> None:
        """`copies(n)` makes the method for n such networks, without their weights."""
        super().__init__(model, optimiser, setup, networks)
        model.kernel_outputs = network.outputs
        self._make_copies, self._seed = copies, derive_seed("train", networks[0].seed)
        self._structure = {name: p for name, p in model.structure_parameters().items() if p.requires_grad}
        self._lag = setup.protocol.optimisation.lag if self._structure else _STEPS_WITHOUT_STRUCTURE
        self._drawn: tuple[int, TrainingRoutes] | None = None
        self._blocks = -1  # that the kernel has memory for

    def _train(self, steps: range) -> None:
        for start in range(steps.start - steps.start % self._lag, steps.stop, self._lag):
            some = range(max(start, steps.start), min(start + self._lag, steps.stop))
            if not some:
                return
            if some.start == start:
                _copy(self._structure, self._lagging_structure)
            if self._drawn is None or self._drawn[0] != start:
                self._drawn = start, self._draw(start)
            self._train_weights(some, start, self._drawn[1])
            if self._structure:
                self._train_structure(slice(some.start - start, some.stop - start), self._drawn[1])

    @torch.enable_grad()
    def _draw(self, start: int) -> TrainingRoutes:
        _copy(self._lagging_structure, self._copied_structure)
        steps = Steps(self._seed, range(start, start + self._lag))
        penalty = self._lagging.exact_penalty() if self._structure else None
        drawn = TrainingRoutes(self._copies, self._setup.sizes.batch_size, steps, penalty)
        if not drawn.routes.shut_below:  # or most of its blocks would never be reached
            self.model.backbone.grow(len(drawn.routes.used))
        return drawn

    def _train_weights(self, steps: range, start: int, drawn: TrainingRoutes) -> None:
        (rows,) = (each.rows for each in self._networks if each.rows)
        for some in pieces(steps, self._steps_a_call):
            (picks,) = self._feed.picks(some, self._setup.sizes.batch_size)
            if self._blocks != len(self.model.backbone.blocks):
                self._move_weights()
            if isinstance(rows.inputs, np.ndarray):
                table = self._whole_table
            else:  # sparse rows, of which only those that these steps need are made into an array
                table = self._table(rows.inputs[picks.ravel()], rows.targets[picks.ravel()])
                picks = np.arange(picks.size).reshape(picks.shape)
            step = some.start - start
            while len(picks):
                taken, blocks = mlp.train(
                    *self._memory, *self._constants, table, picks, step, drawn.routes, *drawn.gates
                )
                step, picks = step + taken, picks[taken:]
                if blocks:
                    self.model.backbone.grow(blocks)
                    self._move_weights()

    def _train_structure(self, steps: slice, drawn: TrainingRoutes) -> None:
        if drawn.objective is None:
            return
        leaves = [*self._copied_structure.values(), *self._lagging_structure.values()]
        found = torch.autograd.grad(drawn.objective, leaves, retain_graph=True, allow_unused=True)
        count, adamw = len(self._structure), self._constants[1][1]
        for i, parameter in enumerate(self._structure.values()):
            own, shared = found[i], found[count + i]
            if own is not None or shared is not None:
                gradients = _by_step(own, shared, self._lag, parameter.numel())
                replay(adamw, *self._structure_memory[i], gradients[steps])

    def _move_weights(self) -> None:
        slots = {slot.parameter: slot for slot in self.model.slots()}
        weights = network.new_weights(self.model)
        gradients = network.new_gradients(weights, self._setup.sizes.batch_size)
        self._memory, self._blocks = (weights, gradients, network.new_turn(weights)), len(weights.blocks)
        for parameter, *memory in network.places(self.model, weights):
            network.move_in(parameter, self.optimiser.moments_of(slots[parameter]), *memory)

    @functools.cached_property
    def _structure_memory(self) -> list[tuple[np.ndarray, np.ndarray]]:
        slots, memories = {slot.name: slot for slot in self.model.slots()}, []
        for name, parameter in self._structure.items():
            memories.append((zeros(PARTS, 1, padded(parameter.numel())), np.zeros(1, np.int64)))
            network.move_in(parameter, self.optimiser.moments_of(slots[name]), *memories[-1])
        return memories

    @functools.cached_property
    def _copies(self) -> Method:
        return self._make_copies(self._lag).with_state_of(self.model)

    @functools.cached_property
    def _lagging(self) -> Method:
        """This has the structure as it was when the current draw began."""
        return self._make_copies(1).with_state_of(self.model)

    @functools.cached_property
    def _copied_structure(self) -> dict[str, nn.Parameter]:
        return {name: self._copies.get_parameter(name) for name in self._structure}

    @functools.cached_property
    def _lagging_structure(self) -> dict[str, nn.Parameter]:
        return {name: self._lagging.get_parameter(name) for name in self._structure}

    @functools.cached_property
    def _constants(self) -> tuple[Noise, tuple[AdamW, AdamW]]:
        likelihood, config = self.model.likelihood, self._networks[0].config
        per_input = likelihood.per_input.item() if likelihood.regression else 0
        noise = Noise._make(
            map(float, (per_input, likelihood.reach, likelihood.log_floor, likelihood.mean_share))
        )
        c = self._setup.protocol.optimisation
        of_weights, of_structure = (
            AdamW._make(map(float, (*c.betas, c.epsilon, c.warm_up, c.averaging, rate, decay)))
            for rate, decay in (
                (config["learning_rate"], config.get("weight_decay", 0)),
                (c.structure_rate, 0),
            )
        )
        return noise, (of_weights, of_structure)

    @functools.cached_property
    def _steps_a_call(self) -> int:
        problem, size = self.model.problem, self._setup.sizes.batch_size
        products = size * problem.width * (problem.input_shape[0] + problem.max_depth * problem.width)
        return min(_PRODUCTS_A_CALL // products, _INPUTS_A_CALL // (size * self._problem.input_shape[0]))

    @functools.cached_property
    def _whole_table(self) -> mlp.Table:
        (rows,) = (each.rows for each in self._networks if each.rows)
        return self._table(rows.inputs, rows.targets)

    def _table(self, x: np.ndarray, y: np.ndarray) -> mlp.Table:
        embedding = self._embedding
        return network.table_of(
            self._memory[0], x, y, embedding.sources.numpy(), embedding.waves[:, 0].numpy()
        )

    def _streams(self, seeds: Sequence[int], step: int) -> Randomness:
        return Steps(seeds[0], range(step, step + 1))

    def _values_per_row(self) -> int:
        return max(self._problem.outputs, self.model.problem.input_shape[0] // 8)

    def states(self, *, final: bool = False) -> list[State]:
        (state,) = super().states(final=final)
        if not final and self.step % self._lag:
            state |= {_LAGGING + k: v.detach().numpy().copy() for k, v in self._lagging_structure.items()}
        return [state]

    def restore(self, states: Sequence[State]) -> None:
        super().restore(states)
        self._drawn = None
        if self._networks[0].rows:
            lagging = {name: torch.tensor(values) for name, values in section(states[0], _LAGGING).items()}
            _copy(lagging or self._structure, self._lagging_structure)


def _copy(source: dict[str, Tensor] | dict[str, nn.Parameter], target: dict[str, nn.Parameter]) -> None:
    for name, parameter in target.items():
        parameter.data.copy_(source[name].data)


def _by_step(own: Tensor | None, shared: Tensor | None, steps: int, size: int) -> np.ndarray:
    """Add each step's own gradient to that of the exact penalty, which all share: `(steps, whole vectors)`."""
    gradients = np.zeros((steps, padded(size)), np.float32)
    for gradient in (own, shared):
        if gradient is not None:
            gradients[:, :size] += gradient.numpy().reshape(-1, size)
    return gradients
