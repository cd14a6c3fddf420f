"""Mean-field variational inference (Blundell et al., 2015), as an example of a user's method.

python -m benchmark check docs/examples/mfvi.py:MFVI
python -m benchmark run --method docs/examples/mfvi.py:MFVI --suite demo
"""

import torch
from ConfigSpace import ConfigurationSpace, Float, Integer
from torch import nn
from torch.nn.functional import leaky_relu

from benchmark import Likelihood


class BayesianLinear(nn.Module):
    """Each weight has its own Gaussian posterior. The last row holds the biases. Later blocks start smaller."""

    def __init__(self, inputs, outputs, block=1):
        super().__init__()
        self.mean = nn.Parameter(torch.empty(inputs + 1, outputs).uniform_(-1, 1) / (inputs * block) ** 0.5)
        self.log_std = nn.Parameter(torch.full((inputs + 1, outputs), -6.0))

    def forward(self, h):
        weights = self.mean + self.log_std.exp() * torch.randn_like(self.mean)
        return torch.addmm(weights[-1], h, weights[:-1])


class MFVI(nn.Module):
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
        self.stem = BayesianLinear(problem.input_shape[0], problem.width)
        self.blocks = nn.ModuleList(
            BayesianLinear(problem.width, problem.width, block) for block in range(1, self.depth)
        )
        self.head = BayesianLinear(problem.width, problem.outputs)
        self.likelihood = Likelihood(problem, config)

    def forward(self, x):
        h = leaky_relu(self.stem(x))
        for block in self.blocks:
            h = h + leaky_relu(block(h))
        return self.head(h)

    def kl(self):
        layers = [self.stem, *self.blocks, self.head]
        mean = torch.cat([layer.mean.flatten() for layer in layers]) / self.prior_std
        std = torch.cat([layer.log_std.flatten() for layer in layers]).exp() / self.prior_std
        return ((mean.square() + std.square() - 1) / 2 - std.log()).sum()

    def loss(self, x, y):
        """The objective per example."""
        return self.likelihood.nll(self(x), y).mean() + self.kl() / self.rows

    def predict(self, x, draws):
        """`mean` and `std` of shape (draws, rows), or `probs` of shape (draws, rows, classes)."""
        return self.likelihood.predictive(torch.stack([self(x) for _ in range(draws)]))
