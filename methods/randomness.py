"""The one source of randomness in a forward pass."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_LEVELS = 2**16


class Randomness:
    """Seeded draws on a device.

    Uniform draws have 16 bits, four to a random word, because torch's own generator would otherwise cost more
    than the layer that the draws gate. They lie strictly inside (0, 1), so logistic noise is within ±11.8.
    """

    def __init__(self, seed: int | Sequence[int], device: torch.device) -> None:
        self.device = device
        self._words = np.random.SFC64(seed)
        self._generator = torch.Generator(device).manual_seed(int(self._words.random_raw()))

    def uniform(self, *shape: int) -> Tensor:
        if self.device.type == "cpu":
            return self._on_host(*shape)
        half = _LEVELS // 2
        return _inside_unit_interval(
            torch.randint(-half, half, shape, generator=self._generator, device=self.device)
        )

    def logistic(self, *shape: int) -> Tensor:
        return self.uniform(*shape).logit_()

    def gumbel(self, *shape: int) -> Tensor:
        return -(-self.uniform(*shape).log()).log()

    def bernoulli(self, probability: Tensor, *shape: int) -> Tensor:
        return self.uniform(*shape).lt_(probability)

    def coins(self, probability: Tensor) -> np.ndarray:
        """Draws that decide what the host does next. They are made there, so that it need not wait for a GPU."""
        uniform = self.uniform if self.device.type == "cpu" else self._on_host
        return (uniform(*probability.shape) < probability).numpy()

    def _on_host(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        words = self._words.random_raw((count + 3) // 4)
        return _inside_unit_interval(torch.from_numpy(words.view(np.int16)[:count].reshape(shape)))

    def log_gamma(self, concentration: Tensor) -> Tensor:
        """The logarithm of a Gamma(concentration, 1) draw, with its implicit reparameterisation gradient.

        Uses G(a) = G(a + 1) U^(1/a), which does not underflow for small a. torch's public `Gamma.rsample` wraps
        the same sampler but takes no generator.
        """
        boosted = torch._standard_gamma(concentration + 1, generator=self._generator)
        return boosted.log() + self.uniform(*concentration.shape).log_() / concentration


def _inside_unit_interval(levels: Tensor) -> Tensor:
    return levels.float().mul_(1 / _LEVELS).add_(0.5 + 0.5 / _LEVELS)
