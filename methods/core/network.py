"""Our networks as ordinary torch modules, for users' own methods and training loops."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from methods.bpd import BetaProcessDropout
from methods.core.backbones.base import Route
from methods.core.backbones.cnn import CNN
from methods.core.backbones.mlp import MLP
from methods.core.problem import Design, Problem, TaskType
from methods.core.randomness import Randomness

# Users keep a `BPD` as its state_dict, so what its last layer means does not follow the protocol.
_ONE_GAUSSIAN = Design(components=1, noise_reach=3.0)


class BPD(nn.Module):
    """An MLP, or a CNN if `inputs` is (channels, height, width), that infers its depth and its dropout.

    `rows` is the size of the training set, by which the KL is divided. `classes` is 0 for regression, whose
    targets should be standardised. All `truncation` layers get weights at once, so that any optimiser can be
    given them, but only the live ones are evaluated. Draws follow torch's global generator.
    """

    def __init__(
        self,
        inputs: int | tuple[int, int, int],
        *,
        rows: int,
        classes: int = 0,
        width: int = 50,
        truncation: int = 10,
        alpha: float = 1.1,
        beta: float = 2.0,
        temperature: float = 0.5,
        per_input_noise: bool = False,
    ) -> None:
        super().__init__()
        config = {"alpha": alpha, "beta": beta, "temperature": temperature}
        for name, value in {**config, "rows": rows, "width": width, "truncation": truncation}.items():
            if not value > 0:
                raise ValueError(f"{name} must be positive, not {value!r}.")
        task: TaskType = "classification" if classes else "regression"
        shape = (inputs,) if isinstance(inputs, int) else tuple(inputs)
        problem = Problem(task, shape, classes, rows, width, truncation, _ONE_GAUSSIAN)
        self._method = BetaProcessDropout(
            problem, [config | {"per_input_noise": per_input_noise}], [global_seed()]
        )
        self._method.backbone.grow(truncation - 1)

    def forward(self, x: Tensor, draws: int = 100) -> dict[str, Tensor]:
        """Predict `mean` and `std`, `(draws, rows)`, or `probs`, `(draws, rows, classes)`.

        Gates are hard after `eval()`.
        """
        prediction = self._method.predict(self._batch(x), draws, Randomness(global_seed(), x.device))
        return {key: value[0] for key, value in prediction.items() if key != "weights"}

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The negative ELBO per example; after `eval()`, the mean negative log-likelihood under hard gates.

        A batch whose size is a multiple of 8 is dealt out among 8 draws.
        """
        if y.shape not in ((len(x),), (len(x), 1)):
            shape = tuple(y.shape)
            raise ValueError(f"y must hold one target for each of {len(x)} rows; its shape is {shape}.")
        return self._method.loss(self._batch(x), y.reshape(1, -1), Randomness(global_seed(), x.device))[0]

    def parameter_groups(self, structure_rate: float = 0.02) -> list[dict[str, Any]]:
        """For an optimiser: the weights, and the structure and noise, which need a larger rate and no decay."""
        slots = self._method.slots()
        weights = [slot.parameter for slot in slots if not slot.structural]
        structure = [slot.parameter for slot in slots if slot.structural]
        return [{"params": weights}, {"params": structure, "lr": structure_rate, "weight_decay": 0}]

    @property
    def depth(self) -> int:
        """The number of layers that expect at least one active unit."""
        return int(self._method.structures()[0].depth)

    def _batch(self, x: Tensor) -> Tensor:
        shape = self._method.problem.input_shape
        if x.shape[1:] != shape:
            sides = ", ".join(map(str, shape))
            raise ValueError(f"x must have the shape (rows, {sides}), not {tuple(x.shape)}.")
        return x.unsqueeze(0)


def global_seed() -> int:
    """Draw a seed from torch's global generator."""
    return int(torch.randint(2**62, ()))


class Backbone(nn.Module):
    """The built-in methods' residual MLP, or CNN on images, for a torch method of your own.

    `depth` counts the hidden layers. The head has `outputs` units, by default those that `Likelihood` needs.
    """

    def __init__(self, problem: Problem, depth: int, outputs: int | None = None) -> None:
        super().__init__()
        sized = replace(problem, task="classification", classes=outputs or problem.outputs)
        self.layers = (MLP if len(problem.input_shape) == 1 else CNN)(sized, [global_seed()])
        self.layers.grow(depth - 1)
        self._route = Route(np.ones((depth - 1, 1), bool))

    def forward(self, x: Tensor) -> Tensor:
        """`(rows, outputs)`."""
        return self.layers(self.layers.arrange(x[None, :, None]), self._route)[0, :, 0]
