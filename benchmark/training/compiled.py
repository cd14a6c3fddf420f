"""The training loop in the compiled code."""

import functools

from benchmark.protocol import derive_seed
from benchmark.training.batches import pieces
from benchmark.training.trainer import Trainer
from methods.core.base import Method
from methods.kernel.ahead import draw_ahead
from methods.kernel.mlp import AdamW, Training

_PRODUCTS_A_CALL = 2 * 10**9  # a tenth of a second or so, after which Python can hear Ctrl-C
_INPUTS_A_CALL = 1 << 22
_STEPS_AHEAD = 128  # whose gates stay in the cache


class CompiledTrainer(Trainer):
    """Trains one network on a table in the compiled code, many steps to a call."""

    model: Method

    def _train(self, steps: range) -> None:
        assert self.model.compiled
        problem, size = self.model.problem, self._setup.sizes.batch_size
        products = size * problem.width * (problem.input_shape[0] + problem.max_depth * problem.width)
        (rows,) = (network.rows for network in self._networks if network.rows)
        most = min(_PRODUCTS_A_CALL // products, _INPUTS_A_CALL // (size * rows.inputs.shape[1]))
        training = self._training
        for some in pieces(steps, most if training.twin else min(most, _STEPS_AHEAD)):
            (picks,) = self._feed.picks(some, size)
            route = None if training.twin else draw_ahead(self.model, training.draws, training.seed, some)
            self.model.compiled.train(training, some.start, rows.inputs, rows.targets, picks, route)

    def _values_per_row(self) -> int:
        return max(self._problem.outputs, self.model.problem.input_shape[0] // 8)

    @functools.cached_property
    def _training(self) -> Training:
        (network,), (config,), model = self._networks, self.model.configs, self.model
        twin, constants = model.valid_twin(), self._setup.protocol.optimisation
        if not 1 <= config.get("depth", 1) <= self._problem.max_depth:
            raise ValueError(f"A depth of {config['depth']} is not from 1 to {self._problem.max_depth}.")
        rate, decay = network.config["learning_rate"], network.config.get("weight_decay", 0)
        schedule = (constants.structure_rate, constants.warm_up, constants.averaging)
        optimiser = self.optimiser  # a closure over `self` would keep the trainer alive in a cycle
        return Training(
            twin,
            model.twin_settings() if twin else (),
            next(model.parameters(recurse=False), None),
            model.draws_for(self._setup.sizes.batch_size),
            derive_seed("train", network.seed),
            self._embedding,
            AdamW(*constants.betas, constants.epsilon, *schedule, rate, decay),
            lambda: {slot.parameter: optimiser.moments_of(slot) for slot in model.slots()},
        )
