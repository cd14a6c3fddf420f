import torch
from ConfigSpace import ConfigurationSpace, Float, Integer
from torch import nn
from torch.nn.functional import leaky_relu

from benchmark import Likelihood


class GaussianDropout(nn.Module):
    title = "Gaussian dropout"

    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Integer("depth", (1, max_depth), default=2, log=True))
        space.add(Float("spread", (0.01, 1), default=0.2, log=True))
        return space

    def __init__(self, problem, config):
        super().__init__()
        self.depth, self.spread, width = config["depth"], config["spread"], problem.width
        self.first = nn.Linear(problem.input_shape[0], width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(self.depth - 1))
        for number, block in enumerate(self.blocks, start=1):
            block.weight.data /= number**0.5  # later blocks start smaller, as the baselines' do
        self.last = nn.Linear(width, problem.outputs)
        self.likelihood = Likelihood(problem, config)

    def noisy(self, h):
        """All rows share one draw of the noise, so that a draw is one whole network."""
        return leaky_relu(h) * (1 + self.spread * torch.randn_like(h[0]))

    def forward(self, x):
        h = self.noisy(self.first(x))
        for block in self.blocks:
            h = h + self.noisy(block(h))
        return self.last(h)

    def loss(self, x, y):
        return self.likelihood.nll(self(x), y).mean()

    def predict(self, x, draws):
        return self.likelihood.predictive(torch.stack([self(x) for _ in range(draws)]))
