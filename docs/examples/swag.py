"""Diagonal SWAG (Maddox et al., 2019): a Gaussian around the weights that SGD visits after training."""

import torch
from ConfigSpace import ConfigurationSpace, Float, Integer
from torch import nn
from torch.nn.utils import clip_grad_norm_, parameters_to_vector, vector_to_parameters

from benchmark import Backbone, Likelihood

VISITS, BATCH = 30, 128


class SWAG(nn.Module):
    @staticmethod
    def search_space(max_depth):
        space = ConfigurationSpace()
        space.add(Integer("depth", (1, max_depth), default=2))
        space.add(Float("walk", (1e-4, 0.1), default=0.01, log=True))
        return space

    def __init__(self, problem, config):
        super().__init__()
        self.depth, self.walk = config["depth"], config["walk"]
        self.backbone, self.likelihood = Backbone(problem, self.depth), Likelihood(problem, config)

    def loss(self, x, y):
        return self.likelihood.nll(self.backbone(x), y).mean()

    def after_training(self, x, y):
        weights, visited = list(self.backbone.parameters()), []
        sgd = torch.optim.SGD(weights, self.walk)
        for rows in torch.randint(len(x), (VISITS, BATCH)):
            sgd.zero_grad()
            self.loss(x[rows], y[rows]).backward()
            clip_grad_norm_(weights, 1.0)
            sgd.step()
            visited.append(parameters_to_vector(weights).detach())
        self.spread, self.centre = torch.std_mean(torch.stack(visited), dim=0)

    def predict(self, x, draws):
        outputs = []
        for _ in range(draws):
            drawn = self.centre + self.spread * torch.randn_like(self.spread)
            vector_to_parameters(drawn, self.backbone.parameters())
            outputs.append(self.backbone(x))
        return self.likelihood.predictive(torch.stack(outputs))
