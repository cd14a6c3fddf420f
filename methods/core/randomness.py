"""The one source of randomness in a forward pass."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from methods.core.devices import send

_LEVELS = 2**16
GOLDEN = 0x9E3779B9
BOOSTS = 4


class Randomness:
    """Seeded draws, one after another, which are the same on any device. Finished models predict with these.

    Uniform draws have 16 bits, and lie strictly inside (0, 1), so logistic noise is within ±11.8.
    """

    def __init__(self, seed: int | Sequence[int], device: torch.device) -> None:
        self._seed, self.device = seed, device

    @functools.cached_property
    def _sources(self) -> tuple[np.random.SFC64, torch.Generator]:
        words = np.random.SFC64(self._seed)
        return words, torch.Generator().manual_seed(int(words.random_raw()))

    def uniform(self, *shape: int) -> Tensor:
        count = math.prod(shape)
        levels = self._sources[0].random_raw((count + 3) // 4).view(np.int16)[:count].reshape(shape)
        return _inside_unit_interval(send(levels, self.device), lowest=-_LEVELS // 2)

    def normal(self, *shape: int) -> Tensor:
        return self.uniform(*shape).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

    def logistic(self, *shape: int) -> Tensor:
        return self.uniform(*shape).logit_()

    def gumbel(self, *shape: int) -> Tensor:
        return -(-self.uniform(*shape).log()).log()

    def bernoulli(self, probability: Tensor, *shape: int) -> Tensor:
        return self.uniform(*shape).lt_(probability)

    def head_last(self, noise: Tensor) -> Tensor:
        """Order the noise of the gates `before`, whose last layer is the head's."""
        return noise

    def log_gamma(self, concentration: Tensor, draws: int) -> Tensor:
        """Give logarithms of Gamma(concentration, 1) draws, with their implicit reparameterisation gradient.

        The concentration is `(kinds, layers, networks, 1)`, and the last axis becomes that of draws.
        It uses G(a) = G(a + 1) U^(1/a), which does not underflow for small a. torch's public `Gamma.rsample` wraps
        the same sampler but takes no generator.
        """
        concentration = concentration.expand(-1, -1, -1, draws)
        boosted = torch._standard_gamma(concentration.cpu() + 1, generator=self._sources[1]).to(self.device)
        return boosted.log() + self.uniform(*concentration.shape).log_() / concentration


class EveryLevel(Randomness):
    """Gives each value that a draw can take, once and in order."""

    def uniform(self, *shape: int) -> Tensor:
        return _inside_unit_interval(torch.arange(_LEVELS), lowest=0)


class Streams(Randomness):
    """A stream for each network of a cohort, from which it trains and is validated.

    A number is a hash of the network's seed, the step, the call within that step and the number's place. So it does
    not depend on the cohort or on where training stopped, and the kernel can compute the same one.
    Draws with no axis of networks belong to none of them, and come one after another.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device, step: int = 0) -> None:
        super().__init__([*seeds, step], device)
        self._seeds = send(np.array(seeds).astype(np.int32), device)
        self._step = torch.full((), step, dtype=torch.int32, device=device)
        self._calls = 0

    def next_step(self) -> None:
        self._step += 1
        self._calls = 0

    def uniform(self, *shape: int) -> Tensor:
        if (sides := as_gates(shape, len(self._seeds))) is None:
            return super().uniform(*shape)
        if not self._calls:
            self._keys = _mixed(self._seeds ^ _mixed(self._step))
        self._calls += 1
        keys, (layers, _, draws, units) = _mixed(self._keys + _signed(self._calls * GOLDEN)), sides
        first, draw = (
            torch.arange(count, dtype=torch.int32, device=self.device).mul_(_signed(stride * GOLDEN))
            for count, stride in ((layers * units, draws), (draws, 1))
        )
        words = _mixed((first.view(layers, 1, 1, units) + draw.view(-1, 1)) ^ keys.view(-1, 1, 1))
        return _inside_unit_interval(_shifted(words, 16), lowest=0).view(shape)

    def head_last(self, noise: Tensor) -> Tensor:
        """The head gets the first layer's numbers, whose place does not depend on the cohort's depth."""
        return noise.roll(-1, 0)

    def log_gamma(self, concentration: Tensor, draws: int) -> Tensor:
        """It rejects nothing, so it is a smooth function of its uniforms.

        G(a) = G(a + 4) U_0^(1/a) ... U_3^(1/(a + 3)), and log G(a + 4) comes from a normal draw by the
        Cornish-Fisher expansion of its quantile, which is within 0.001 of the true one in probability.
        """
        kinds, layers, networks, _ = concentration.shape
        uniform = self.uniform(layers, networks, draws, kinds * (BOOSTS + 2))
        uniform = uniform.unflatten(-1, (kinds, -1)).movedim(-2, 0)
        logs = uniform.log()
        z = (-2 * logs[..., 0]).sqrt() * (2 * math.pi * uniform[..., 1]).sin()  # Box and Muller
        q, root = z * z, (concentration + BOOSTS).rsqrt()
        correction = -(q + 2) / 6 + root * (z * (q + 5) / 36 - root * ((q * (6 * q + 59) + 58) / 1620))
        series = z + root * correction
        shapes = concentration.unsqueeze(-1) + torch.arange(BOOSTS, device=self.device)
        return root * series - 2 * root.log() + (logs[..., 2:] / shapes).sum(-1)


def as_gates(shape: Sequence[int], networks: int) -> tuple[int, ...] | None:
    """Read a shape as `(layers, networks, draws, units)`. None means that it has no axis of networks."""
    if len(shape) == 4 and shape[1] == networks:
        return tuple(shape)
    if networks not in shape:
        return None
    axis = shape.index(networks)
    return math.prod(shape[:axis]), networks, 1, math.prod(shape[axis + 1 :])


def _inside_unit_interval(levels: Tensor, lowest: int) -> Tensor:
    return levels.float().mul_(1 / _LEVELS).add_((0.5 - lowest) / _LEVELS)


def _mixed(words: Tensor) -> Tensor:
    """A 32-bit hash, with the constants that Chris Wellons found (lowbias32). torch has only signed words."""
    words = _shifted(words, 16).bitwise_xor_(words).mul_(0x7FEB352D)
    words = _shifted(words, 15).bitwise_xor_(words).mul_(_signed(0x846CA68B))
    return _shifted(words, 16).bitwise_xor_(words)


def _shifted(words: Tensor, bits: int) -> Tensor:
    return (words >> bits).bitwise_and_(2 ** (32 - bits) - 1)


def _signed(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31
