"""Mean-field variational inference (Blundell et al., 2015), as an example of a user's method.

python -m benchmark check docs/examples/mfvi.py:MFVI
python -m benchmark run --method docs/examples/mfvi.py:MFVI --suite demo
"""

import math
from itertools import pairwise

import torch
from ConfigSpace import ConfigurationSpace, Float, Integer
from torch import nn
from torch.nn.functional import leaky_relu

from benchmark import Likelihood


class MFVI(nn.Module):
    """A residual MLP with a Gaussian posterior for each weight. One vector holds them all, which is fastest."""

    title = "Mean-field VI"
    uses_weight_decay = False  # the prior takes its place

    @staticmethod
    def search_space(max_depth):
        """The method's own settings. The learning rate and the kind of noise are added for all methods."""
        space = ConfigurationSpace()
        space.add(Integer("depth", (1, max_depth), default=2, log=True))
        space.add(Float("prior_std", (0.01, 10), default=1.0, log=True))
        return space

    def __init__(self, problem, config):
        super().__init__()
        self.rows, self.depth, self.prior_std = problem.rows, config["depth"], config["prior_std"]
        sizes = [problem.input_shape[0], *[problem.width] * self.depth, problem.outputs]
        means = []
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            taper = layer if 0 < layer < self.depth else 1  # later blocks start smaller
            for count in (inputs * outputs, outputs):
                means.append(torch.empty(count).uniform_(-1, 1) / (inputs * taper) ** 0.5)
        self.counts = [len(each) for each in means]
        self.mean = nn.Parameter(torch.cat(means))
        self.log_std = nn.Parameter(torch.full_like(self.mean, -6.0))
        self.likelihood = Likelihood(problem, config)

    def forward(self, x):
        drawn = self.mean.addcmul(self.log_std.exp(), torch.randn_like(self.mean)).split(self.counts)

        def linear(layer, h):
            weights, biases = drawn[2 * layer : 2 * layer + 2]
            return torch.addmm(biases, h, weights.view(-1, len(biases)))

        h = leaky_relu(linear(0, x))
        for block in range(1, self.depth):
            h = h + leaky_relu(linear(block, h))
        return linear(self.depth, h)

    def kl(self):
        log_ratio = self.log_std - math.log(self.prior_std)
        return ((self.mean / self.prior_std).square() + (2 * log_ratio).expm1()).sum() / 2 - log_ratio.sum()

    def loss(self, x, y):
        """The objective per example."""
        return self.likelihood.nll(self(x), y).mean() + self.kl() / self.rows

    def predict(self, x, draws):
        """`mean` and `std` of shape (draws, rows), or `probs` of shape (draws, rows, classes)."""
        return self.likelihood.predictive(torch.stack([self(x) for _ in range(draws)]))
