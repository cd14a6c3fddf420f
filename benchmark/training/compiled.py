"""Trains one network on a table in the kernel, along routes that its method draws for many steps at once."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from benchmark.protocol import derive_seed
from benchmark.training.batches import pieces
from benchmark.training.learner import Context, FrozenNetwork, Network, Rows, State, section
from benchmark.training.optimiser import CohortAdamW
from benchmark.training.trainer import Trainer
from methods.core.base import Method
from methods.core.likelihood import Likelihood
from methods.core.randomness import Randomness
from methods.dropout import MCDropout
from methods.kernel import mlp, network
from methods.kernel.adamw import AdamW
from methods.kernel.likelihoods import Noise
from methods.kernel.noise import Steps
from methods.kernel.routes import TrainingRoutes
from methods.kernel.structure import LaggingStructure

_PRODUCTS_A_CALL = 2 * 10**9  # a tenth of a second or so, after which Python can hear Ctrl-C
_INPUTS_A_CALL = 1 << 22
_GATES_A_DRAW = 1 << 23  # beyond which a draw is for fewer steps, to spare the memory
_LAGGING = "own/lagging/"
_USUAL_PREDICTS = (Method.predict, MCDropout.predict)  # without options, the second is the first


class CompiledTrainer(Trainer):
    """The weights learn in the kernel, and the structure learns a few steps behind them.

    Each draw is for a span of steps that follows from the settings alone, so where training stops changes nothing.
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
        self._structure = LaggingStructure(model, copies, optimiser.moments_of)
        self._seed = derive_seed("train", networks[0].seed)
        self._drawn: tuple[range, TrainingRoutes] | None = None
        self._blocks = -1  # that the kernel has memory for

    def _train(self, steps: range) -> None:
        for span in self._spans(steps):
            some = range(max(span.start, steps.start), min(span.stop, steps.stop))
            if some.start == span.start:
                self._structure.catch_up()
            if self._drawn is None or self._drawn[0] != span:
                random, size = Steps(self._seed, span), self._setup.sizes.batch_size
                self._drawn = span, self._structure.draw(random, len(span), size)
            self._train_weights(some, *self._drawn)
            taken = slice(some.start - span.start, some.stop - span.start)
            self._structure.learn(self._drawn[1], taken, self._adamws[1])

    def _spans(self, steps: range) -> Iterator[range]:
        """Give the spans of the draws that these steps need."""
        step = steps.start
        while step < steps.stop:
            lag = min(max(lag for first, lag in self._lags if first <= step), self._steps_a_draw)
            start = step - step % lag
            yield range(start, start + lag)
            step = start + lag

    @functools.cached_property
    def _lags(self) -> tuple[tuple[int, int], ...]:
        constants = self._setup.protocol.optimisation
        if not self._structure.parameters:  # then nothing lags
            return ((0, constants.lags[-1][1]),)
        learns_values = self._structure.learns_values(self._setup.sizes.batch_size)
        return constants.lags_of_values if learns_values else constants.lags

    def _train_weights(self, steps: range, span: range, drawn: TrainingRoutes) -> None:
        for some in pieces(steps, self._steps_a_call):
            self._make_room(0 if drawn.routes.shut_below else len(drawn.routes.used))  # else few are reached
            examples, picks = self._batches(some)
            step = some.start - span.start
            while len(picks):
                rest = (self._noise, self._adamws, examples, picks, step, drawn.routes)
                taken, blocks = mlp.train(*self._memory, *rest, *drawn.gates)
                step, picks = step + taken, picks[taken:]
                self._make_room(blocks)

    def _make_room(self, blocks: int) -> None:
        """See that the network has at least so many blocks, and that all its weights are in the kernel's memory."""
        self.model.backbone.grow(blocks)
        if self._blocks == len(self.model.backbone.blocks):
            return
        slots = {slot.parameter: slot for slot in self.model.slots()}
        weights = network.new_weights(self.model)
        gradients = network.new_gradients(weights, self._setup.sizes.batch_size)
        self._memory, self._blocks = (weights, gradients, network.new_turn(weights)), len(weights.blocks)
        for parameter, *memory in network.places(self.model, weights):
            network.move_in(parameter, self.optimiser.moments_of(slots[parameter]), *memory)

    def _batches(self, steps: range) -> tuple[mlp.Examples, np.ndarray]:
        """Give rows, and the numbers of each step's. Of sparse rows, only these steps' are made into an array."""
        (picks,), rows = self._feed.picks(steps, self._setup.sizes.batch_size), self._rows
        if isinstance(rows.inputs, np.ndarray):
            return self._all_examples, picks
        some = Rows(rows.inputs[picks.ravel()], rows.targets[picks.ravel()])
        return self._examples(some), np.arange(picks.size).reshape(picks.shape)

    @functools.cached_property
    def _rows(self) -> Rows:
        (rows,) = (each.rows for each in self._networks if each.rows)
        return rows

    @functools.cached_property
    def _all_examples(self) -> mlp.Examples:
        return self._examples(self._rows)

    def _examples(self, rows: Rows) -> mlp.Examples:
        return network.examples_of(self._memory[0], rows.inputs, rows.targets, *self._waves)

    @property
    def _waves(self) -> network.Waves:
        return self._embedding.sources.numpy(), self._embedding.waves[:, 0].numpy()

    def frozen(self, draws: int) -> list[FrozenNetwork]:
        model, likelihood = self.model, self.model.likelihood
        mixes = self._noise.per_input and self._problem.outputs > 2
        is_usual = type(model).predict in _USUAL_PREDICTS and type(likelihood) is Likelihood
        if not is_usual or (likelihood.regression and not mixes):
            return []
        draws = draws if model.samples else 1
        with self._averaged(), self._prediction_randomness() as random:
            draw = model.draw(draws, random)
            frozen = network.Frozen(model, model.sampled_route(draw.route, draws, random), self._waves)
        equal = np.full(frozen.components, 1 / frozen.components)
        return [
            FrozenNetwork(frozen, equal if draw.weights is None else draw.weights[0].numpy(), self._noise)
        ]

    @functools.cached_property
    def _steps_a_draw(self) -> int:
        """This is the most, which is a power of two as the lags are."""
        problem, draws = self.model.problem, self.model.draws_for(self._setup.sizes.batch_size)
        steps = _GATES_A_DRAW // (draws * problem.width * problem.max_depth)
        if problem.budget and self._structure.parameters:
            steps = min(steps, problem.budget // self._setup.protocol.optimisation.fewest_draws)
        return 1 << max(steps.bit_length() - 1, 0)

    @functools.cached_property
    def _steps_a_call(self) -> int:
        problem, size = self.model.problem, self._setup.sizes.batch_size
        products = size * problem.width * (problem.input_shape[0] + problem.max_depth * problem.width)
        return min(_PRODUCTS_A_CALL // products, _INPUTS_A_CALL // (size * self._problem.input_shape[0]))

    @functools.cached_property
    def _noise(self) -> Noise:
        likelihood = self.model.likelihood
        per_input = likelihood.per_input.item() if likelihood.regression else 0
        constants = (per_input, likelihood.reach, likelihood.log_floor, likelihood.mean_share)
        return Noise._make(map(float, constants))

    @functools.cached_property
    def _adamws(self) -> tuple[AdamW, AdamW]:
        """The first is for the weights, and the second for the structure and the noise."""
        config, constants = self._networks[0].config, self._setup.protocol.optimisation
        shared = (*constants.betas, constants.epsilon, constants.warm_up, constants.averaging)
        of_weights = (*shared, config["learning_rate"], config.get("weight_decay", 0), math.inf)
        of_structure = (*shared, constants.structure_rate, 0, constants.steady_steps)
        return AdamW._make(map(float, of_weights)), AdamW._make(map(float, of_structure))

    def _streams(self, seeds: Sequence[int], step: int) -> Randomness:
        return Steps(seeds[0], range(step, step + 1))

    def _values_per_row(self) -> int:
        return max(self._problem.outputs, self.model.problem.input_shape[0] // 8)

    def states(self, *, final: bool = False) -> list[State]:
        (state,) = super().states(final=final)
        lagging = {} if final else self._structure.lagging
        return [state | {_LAGGING + name: each.detach().numpy().copy() for name, each in lagging.items()}]

    def restore(self, states: Sequence[State]) -> None:
        super().restore(states)
        self._drawn = None
        if self._networks[0].rows:
            self._structure.catch_up()
            for name, values in section(states[0], _LAGGING).items():
                self._structure.lagging[name].data.copy_(torch.tensor(values))
