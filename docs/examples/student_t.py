"""A network whose noise has heavy tails. It uses our backbone, and returns a torch distribution."""

import torch
from ConfigSpace import ConfigurationSpace, Integer
from torch import nn
from torch.nn.functional import softplus

from benchmark import Backbone


class StudentT(nn.Module):
    title = "Student-t network"
    supported_tasks = ("regression",)
    samples = False

    @staticmethod
    def search_space(max_depth):
        return ConfigurationSpace({"depth": Integer("depth", (1, max_depth), default=2)})

    def __init__(self, problem, config):
        super().__init__()
        self.depth, self.per_input = config["depth"], config["per_input_noise"]
        self.backbone = Backbone(problem, self.depth, outputs=2)
        self.noise = nn.Parameter(torch.zeros(2))

    def structural_parameters(self):
        return [self.noise]

    def predict(self, x, draws):
        mean, shift = self.backbone(x).unbind(1)
        scale = (self.noise[0] + self.per_input * 3 * (shift / 3).tanh()).exp() + 1e-4
        return torch.distributions.StudentT(2.1 + softplus(self.noise[1]), mean, scale)

    def loss(self, x, y):
        return -self.predict(x, 1).log_prob(y).mean()
