"""The training loop in PyTorch, which is the reference for the faster ones."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from analysis.distributions.predictive import DIVERGED, Prediction
from benchmark.errors import ContractError
from benchmark.protocol import derive_seed
from benchmark.training.batches import Feed, as_inputs, stack, whole
from benchmark.training.learner import Context, Learner, Network, Rows, State, section
from benchmark.training.optimiser import Optimiser
from benchmark.training.plain_module import finished, set_attributes
from benchmark.training.runtime import keep_freed_memory, seeded
from methods.core.backbones.cnn import CNN
from methods.core.embedding import Embedding
from methods.core.model import Model, Structure
from methods.core.randomness import Randomness, Streams

# Values in an activation: on a CPU, few enough to stay near the cache.
_PREDICTION_VALUES = {"cpu": 1 << 19, "cuda": 1 << 25}
# Beyond this, a mixture of categoricals is kept as its mean, which scores the same.
MAX_PROBABILITIES = 1 << 25


class Trainer(Learner):
    """A learner for any model with a loss. It predicts with the optimiser's averaged weights.

    A network's batches and draws follow from its seed and the step, whatever its cohort. torch's own generator, from
    which plain modules draw, is seeded by the step at which a call begins.
    """

    def __init__(
        self, model: Model, optimiser: Optimiser, setup: Context, networks: Sequence[Network]
    ) -> None:
        self._setup, self._networks = setup, networks
        self._problem, self._device, self._pixels = setup.problem, torch.device(setup.device), setup.pixels
        self.model = model.to(self._device)
        self.optimiser = optimiser
        self.step = 0
        if len(self._problem.input_shape) > 1:
            keep_freed_memory()
        configs = [setup.recipe.completed(network.config) for network in networks]
        frequency = setup.protocol.space.embedding.default
        self._embedding = Embedding(self._problem, configs, frequency, self._device)
        self._feed = Feed(networks, self._device, self._pixels)

    def __len__(self) -> int:
        return len(self._networks)

    def advance(self, budget: int) -> None:
        self.model.train()
        self._train(range(self.step, budget))
        self.step = budget

    def _train(self, steps: range) -> None:
        randomness = self._randomness("train", steps.start)
        with randomness as random, self._excusing_divergence(), torch.enable_grad():
            for x, y in self._feed.batches(steps, self._setup.sizes.batch_size):
                self._take_step(x, y, random)

    def _take_step(self, x: Tensor, y: Tensor, random: Streams) -> None:
        def backward() -> Tensor:
            with self._precision():
                loss = self.model.loss(self._embedding(x), y, random).sum()  # networks share no gradient
            loss.backward()
            self.model.constrain_gradients()
            return loss

        self.optimiser.descend(self.model, backward)
        random.next_step()

    def predict(self, inputs: Sequence[np.ndarray], draws: int, **options: Any) -> list[Prediction]:
        problem, longest = self._problem, max(map(len, inputs))
        collapse = len(self) * longest * draws * problem.classes > MAX_PROBABILITIES
        passes = draws if self.model.samples else 1
        chunk = max(1, _PREDICTION_VALUES[self._device.type] // (len(self) * passes * self._values_per_row()))
        with self._excusing_divergence(), self._averaged():
            for start in range(0, longest, chunk):
                rows = np.arange(start, min(start + chunk, longest))
                x = stack([each[rows % len(each)] for each in inputs]).to(self._device)
                with self._prediction_randomness() as random:  # every chunk meets the same draws
                    part = self.model.predict(self._embedded(x), draws, random, **options)
                part = _mean_probabilities(part) if collapse else part
                if start == 0:
                    # Filled in place: small parts kept between large temporaries would fragment the heap.
                    shared = {k: v.cpu().numpy().copy() for k, v in part.items() if v.ndim == 2}
                    by_row = {k: v for k, v in part.items() if v.ndim > 2}
                    filled = {k: v.new_empty(*v.shape[:2], longest, *v.shape[3:]) for k, v in by_row.items()}
                for key, value in filled.items():
                    value[:, :, start : start + chunk] = part[key]
            rest = {key: value.cpu().numpy() for key, value in filled.items()}
            return [
                {k: v[i] for k, v in shared.items()} | {k: v[i, :, : len(x)] for k, v in rest.items()}
                for i, x in enumerate(inputs)
            ]
        return [DIVERGED] * len(inputs)

    def structures(self) -> list[Structure]:
        with self._averaged(statistics=False):
            return self.model.structures()

    def states(self, *, final: bool = False) -> list[State]:
        with contextlib.ExitStack() as undoing:
            attributes = undoing.enter_context(self._averaged()) if final else {}
            tensors = {f"model/{name}": value.clone() for name, value in self.model.state_dict().items()}
        tensors |= {f"attributes/{name}": value for name, value in attributes.items()}
        if not final:
            tensors |= {f"own/{k}": torch.tensor(v) for k, v in self.optimiser.own_state().items()}
            for name, moments in self.optimiser.moments.items():
                tensors |= {f"{part}/{name}": torch.as_tensor(value) for part, value in vars(moments).items()}
        tensors = {key: value.cpu() for key, value in tensors.items()}  # once for all networks
        shares = [{k: self._share(v, i).numpy().copy() for k, v in tensors.items()} for i in range(len(self))]
        return [{"step": np.array(self.step), **share} for share in shares]

    def calibrated(self, rows: Rows) -> list[State]:
        """This is for one network that was restored from its final state."""
        x, y = self._embedded(whole(rows.inputs, self._device)), whole(rows.targets, self._device)
        self.model.eval()
        with self._randomness("calibrate"), finished(self.model.owner, x[0], y[0], "calibrate") as attributes:
            (state,) = self.states(final=True)
        return [state | {f"attributes/{name}": value.cpu().numpy() for name, value in attributes.items()}]

    def restore(self, states: Sequence[State]) -> None:
        """In a cohort, layers that one state lacks were never reached, and keep their initial weights."""
        (self.step,) = {int(state["step"].item()) for state in states}
        self.model.make_room(name for state in states for name in section(state, "model/"))
        targets = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        if len(self) == 1 and (missing := targets.keys() - states[0].keys()):
            raise ContractError(f"the saved state lacks {min(missing).removeprefix('model/')}")
        for slot in self.model.slots():
            if any(f"steps/{slot.name}" in state for state in states):
                parts = vars(self.optimiser.moments_of(slot))
                targets |= {f"{part}/{slot.name}": torch.as_tensor(value) for part, value in parts.items()}
        on_host = {key: target.cpu() for key, target in targets.items()}
        for i, state in enumerate(states):
            self.optimiser.restore_own(section(state, "own/"))
            kept = {k: torch.tensor(v, device=self._device) for k, v in section(state, "attributes/").items()}
            set_attributes(self.model.owner, kept)
            for key in (key for key in state if key.partition("/")[0] not in ("step", "own", "attributes")):
                share = self._share(on_host[key], i)
                share.copy_(torch.tensor(state[key]).view(share.shape))
        for key, target in targets.items():
            target.copy_(on_host[key])

    def _embedded(self, x: Tensor) -> Tensor:
        return self._embedding(as_inputs(x, self._pixels))

    def _share(self, tensor: Tensor, network: int) -> Tensor:
        return tensor if len(self) == 1 else tensor[network : network + 1]

    def _values_per_row(self) -> int:
        """The most that a prediction holds at once for one row under one draw."""
        shape = self._problem.input_shape
        inputs = math.prod(shape) // 8  # few methods repeat them for each draw
        sides = next((each.sides for each in self.model.modules() if isinstance(each, CNN)), shape[1:])
        return max(self._problem.width * math.prod(sides), inputs, self._problem.outputs)

    def _precision(self) -> contextlib.AbstractContextManager[Any]:
        bf16 = self._setup.conditions.bf16 and len(self._problem.input_shape) > 1
        return torch.autocast(self._device.type, torch.bfloat16) if bf16 else contextlib.nullcontext()

    @contextlib.contextmanager
    def _randomness(self, purpose: str, step: int = 0) -> Iterator[Streams]:
        seeds = [derive_seed(purpose, network.seed) for network in self._networks]
        with seeded(derive_seed(seeds[0], step), self._device):
            yield self._streams(seeds, step)

    def _streams(self, seeds: Sequence[int], step: int) -> Any:
        return Streams(seeds, self._device, step)

    @contextlib.contextmanager
    def _prediction_randomness(self) -> Iterator[Randomness]:
        """A finished model, which has no rows, is alone. What it draws is part of the format of saved models."""
        if self._networks[0].rows is not None:
            with self._randomness("predict") as streams:
                yield streams
        else:
            with seeded(seed := derive_seed("predict", self._networks[0].seed), self._device):
                yield Randomness(seed, self._device)

    @contextlib.contextmanager
    def _averaged(self, statistics: bool = True) -> Iterator[dict[str, Tensor]]:
        """Evaluation mode with the averaged weights. With `statistics`, all that is measured for them is ready too.

        That is batch norm's statistics, and what the method's `after_training` sets, which is given.
        """
        moments = self.optimiser.moments if getattr(self.model.owner, "averages_weights", True) else {}
        averaged = [slot for slot in self.model.slots() if slot.name in moments]
        swaps = [(slot.parameter, slot.parameter.data, moments[slot.name]) for slot in averaged]
        norms = [module for module in self.model.modules() if isinstance(module, _BatchNorm)]
        buffers = [(buffer, buffer.clone()) for norm in norms for buffer in norm.buffers()]
        try:
            for parameter, _, moment in swaps:
                parameter.data = moment.average
            with torch.no_grad(), contextlib.ExitStack() as undoing:
                if norms and swaps and statistics:
                    self._measure_statistics(norms)
                self.model.eval()
                attributes, rows = {}, self._networks[0].rows
                if statistics and rows and hasattr(self.model.owner, "after_training"):
                    x, y = self._embedded(whole(rows.inputs, self._device)), whole(rows.targets, self._device)
                    with self._randomness("finish"), self._excusing_divergence():
                        attributes = undoing.enter_context(finished(self.model.owner, x[0], y[0]))
                yield attributes
        finally:
            for parameter, value, _ in swaps:
                parameter.data = value
            for buffer, value in buffers:
                buffer.copy_(value)

    def _measure_statistics(self, norms: Sequence[_BatchNorm]) -> None:
        """A layer that none of these batches reaches keeps the running statistics of its training."""
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.momentum = None  # a plain mean over the batches, counted from zero
            if norm.num_batches_tracked is not None:
                norm.num_batches_tracked.zero_()
        self.model.train()
        with self._randomness("statistics") as random, self._excusing_divergence():
            steps = range(self.step, self.step + self._setup.protocol.optimisation.statistics_batches)
            for x, y in self._feed.batches(steps, self._setup.sizes.batch_size):
                self.model.loss(self._embedding(x), y, random)
                random.next_step()
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum

    @contextlib.contextmanager
    def _excusing_divergence(self) -> Iterator[None]:
        """`torch.distributions` and `torch.linalg` raise on NaN. In a diverged network that is no bug."""
        try:
            yield
        except (ValueError, RuntimeError):
            if len(self) > 1 or all(parameter.isfinite().all() for parameter in self.model.parameters()):
                raise


def _mean_probabilities(prediction: dict[str, Tensor]) -> dict[str, Tensor]:
    mean = torch.einsum("nt,ntrc->nrc", prediction["weights"], prediction["probs"])
    return {"weights": mean.new_ones(len(mean), 1), "probs": mean.unsqueeze(1)}
