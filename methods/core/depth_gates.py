"""The gates of `bpd` as an ordinary torch module, for any residual architecture."""

import math
import numbers

import torch
from torch import Tensor, nn

from methods.bpd import LOG_BOUNDS, beta_kl, depth_of, draw_logits, expected_pi, posterior_of
from methods.core.gates import Bernoulli
from methods.core.network import global_seed
from methods.core.randomness import Randomness


class DepthGates(nn.Module):
    """Gates for the `width` units of each of `layers` residual branches, which infer how many of those are needed.

    nu_k ~ Beta(a_k, b_k), pi_k = nu_1 ... nu_k and z_mk ~ Bernoulli(pi_k). a and b are learnt, and start at the prior's
    `alpha` and `beta`. Add `kl()`, divided by the number of training rows, to a mean negative log-likelihood. The
    parameters need a learning rate of 0.005 to 0.02, and no weight decay. Draws follow torch's global generator.
    """

    def __init__(
        self, layers: int, width: int, *, alpha: float = 1.1, beta: float = 2.0, temperature: float = 0.5
    ) -> None:
        super().__init__()
        self.layers = _count("layers", layers)
        self.width = _count("width", width)
        low, high = map(math.exp, LOG_BOUNDS)  # beyond these, a and b would get no gradient
        self.alpha = _between("alpha", alpha, low, high)
        self.beta = _between("beta", beta, low, high)
        self.temperature = _between("temperature", temperature, 0, math.inf)
        # (2, layers): log a and log b.
        start = torch.tensor([[self.alpha], [self.beta]]).log()
        self.log_posterior = nn.Parameter(start.repeat(1, self.layers))

    def forward(self, draws: int = 1) -> Tensor:
        """Draw gates, `(layers, draws, width)`. They are relaxed in training, and 0 or 1 after `eval()`."""
        draws, posterior = _count("draws", draws), self._posterior()
        logit = draw_logits(posterior, draws, Randomness(global_seed(), posterior.device))[:, 0]
        uniform = torch.rand(self.layers, draws, self.width, dtype=posterior.dtype, device=posterior.device)
        gates = Bernoulli(logit, self.temperature if self.training else None)
        return gates.values(uniform).to(self.log_posterior.dtype)

    def kl(self) -> Tensor:
        """Give the divergence of all layers' Beta distributions from the prior, as a scalar."""
        posterior = self._posterior()
        prior = torch.stack([torch.full_like(posterior[:, 0], each) for each in (self.alpha, self.beta)], 1)
        return beta_kl(posterior, prior).sum()

    @property
    def pi(self) -> Tensor:
        """Each layer's expected share of open gates, `(layers,)`. It has a gradient, so a loss may include it."""
        return expected_pi(self._posterior())[0]

    @property
    def depth(self) -> int:
        """The number of layers that expect at least one open gate."""
        return int(depth_of(self.width * self.pi))

    def extra_repr(self) -> str:
        return f"{self.layers}, {self.width}, alpha={self.alpha}, beta={self.beta}, temperature={self.temperature}"

    def _posterior(self) -> Tensor:
        """Give a and b as those of one network, `(1, 2, layers)`, in at least single precision."""
        precision = torch.promote_types(self.log_posterior.dtype, torch.float32)
        return posterior_of(self.log_posterior.to(precision).unsqueeze(0))


def _count(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        shown = f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise ValueError(f"{name} must be a whole number of at least 1, not {shown}.")
    return int(value)


def _between(name: str, value: float, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low < float(value) < high:
        most = f" and below {high:g}" if high < math.inf else ", and finite"
        raise ValueError(f"{name} must be a number above {low:g}{most}, not {value!r}.")
    return float(value)
