"""`bpd` for one network, written the slow and obvious way, and noise that both versions can share."""

import numpy as np
import torch
from scipy.special import gammaincinv
from torch import nn
from torch.distributions import Beta, Normal, kl_divergence
from torch.nn.functional import cross_entropy, leaky_relu

from methods.core.randomness import Randomness
from tests.support import CPU


class GammaQuantile(torch.autograd.Function):
    """A gamma draw by its inverse CDF, differentiated numerically."""

    @staticmethod
    def forward(ctx, shape, uniform):
        shape, uniform = shape.detach().numpy(), uniform.numpy()
        step = 1e-5 * shape
        ctx.slope = torch.tensor(
            (gammaincinv(shape + step, uniform) - gammaincinv(shape - step, uniform)) / (2 * step)
        )
        return torch.tensor(gammaincinv(shape, uniform))

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope, None


class SharedRandomness(Randomness):
    """Keeps the last uniforms behind the sticks, (2, layers, networks, draws), and the gates' logistic noise."""

    def __init__(self):
        super().__init__(0, CPU)
        self.generator = np.random.default_rng(0)

    def log_gamma(self, concentration, draws):
        concentration = concentration.expand(-1, -1, -1, draws)
        self.sticks = torch.tensor(self.generator.uniform(0.02, 0.98, concentration.shape))
        return GammaQuantile.apply(concentration, self.sticks).log()

    def uniform(self, *shape):
        self.gates = torch.tensor(self.generator.logistic(size=shape))
        return (-self.gates).sigmoid()


def linear(dense, network):
    both = dense.weight[network].detach()
    layer = nn.Linear(*both[:-1].shape, dtype=both.dtype)
    layer.weight.data, layer.bias.data = both[:-1].T.clone(), both[-1].clone()
    return layer


class PlainBPD(nn.Module):
    """Starts as a copy of one network of a cohort."""

    def __init__(self, cohort, network):
        super().__init__()
        self.problem, self.config, self.network = cohort.problem, cohort.configs[network], network
        backbone = cohort.backbone
        self.layers = nn.ModuleList(linear(dense, network) for dense in (backbone.first, *backbone.blocks))
        self.head = linear(backbone.last, network)
        self.log_a, self.log_b = (nn.Parameter(v.detach().clone()) for v in cohort.log_posterior[network])
        self.log_noise = nn.Parameter(torch.zeros((), dtype=torch.float64))

    def loss(self, x, y, noise):
        a, b = self.log_a.exp(), self.log_b.exp()
        sticks, logistic = noise.sticks[:, :, self.network], noise.gates[:, self.network]
        layers, draws, _ = logistic.shape
        gates = []
        for draw in range(draws):
            first = GammaQuantile.apply(a[:layers], sticks[0, :, draw])
            second = GammaQuantile.apply(b[:layers], sticks[1, :, draw])
            pi = (first / (first + second)).cumprod(0)[:, None]
            gates.append(
                torch.sigmoid((pi.log() - (1 - pi).log() + logistic[:, draw]) / self.config["temperature"])
            )
        self.depth = 1 + max(k for k in range(layers) if k == 0 or any((z[k] > 0.01).any() for z in gates))

        nll = 0
        for draw, z in enumerate(gates):
            h = leaky_relu(self.layers[0](x[draw::draws])) * z[0]
            for k in range(1, self.depth):
                h = leaky_relu(self.layers[k](h)) * z[k] + h
            nll = nll + self.nll(self.head(h), y[draw::draws]) / draws
        prior = Beta(*(torch.tensor(self.config[key], dtype=torch.float64) for key in ("alpha", "beta")))
        return nll + kl_divergence(Beta(a, b), prior).sum() / self.problem.rows

    def nll(self, outputs, y):
        if self.problem.classes:
            return cross_entropy(outputs, y)
        log_scale = self.log_noise + self.config["per_input_noise"] * 5 * torch.tanh(outputs[:, 1] / 5)
        return -Normal(outputs[:, 0], log_scale.exp()).log_prob(y).mean()
