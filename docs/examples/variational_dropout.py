"""Variational dropout (Kingma et al., 2015) with a learnt rate for each unit, as a route through our backbone."""

import torch
from ConfigSpace import ConfigurationSpace, Float, Integer
from torch import nn
from torch.nn.functional import softplus

from benchmark import Draw, Method, Route, noise_free


class VariationalDropout(Method):
    """Each hidden unit is multiplied by noise from N(1, alpha), where alpha = rate / (1 - rate) is its own."""

    title = "Variational dropout"
    training_draws = 16

    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Integer("depth", (1, max_depth), default=2, log=True))
        space.add(Float("kl_weight", (0.001, 1), default=0.1, log=True))
        return space

    def __init__(self, problem, configs, seeds):
        super().__init__(problem, configs, seeds)
        self.add_setting("kl_weight")
        depths = torch.tensor([config["depth"] for config in configs])
        self.register_buffer("within_depth", torch.arange(problem.max_depth) < depths.unsqueeze(1))
        # A parameter starts with the axis of networks, and has room for the deepest network of any cohort.
        self.log_alpha = nn.Parameter(torch.full((self.networks, problem.max_depth, problem.width), -4.0))

    def draw(self, draws, random):
        layers = len(self.used) + 1
        spread = (self.log_alpha[:, :layers] / 2).exp().transpose(0, 1).unsqueeze(2)
        noise = random.normal(layers, self.networks, draws, self.problem.width)
        return Draw(Route(self.used, after=1 + spread * noise), self.kl())

    @noise_free
    def kl(self):
        """The KL from the log-uniform prior, as Molchanov et al. (2017) approximate it, over a network's layers."""
        kl = 0.63576 * torch.sigmoid(-1.87320 - 1.48695 * self.log_alpha) + softplus(-self.log_alpha) / 2
        return self.kl_weight.flatten() * (kl.sum(2) * self.within_depth).sum(1)
