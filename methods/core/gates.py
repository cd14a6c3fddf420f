"""A distribution that a method may give in the place of its gates' values."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Bernoulli:
    """Independent gates, each of which is `scale` with probability sigmoid(`logit`), and otherwise 0.

    With a `temperature` they are relaxed to `scale * sigmoid((logit + logistic noise) / temperature)`, which gives the
    logit a gradient (Maddison et al., 2017). Tensors broadcast to `(layers, networks, draws, units)`.
    """

    logit: Tensor
    temperature: Tensor | float | None = None
    scale: Tensor | float = 1.0

    def values(self, uniform: Tensor) -> Tensor:
        """Give the gates for these uniform draws. A low draw opens its gate."""
        if self.temperature is None:
            return (uniform < self.logit.sigmoid()).to(self.logit.dtype) * self.scale
        return torch.sigmoid((self.logit - uniform.logit()) / self.temperature) * self.scale
